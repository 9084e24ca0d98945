"""shrikectl config and shrikectl tenant, against a node and its file."""

import json
import os
import pty
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import redis

from harness import PATIENCE, SHRIKECTL, Node, run, wait_until

FORMATS = sorted((Path(__file__).parent / "formats").glob("*.conf"))
PASSWORD = "first secret"
HASH = FORMATS[0].read_text().split("password-hash = ")[-1].strip()


@pytest.fixture(scope="module")
def shared():
    with Node("--slowlog-max-len", "7", "--no-auth", transport="listen", control=True) as node:
        yield node


@pytest.fixture
def node(shared):
    """With an empty file."""
    shared.config.unlink()
    shared.config.touch()
    shared.ctl("config", "reload")
    return shared


def section(name, *lines):
    return "\n".join([f"[tenant {name}]", f"password-hash = {HASH}", *lines, ""])


def refusal(node, *words, code=1, **options):
    """The error of a command that must leave the file alone."""
    before = node.config.read_bytes()
    done = node.try_ctl(*words, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert node.config.read_bytes() == before
    return done.stderr


def running(node, name):
    return node.client().config_get(name)[name]


def can_log_in(node, name, password):
    try:
        return node.client(username=name, password=password).ping()
    except (redis.AuthenticationError, redis.ResponseError):
        return False


def effects(reply):
    return {name: entry["effect"] for name, entry in reply["settings"].items()}


def test_set_says_what_each_change_does(node):
    reply = node.ctl_json("config", "set", "timeout", "30", "Max_Request=2 MB", "slowlog-max-len",
                          "9", "slowlog-log-slower-than", "-1")
    assert effects(reply) == {"timeout": "applied", "max-request": "needs_restart",
                              "slowlog-max-len": "overridden", "slowlog-log-slower-than": "applied"}
    assert (running(node, "timeout"), running(node, "slowlog-max-len")) == ("30", "7")
    assert "after a restart" in node.ctl("config", "get", "max-*")
    assert node.ctl_json("config", "get", "timeout")["settings"] == {
        "timeout": {"value": "30", "source": "file"}}
    node.ctl("config", "unset", "timeout", "max-request", "slowlog-max-len")
    assert running(node, "timeout") == "0"
    assert node.config.read_text() == "slowlog-log-slower-than = -1\n"
    assert effects(node.ctl_json("config", "check")) == {}


def test_a_change_applies_whole_or_not_at_all(node):
    for words, cause in [(["maxmemory-policy", "lfu"], "not a policy"),
                         (["maxclient", "5"], "did you mean maxclients?"),
                         (["device", "net_null0"], "exclude each other"),
                         (["password-file", "/nonexistent"], "exclude each other"),
                         (["memory", "15tb"], "this machine has only"),
                         (["TIMEOUT", "6"], "one value"),
                         (["etcd-user", "a\nno-auth = yes"], "cannot hold"),
                         (["etcd-user", "a #b"], "cannot hold")]:
        assert cause in refusal(node, "config", "set", "timeout", "5", *words)
    assert running(node, "timeout") == "0"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_rewrite_keeps_the_users_file(node, tmp_path, ending):
    def saved(*lines):
        return ("\ufeff" + ending.join(lines)).encode()

    tail = ["", "# Ours", "[Tenant \"old\"] ; since May", f"\tPassword_Hash: {HASH}"]
    target = tmp_path / "real.conf"
    target.write_bytes(saved("  TimeOut\u00a0= '3'  # idle", "maxmemory = 1 GB", *tail))
    os.chown(target, 1234, 4321)
    target.chmod(0o640)
    node.config.unlink()
    node.config.symlink_to(target)
    node.ctl("config", "set", "timeout", "60", "memory", "512mb", "verbose", "no")
    node.ctl("tenant", "set", "old", "--rate", "5")
    expected = saved("  TimeOut\u00a0= 60  # idle", "maxmemory = 512mb", "verbose = no", *tail,
                     "rate = 5", "")
    assert target.read_bytes() == expected
    node.ctl("tenant", "add", "new", input="")
    node.ctl("tenant", "remove", "new")
    assert target.read_bytes() == expected
    kept = target.stat()
    assert (kept.st_uid, kept.st_gid, kept.st_mode & 0o777) == (1234, 4321, 0o640)
    assert node.config.is_symlink() and list(tmp_path.iterdir()) == [target]


def test_reload_and_sighup(node):
    node.client().config_set("timeout", 8)
    assert effects(node.ctl_json("config", "check")) == {"timeout": "needs_reload"}
    node.config.write_text("maxmemory-policy = noeviction\n\nslowlog-max-size = 1\n")
    for action in "check", "reload":
        assert f"{node.config}:3: unknown setting 'slowlog-max-size'; did you mean " \
            "slowlog-max-len?" in refusal(node, "config", action)
    assert "timeout = 8" in node.ctl("config", "get", "timeout")
    node.daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "nothing was reloaded" in node.daemon.log())
    assert running(node, "maxmemory-policy") == "allkeys-lru"

    node.config.write_text("maxmemory-policy = noeviction\nmaxclients = 9\n" + section("acme"))
    node.daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "maxclients = 9: takes effect after a restart" in node.daemon.log())
    assert (running(node, "maxmemory-policy"), running(node, "timeout")) == ("noeviction", "0")
    assert can_log_in(node, "acme", PASSWORD)


