"""Starting, refusing to start, and stopping."""

import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import redis

from harness import CPUS, PATIENCE, SHRIKE, run

DEVICE = ["--address", "10.0.0.2/24", "--no-auth", "--device"]
WITHOUT_PRIVILEGES = ["setpriv", "--bounding-set", "-all"]


def refusal(*flags, prefix=(), status=1):
    """The one line that a node prints when it will not start."""
    done = subprocess.run([*prefix, SHRIKE, "--memory", "256mb", *flags], capture_output=True,
                          text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert re.fullmatch(r"shrike: [^\n]+\n", done.stderr)
    return done.stderr


def has_private_link():
    return "shrike0" in run("ip", "link")


def test_help_and_version():
    assert "--memory SIZE" in run(SHRIKE, "--help")
    assert re.fullmatch(r"shrike \d+\.\d+\.\d+ \(.+\)\n", run(SHRIKE, "--version"))


@pytest.mark.parametrize("flags, words", [
    (["--memroy", "1gb"], "did you mean --memory?"),
    (["--listen", "0.0.0.0:0"], "--no-auth"),
    (["--device", "net_tap0", "--address", "10.0.0.2/24"], "--password-file"),
    (["--config", "/nonexistent.ini"], "/nonexistent.ini"),
])
def test_bad_settings(flags, words):
    assert words in refusal(*flags, status=2)


@pytest.mark.parametrize("flags, words", [
    (["--cores", "1023"], "CPU 1023"),
    (["--memory", "8000gb"], "lower --memory"),
    (["--listen", "192.0.2.1:6379", "--no-auth"], "an address of this machine"),
    ([*DEVICE, "ffff:ee:1f.7"], "no PCI device ffff:ee:1f.7"),
    ([*DEVICE, "net_nonsense0"], "check its name"),
    ([*DEVICE, "lo"], "iface=lo"),
    ([*DEVICE, "net_af_packet0"], "iface=NAME"),
    ([*DEVICE, "net_af_packet0,iface=missing0"], "no interface missing0"),
    ([*DEVICE, "net_af_packet0,iface=lo,qpairs=2"], "each queue needs a core"),
    ([*DEVICE, "net_tap0", "--mtu", "9000"], "lower --mtu"),
])
def test_what_the_system_lacks(flags, words):
    assert words in refusal(*flags)
    assert not has_private_link()


@pytest.mark.unsanitized
@pytest.mark.parametrize("cores", [1, 4])
def test_too_little_memory_names_enough(start_node, cores):
    line = refusal("--memory", "16mb", "--cores", ",".join([str(CPUS[0])] * cores))
    assert not has_private_link()
    enough = re.search(r"use --memory (\d+mb)", line)[1]
    assert start_node(memory=enough, cores=cores).client().ping()


def test_more_memory_than_the_cgroup_allows():
    if "0::" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("needs cgroup v2")
    mock = "mount -t tmpfs none /sys/fs/cgroup; echo 99999999 >/sys/fs/cgroup/memory.max"
    hide_huge_pages = "mount -t tmpfs none /sys/kernel/mm"
    prefix = ["unshare", "--mount", "sh", "-ec", f'{mock}; {hide_huge_pages}; exec "$@"', "sh"]
    assert "this cgroup allows only 95mb" in refusal(prefix=prefix)


def test_only_dpdk_needs_privileges(start_node):
    assert "sudo" in refusal(prefix=WITHOUT_PRIVILEGES)
    assert "privileges" in refusal(*DEVICE, "net_af_packet0,iface=lo", prefix=WITHOUT_PRIVILEGES)
    assert start_node(transport="listen", prefix=WITHOUT_PRIVILEGES).client().ping()


def test_a_port_in_use(start_node):
    node = start_node(transport="listen", cores=2)
    assert "already in use" in refusal("--listen", f"127.0.0.1:{node.port}")


def test_a_restarted_node_gets_its_port_back(start_node):
    node = start_node(transport="listen")
    connection = node.connect()
    connection.sendall(b"QUIT\r\n")
    assert connection.makefile("rb").read() == b"+OK\r\n"
    node.stop()
    assert start_node("--listen", f"127.0.0.1:{node.port}", transport="listen").client().ping()


def test_ipv6(start_node):
    node = start_node("--listen", "[::1]:0", transport="listen")
    assert node.host == "::1" and node.client().ping()


def test_few_open_files_lower_maxclients(start_node):
    node = start_node(transport="listen", prefix=["prlimit", "--nofile=100:100"])
    client = node.client()
    limit = int(client.config_get("maxclients")["maxclients"])
    assert 10 < limit < 100
    for _ in range(limit - 1):
        node.connect()
    assert b"max number of clients" in node.connect().recv(100)
    assert client.ping()


def test_a_config_file_and_a_password(start_node, tmp_path):
    (tmp_path / "password").write_bytes(b"open sesame\r\n")
    (tmp_path / "shrike.ini").write_text(f"port = 7000\npassword-file = {tmp_path}/password\n")
    node = start_node("--config", tmp_path / "shrike.ini")
    assert (node.host, node.port) == ("127.77.0.2", 7000)
    with pytest.raises(redis.AuthenticationError):
        node.client().get("key")
    assert "sesame" not in str(node.client(password="open sesame").config_get("*"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("transport", ["dpdk", "listen"])
def test_a_signal_cleans_up(start_node, transport, how):
    node = start_node(transport=transport, cores=2)
    with socket.create_connection((node.host, node.port), PATIENCE) as connection:
        connection.sendall(b"PING\r\n")
        assert connection.recv(100) == b"+PONG\r\n"
        node.stop(how)
        with pytest.raises(ConnectionResetError):
            connection.recv(100)
    assert not has_private_link()
    with pytest.raises(ConnectionRefusedError):
        node.connect()


def test_nohup_keeps_a_node_running(start_node):
    node = start_node(transport="listen", prefix=["env", "--ignore-signal=HUP"])
    node.process.send_signal(signal.SIGHUP)
    with pytest.raises(subprocess.TimeoutExpired):
        node.process.wait(0.3)


def test_a_start_after_kill_9(start_node):
    start_node().kill()
    assert has_private_link()
    assert start_node().client().ping()


def test_a_second_node_leaves_the_first_alone(start_node):
    client = start_node().client(single_connection_client=True)
    client.set("key", "value")
    assert "another node is running" in refusal()
    assert client.get("key") == b"value"


def affinities(node):
    """By the thread's name."""
    return {(task / "comm").read_text().strip(): os.sched_getaffinity(int(task.name))
            for task in Path(f"/proc/{node.pid}/task").iterdir()}


def test_each_worker_is_pinned(start_node):
    node = start_node(cores=2)
    assert node.client().ping()
    pinned = affinities(node)
    assert (pinned["shrike-core0"], pinned["shrike-core1"]) == ({CPUS[0]}, {CPUS[-1]})


@pytest.mark.parametrize("transport", ["dpdk", "listen"])
def test_a_worker_takes_a_cpu_that_the_process_did_not_inherit(start_node, transport):
    """As under isolcpus, which leaves those CPUs out of every process's affinity."""
    node = start_node("--cores", CPUS[-1], transport=transport, prefix=["taskset", "-c", CPUS[0]])
    assert node.client().ping()
    assert affinities(node)["shrike-core0"] == {CPUS[-1]}
    assert os.sched_getaffinity(node.pid) == {CPUS[0]}


def test_a_port_with_rss_gets_a_queue_for_each_core(start_node):
    """DPDK's null device is set up as a NIC is, with a key and a table."""
    node = start_node(*DEVICE, "net_null0,no-rx=1", "--vlan", "7", cores=3)
    assert node.ask("counters")[0]["network"]["port_queues"] == 3
