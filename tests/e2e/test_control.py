"""The daemon, the two sockets, shrikectl's frame, and scripts/run."""

import contextlib
import json
import os
import re
import shutil
import signal
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
import redis

from harness import (BUILD, CONTROL, CPUS, PATIENCE, ROOT, SHRIKE, SHRIKECTL, Daemon, Node, frame,
                     read_frame, run, wait_until)

SMALL = ["--memory", "256mb"]
USER = 54321


@pytest.fixture(scope="module")
def shared():
    with Node(transport="listen", control=True) as node:
        yield node


@pytest.fixture
def spawn(tmp_path, monkeypatch):
    """Starts programs whose default runtime folders, and scripts/run's files, are the test's."""
    monkeypatch.setenv("SHRIKE_RUNTIME", str(tmp_path / "run"))
    monkeypatch.setenv("SHRIKE_STATE", str(tmp_path / "state"))
    with contextlib.ExitStack() as processes:
        def start(*command):
            process = processes.enter_context(subprocess.Popen(
                [str(word) for word in command], text=True, stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE))
            processes.callback(process.terminate)
            process.line = process.stdout.readline()
            return process
        yield start


def ctl(*words, prefix=(), program=SHRIKECTL):
    return subprocess.run([str(word) for word in [*prefix, program, *words]], capture_output=True,
                          text=True, timeout=PATIENCE, stdin=subprocess.DEVNULL)


def status(*words):
    return json.loads(run(SHRIKECTL, "status", "--json", *words))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[1][0] != "Z"
    except OSError:
        return False


def test_status(shared):
    client = shared.client()
    client.set("key", "value")
    shown = shared.ctl_json("status")
    assert (shown["pid"], shown["control"]["pid"]) == (shared.pid, shared.daemon.process.pid)
    assert (shown["keys"], shown["connected_clients"], shown["maxmemory"]) == (1, 1, 256 << 20)
    assert f"Serving    127.0.0.1:{shared.port}" in shared.ctl("status")


def test_help_and_exit_codes(shared, tmp_path):
    commands = re.findall(r"^  (\w+) +[A-Z]", run(SHRIKECTL, "--help"), re.MULTILINE)
    assert {"status", "config", "tenant"} <= set(commands)
    for command in commands:
        assert f"shrikectl {command}" in run(SHRIKECTL, command, "--help")
    assert "--node" in run(CONTROL, "--help")
    for words in [["stats"], ["status", "now"], ["config", "set", "port"], ["tenant", "add", "-x"]]:
        assert shared.try_ctl(*words).returncode == 2
    refused = shared.try_ctl("tenant", "show", "nobody", "--json")
    assert refused.returncode == 1 and "no tenant" in json.loads(refused.stdout)["error"]
    assert ctl("status", "--node", tmp_path).returncode == 3


def test_the_daemon_links_no_dpdk():
    assert "librte" not in run("ldd", CONTROL, SHRIKECTL)


def test_the_admin_thread_keeps_off_the_polling_core(shared):
    assert CPUS[0] not in os.sched_getaffinity(shared.pid) or len(CPUS) == 1


@pytest.mark.parametrize("program", ["dataplane", "control"])
def test_bad_and_stuck_peers_harm_nobody(shared, program):
    assert stat.S_IMODE((shared.runtime / f"{program}.sock").stat().st_mode) == 0o660
    with contextlib.ExitStack() as peers:
        def peer(sent):
            connection = peers.enter_context(shared.open_socket(program))
            connection.sendall(sent)
            return connection

        for junk in [b"GET / HTTP/1.1\r\n", b"SHK1" + struct.pack("=II", 2, 0) + b"[]",
                     b"SHK1" + struct.pack("=II", 1 << 31, 0), b"SHK1" + bytes(8)]:
            connection = peer(junk)
            with contextlib.suppress(ConnectionResetError):
                while connection.recv(4096):
                    pass
        for _ in range(40):
            peer(frame({"op": "status"}, bytes(1 << 20))[:100])
        peer(frame({"op": "config.get"}) * 500)
        assert "has no request" in shared.ask("dance", to=program)[0]["error"]
        assert shared.ask("status", to=program)[0]["pid"] == shared.pid
        with peer(frame({"op": "status"}) * 3).makefile("rb") as replies:
            assert [read_frame(replies)[0]["pid"] for _ in range(3)] == [shared.pid] * 3
    wait_until(lambda: shared.try_ctl("status").returncode == 0)


def test_the_daemon_and_the_dataplane_outlive_each_other(start_node):
    node = start_node(transport="listen", control=True)
    client = node.client(single_connection_client=True)
    client.config_set("timeout", 77)
    assert "already runs" in ctl("--node", node.runtime, program=CONTROL).stderr
    node.daemon.kill()
    assert client.incr("count") == 1
    assert node.try_ctl("status").returncode == 3
    node.daemon = Daemon(CONTROL, "--node", node.runtime)
    assert client.incr("count") == 2
    assert node.ctl_json("status")["config"] == str(node.config)
    assert client.config_get("timeout") == {"timeout": "77"}

    node.kill()
    down = node.try_ctl("status")
    assert down.returncode == 1 and "not running" in down.stderr
    assert "next start" in node.ctl("config", "set", "timeout", "9")
    again = start_node("--config", node.config, transport="listen", runtime=node.runtime)
    wait_until(lambda: node.try_ctl("status").returncode == 0)
    assert again.client().config_get("timeout") == {"timeout": "9"}