def test_a_new_password_file_needs_a_restart(start_node, tmp_path):
    (tmp_path / "password").write_text("one")
    node = start_node("--password-file", tmp_path / "password", transport="listen", control=True)
    assert effects(node.ctl_json("config", "reload")) == {}
    (tmp_path / "password").write_text("two")
    assert effects(node.ctl_json("config", "reload")) == {"password-file": "needs_restart"}


@pytest.mark.parametrize("text, cause", [
    ("port = 1\ndevice = x\n", ":2: --device needs an address"),
    ("password-file = /nonexistent\n", ":1: --password-file: cannot read"),
    ("\n[tenant a]\nrate = 5\n", ":2: tenant a has no password-hash"),
    ("[tenant a]\npassword = hunter2\n", ":2: passwords are kept only as hashes"),
    ("[tenant a]\npassword-hash = hunter2\n", ":2: password-hash: this is not a hash"),
    (section("a", "conections = 1"), ":3: a tenant has no 'conections'; did you mean connections"),
    (section("a", "timeout = 1"), ":3: timeout is the node's setting"),
    (section("a", "memory = 512"), ":3: memory: '512' is out of range"),
    (section("a", "rate = 1", "Rate = 2"), ":4: rate is set twice"),
    (section("a") * 2, ":3: there is a tenant a already"),
    (section("default"), ":1: 'default' is the operator's"),
    (section("n" * 64), "is not a tenant's name"),
    ("[tenant a\n", ":1: the heading lacks"),
], ids=range(13))
def test_check_names_the_line(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)
    done = subprocess.run([SHRIKECTL, "config", "check", tmp_path / "file"], capture_output=True,
                          text=True)
    assert done.returncode == 1 and cause in done.stderr and "hunter2" not in done.stderr


def test_a_tenants_life(node):
    added = node.ctl_json("tenant", "add", "acme", "--memory", "8mb", "--connections", "5",
                          input="")
    client = node.client(username="acme", password=added["password"])
    client.set("key", "value")
    shown = node.ctl_json("tenant", "show", "acme")
    assert shown["limits"] == {"memory": 8 << 20, "rate": 0, "connections": 5}
    assert (shown["usage"]["keys"], shown["usage"]["connections"]) == (1, 1)
    assert added["password"] not in node.config.read_text()
    assert "already" in refusal(node, "tenant", "add", "acme", input="")

    node.ctl("tenant", "set", "acme", "--read-only", "--password-stdin", input="\ufeffnew one\r\n")
    assert not can_log_in(node, "acme", added["password"])
    client = node.client(username="acme", password="new one")
    assert client.get("key") == b"value"
    with pytest.raises(redis.ResponseError):
        client.delete("key")
    for words in ["tenant list", "tenant show acme", "config get", "config check", "status"]:
        assert "argon" not in node.ctl(*words.split()) + node.ctl("--json", *words.split())

    node.ctl("tenant", "remove", "acme")
    assert not can_log_in(node, "acme", "new one")
    assert node.ctl_json("status")["keys"] == 0
    assert "no tenant" in refusal(node, "tenant", "remove", "acme")


def test_a_password_never_goes_on_the_command_line(node):
    for words in [["hunter2"], ["--password", "hunter2"], ["--password=hunter2"]]:
        error = refusal(node, "tenant", "add", "acme", *words, code=2)
        assert "--password-file" in error and "hunter2" not in error
    assert "empty" in refusal(node, "tenant", "add", "acme", "--password-stdin", input="\n")
    assert "256" in refusal(node, "tenant", "add", "acme", "--password-stdin", input="x" * 257)


def test_the_prompt_does_not_echo(node):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([SHRIKECTL, "--node", node.runtime, "tenant", "add", "typed"],
                               stdin=theirs, stdout=theirs, stderr=theirs)
    screen = b""
    typed = b"hunter2\n"
    for question, answer in [(b"one): ", typed), (b"Again: ", typed), (b"Added", b"")]:
        while question not in screen:
            screen += os.read(ours, 1000)
        os.write(ours, answer)
    assert process.wait(PATIENCE) == 0 and b"hunter2" not in screen
    os.close(ours)
    os.close(theirs)
    assert can_log_in(node, "typed", "hunter2")


def test_a_change_leaves_other_edits_for_the_reload(node):
    node.config.write_text(section("kept"))
    node.ctl("config", "reload")
    node.client(username="kept", password=PASSWORD).set("key", "value")
    node.config.write_text("timeout = 50\n")
    node.ctl("tenant", "add", "other", input="")
    node.ctl("config", "set", "maxmemory-policy", "noeviction")
    assert (node.ctl_json("status")["keys"], running(node, "timeout")) == (1, "0")
    assert "would remove tenant kept" in node.ctl("config", "check")
    assert node.ctl_json("config", "reload")["removed_tenants"] == ["kept"]


def test_concurrent_changes_all_last(node):
    def add(number):
        offline = ["--config", node.config] if number % 2 else []
        node.ctl("tenant", "add", f"t{number}", *offline, input="")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(8)))
    assert node.ctl_json("config", "reload")["tenants"] == 8


def test_the_most_tenants_with_the_longest_names(node):
    names = [f"{number:063}" for number in range(1023)]
    node.config.write_text("".join(section(name, "memory = 1000tb") for name in names))
    node.ctl("config", "reload")
    node.ctl("tenant", "set", names[500], "--rate", "77")
    listed = node.ctl_json("tenant", "list")["tenants"]
    assert [tenant["name"] for tenant in listed] == names
    assert [i for i, tenant in enumerate(listed) if tenant["limits"]["rate"]] == [500]
    assert can_log_in(node, names[-1], PASSWORD)
    assert "1023 tenants at most" in refusal(node, "tenant", "add", "more", input="")


def test_a_tenant_is_enough_for_an_exposed_node(start_node, tmp_path):
    config = tmp_path / "shrike.conf"
    config.touch()
    config.chmod(0o644)
    added = json.loads(run(SHRIKECTL, "tenant", "add", "only", "--config", config, "--json",
                           input=""))
    assert config.stat().st_mode & 0o777 == 0o640
    node = start_node("--config", config, "--listen", "0.0.0.0:0", transport="listen", control=True)
    node.host, node.config = "127.0.0.1", config
    assert can_log_in(node, "only", added["password"])
    with pytest.raises(redis.AuthenticationError, match="has tenants"):
        node.client().get("key")
    assert "other machines" in refusal(node, "tenant", "remove", "only")
    assert "is shut out" in node.ctl("status")
    assert f"only the tenants in {config} can log in" in node.kill()


def test_the_first_tenant_says_that_it_shuts_default_out(start_node):
    node = start_node(transport="listen", control=True)
    assert ["must now log in" in node.ctl("tenant", "add", name, input="") for name in "ab"] == [
        True, False]


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.stem)
def test_the_files_of_earlier_releases_open(start_node, path):
    node = start_node("--config", path, "--no-auth", transport="listen")
    assert (running(node, "timeout"), running(node, "slowlog-max-len")) == ("300", "64")
    assert node.client(username="timelines", password=PASSWORD).set("key", "value")
    with pytest.raises(redis.ResponseError):
        node.client(username="reports.eu-1", password=PASSWORD).set("key", "value")