def test_several_nodes_with_default_settings(spawn, tmp_path):
    assert "no node runs" in ctl("status").stderr
    nodes = [spawn("unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "-", SHRIKE,
                   *SMALL, "--listen", "127.0.0.1:6379") for _ in range(2)]
    assert [node.line for node in nodes] == ["ready on 127.0.0.1:6379\n"] * 2
    unsure = ctl("status")
    assert unsure.returncode == 3 and "--node" in unsure.stderr and "6379-2" in unsure.stderr
    assert "shrike-control --node" in ctl("status", "--node", "127.0.0.1:6379").stderr
    daemon = spawn(CONTROL, "--node", nodes[1].pid)
    assert status("--node", "127.0.0.1:6379-2")["pid"] == nodes[1].pid
    listed = json.loads(run(SHRIKECTL, "nodes", "--json"))["nodes"]
    assert sorted(node["state"] for node in listed) == ["no daemon", "running"]
    assert "no config file" in ctl("config", "set", "timeout", "1", "--node", nodes[1].pid).stderr

    nodes[0].kill()
    nodes[0].wait()
    assert status()["pid"] == nodes[1].pid
    for process in nodes[1], daemon:
        process.terminate()
        assert process.wait() == 0
    assert not (tmp_path / "run/127.0.0.1:6379-2").exists()


@pytest.mark.parametrize("prepare", [lambda path: os.chown(path, USER, USER),
                                     lambda path: path.chmod(0o777)], ids=["owner", "mode"])
def test_a_folder_that_others_can_change_is_not_used(spawn, tmp_path, prepare):
    folder = tmp_path / "run"
    folder.mkdir()
    prepare(folder)
    flags = [*SMALL, "--listen", "127.0.0.1:0"]
    node = spawn(SHRIKE, *flags)
    assert redis.Redis("127.0.0.1", int(node.line.split(":")[1])).ping()
    assert "without shrikectl" in node.stderr.readline()
    refused = ctl(*flags, "--runtime-dir", folder, program=SHRIKE)
    assert refused.returncode == 1 and "only you" in refused.stderr
    assert not list(folder.iterdir())


@pytest.mark.unsanitized
def test_under_sudo_the_sockets_are_the_users_alone(spawn, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        program = shutil.copy(SHRIKECTL, folder)
        monkeypatch.setenv("SHRIKE_RUNTIME", f"{folder}/run")
        processes = [spawn("env", f"SUDO_UID={USER}", *command)
                     for command in [[SHRIKE, *SMALL, "--listen", "127.0.0.1:0"], [CONTROL]]]
        owner, other = [ctl("status", program=program, prefix=[
            "setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"])
            for user in [USER, USER + 1]]
        for process in processes:
            process.terminate()
            process.wait()
    assert owner.returncode == 0, owner.stderr
    assert other.returncode == 3 and "another user's" in other.stderr


@pytest.fixture
def run_script(tmp_path):
    """scripts/run in a checkout whose build is done."""
    scripts = tmp_path / "checkout/scripts"
    scripts.mkdir(parents=True)
    for name in "run", "supervise", "common.sh":
        shutil.copy(ROOT / "scripts" / name, scripts)
    (scripts / "build").symlink_to("/bin/true")
    (scripts.parent / "build").symlink_to(BUILD)
    return scripts / "run"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_run_starts_both_and_cleans_up(spawn, run_script, tmp_path, how):
    script = spawn("env", "--ignore-signal=INT", run_script, *SMALL, "--listen", "127.0.0.1:0")
    shown = status()
    assert script.line == f"ready on {shown['address']}\n"
    script.send_signal(how)
    if how == signal.SIGKILL:
        wait_until(lambda: not is_running(shown["pid"]) and not is_running(shown["control"]["pid"]))
    else:
        assert script.wait(PATIENCE) == 0
    assert not is_running(shown["pid"]) and not is_running(shown["control"]["pid"])
    assert not list((tmp_path / "run").iterdir())
    assert script.stderr.read() == ""


def test_run_keeps_changes_and_restarts_the_daemon(spawn, run_script):
    script = spawn(run_script, *SMALL)
    assert script.line == "ready on 127.77.0.2:6379\n"
    password = json.loads(ctl("tenant", "add", "acme", "--json").stdout)["password"]
    before = status()
    os.kill(before["control"]["pid"], signal.SIGKILL)
    wait_until(lambda: ctl("status").returncode == 0)
    after = status()
    assert after["pid"] == before["pid"] and after["control"]["pid"] != before["control"]["pid"]
    os.kill(after["pid"], signal.SIGTERM)
    assert script.wait(PATIENCE) == 0 and not is_running(after["control"]["pid"])

    spawn(run_script, *SMALL)
    with redis.Redis("127.77.0.2", username="acme", password=password) as client:
        assert client.ping()


def test_run_passes_on_a_refusal_and_takes_pipes(spawn, run_script, tmp_path):
    refused = spawn(run_script, "--memroy", "1gb")
    assert (refused.line, refused.wait()) == ("", 2) and "did you mean" in refused.stderr.read()
    spawn("bash", "-c", 'exec "$@" --password-file <(echo sesame) --config <(echo timeout = 4)',
          "-", run_script, *SMALL, "--listen", "127.0.0.1:0", "--runtime-dir", tmp_path / "own")
    port = int(status("--node", tmp_path / "own")["address"].split(":")[1])
    with redis.Redis("127.0.0.1", port, password="sesame") as client:
        assert client.config_get("timeout") == {"timeout": "4"}
