"""Tenants as their clients meet them: logins, keyspaces, limits, and what they cannot reach."""

import time

import pytest

from harness import Node, wait_until
from tenants import MB, NOAUTH, WRONGPASS, apply, fill, info, is_closed, login, number, spec
from wire import Error, Wire


@pytest.fixture(scope="module", params=[("listen", 1), ("dpdk", 2)], ids=["listen1", "dpdk2"])
def shared_node(request, tmp_path_factory):
    secret = tmp_path_factory.mktemp("tenants") / "password"
    secret.write_text("operator\n")
    transport, cores = request.param
    with Node("--password-file", secret, transport=transport, cores=cores) as node:
        yield node


@pytest.fixture
def node(shared_node):
    """A node with the tenants a and b, which have no limits and no keys."""
    apply(shared_node)
    assert login(shared_node, "default", "operator").pipeline(
        ["FLUSHALL"], ["SLOWLOG", "RESET"],
        ["CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "slowlog-log-slower-than", -1],
    ) == ["OK"] * 3
    apply(shared_node, spec("a"), spec("b"))
    return shared_node


@pytest.fixture
def operator(node):
    return login(node, "default", "operator")


def test_a_pipeline_changes_tenant_at_each_login(node):
    keys = [f"k{i}" for i in range(20)]
    writes = [[["SET", key, name] for key in keys] for name in "ab"]
    reads = [["GET", key] for key in keys]
    replies = Wire(node).pipeline(
        ["GET", "k0"], ["AUTH", "a", "pw"], *writes[0], ["HELLO", 2, "AUTH", "b", "pw"], *reads,
        *writes[1], ["AUTH", "a", "wrong"], ["AUTH", "nobody", "pw"], ["AUTH", "pw"], *reads,
        ["AUTH", "a", "pw"], *reads, ["RESET"], ["GET", "k0"], ["AUTH", "operator"], ["DBSIZE"])
    assert replies.pop(22)[:2] == [b"server", b"redis"]
    assert replies == [NOAUTH, *["OK"] * 21, *[None] * 20, *["OK"] * 20, *[WRONGPASS] * 3,
                       *[b"b"] * 20, "OK", *[b"a"] * 20, "RESET", NOAUTH, "OK", 0]
    assert node.client(username="a", password="pw").mget(keys) == [b"a"] * 20


def test_whole_keyspace_commands_cover_one_tenant(node, operator):
    a, b = login(node, "a"), login(node, "b")
    fill(a, 3000, 10, "a")
    fill(operator, 3, 10, "o")
    assert b.pipeline(["DBSIZE"], ["KEYS", "*"], ["RANDOMKEY"], ["SCAN", 0], ["FLUSHALL"],
                      ["MEMORY", "USAGE", "a0"], ["OBJECT", "ENCODING", "a0"], ["DEL", "a0"],
                      ) == [0, [], None, [b"0", []], "OK", None, None, 0]
    assert b.pipeline(["SET", "b", 1, "PX", 1], ["SET", "a0", "b"]) == ["OK", "OK"]
    wait_until(lambda: b.call("DBSIZE") == 1)
    assert b.call("RANDOMKEY") == b"a0" and info(b)["db0"].startswith("keys=1,")
    assert len(set(node.client(username="a", password="pw").scan_iter(count=500))) == 3000
    assert operator.pipeline(["DBSIZE"], ["FLUSHALL"], ["DBSIZE"]) == [3, "OK", 0]
    assert a.pipeline(["DBSIZE"], ["FLUSHDB"], ["GET", "a1"], ["DBSIZE"]) == [3000, "OK", None, 0]
    assert number(a, "used_memory") == 0 and b.call("GET", "a0") == b"b"
    wait_until(lambda: number(operator, "used_memory") < 10_000)


def test_a_transaction_belongs_to_one_tenant(node):
    a, b = login(node, "a"), login(node, "b")
    keys = [f"k{i}" for i in range(3000)]
    assert a.pipeline(["SET", "k0", 1], ["WATCH", *keys]) == ["OK", "OK"]
    assert b.call("WATCH", *keys) == "OK"
    fill(b, 3000, 1)
    assert b.pipeline(["FLUSHALL"], ["MULTI"], ["EXEC"]) == ["OK", "OK", None]
    assert a.pipeline(["MULTI"], ["GET", "k0"], ["EXEC"])[-1] == [b"1"]

    assert a.pipeline(["MULTI"], ["AUTH", "b", "pw"], ["AUTH", "a", "pw"], ["GET", "k0"],
                      ["EXEC"])[-1] == ["ERR AUTH as another user is not allowed inside MULTI",
                                        "OK", b"1"]
    assert a.pipeline(["WATCH", "k0"], ["AUTH", "b", "pw"], ["MULTI"], ["SET", "k0", 2], ["EXEC"],
                      ["MULTI"], ["GET", "k0"], ["EXEC"])[4:] == [None, "OK", "QUEUED", [None]]


def test_a_tenant_cannot_see_or_change_the_others(node, operator):
    a, b, other_b = login(node, "a"), login(node, "b"), login(node, "b")
    operator.call("CONFIG", "SET", "slowlog-log-slower-than", 0)
    a.pipeline(["CLIENT", "SETNAME", "private"], ["SET", "private", 1], ["GET", "private"])
    fields = dict(field.split("=") for field in a.call("CLIENT", "INFO").decode().split())
    assert fields["user"] == "a"
    b.pipeline(*[["PING"]] * 300)
    assert b"private" not in repr(b.pipeline(["SLOWLOG", "GET", -1], ["CLIENT", "LIST"])).encode()
    assert b.call("CLIENT", "LIST").count(b"\n") == 2
    assert b.pipeline(["CLIENT", "LIST", "ID", fields["id"]], ["CLIENT", "KILL", fields["addr"]],
                      ["CLIENT", "KILL", "ID", fields["id"]], ["CLIENT", "KILL", "USER", "a"],
                      ["CLIENT", "KILL", "TYPE", "normal"], ["SLOWLOG", "RESET"],
                      ) == [b"", "ERR No such client", 0, "ERR No such user 'a'", 1, "OK"]
    assert is_closed(other_b)
    assert [entry[0] for entry in a.call("SLOWLOG", "GET")] == [3, 2, 1, 0]

    for command in ["CONFIG", "SET", "timeout", 1], ["CONFIG", "RESETSTAT"]:
        assert b.call(*command).startswith("NOPERM this user has no permissions to run")
        assert b.pipeline(["MULTI"], command, ["EXEC"])[-1].startswith("EXECABORT")
    assert b"password-file" not in b.call("CONFIG", "GET", "*")
    seen = info(b)
    assert seen["keyspace_hits"] == seen["used_memory"] == "0" and seen["connected_clients"] == "1"
    assert not {"db0", "total_commands_processed", "used_cpu_user"} & set(seen)

    assert b"private" in operator.call("CLIENT", "LIST")
    assert "private" in repr(operator.call("SLOWLOG", "GET", -1))
    assert operator.call("CLIENT", "KILL", "USER", "a") == 1 and is_closed(a)
    apply(node, spec("new"))
    assert [entry[3][0] for entry in login(node, "new").call("SLOWLOG", "GET")] == [b"AUTH"]


def test_each_command_without_keys_is_known_to_be_safe_for_tenants(operator):
    """A new one must keep to its caller's tenant, or be COMMAND_OPERATOR, before it is listed."""
    rows = operator.call("COMMAND")
    rows += [subcommand for row in rows for subcommand in row[9]]
    keyless = {row[0].decode() for row in rows if not row[8] and not row[9]}
    assert {name for name in keyless if not name.endswith("|help")} == set("""
        ping echo time select quit reset auth hello multi exec discard unwatch
        dbsize flushall flushdb keys randomkey scan info latency|latest
        client|id client|getname client|setname client|setinfo client|info client|list client|kill
        config|get config|set config|resetstat slowlog|get slowlog|len slowlog|reset
        command|count command|list command|info command|docs command|getkeys""".split())


def test_a_read_only_tenant_writes_nothing(node, operator):
    a, queued = login(node, "a"), login(node, "a")
    assert a.call("SET", "k", 1) == "OK"
    queued.pipeline(["MULTI"], ["DEL", "k"])
    apply(node, spec("a", read_only=True))
    assert queued.call("EXEC").startswith("EXECABORT")
    writes = [row for row in operator.call("COMMAND") if "write" in row[2]]
    replies = a.pipeline(*([row[0], *["k"] * (abs(row[1]) - 1)] for row in writes))
    assert len(writes) > 50 and all(reply.startswith("NOPERM") for reply in replies)
    assert a.call("GET", "k") == b"1" and number(a, "refused_commands") == len(writes)


def test_a_quota_evicts_only_the_tenants_own_keys(node, operator):
    apply(node, spec("a", memory=4 * MB), spec("b"))
    a, b = login(node, "a"), login(node, "b")
    fill(b, 500)
    assert set(fill(a, 12_000)) == {"OK"}
    wait_until(lambda: 3.5 * MB < number(a, "used_memory") < 4.1 * MB)
    assert a.call("EXISTS", *(f"k{i}" for i in range(11_500, 12_000))) > 490

    assert a.call("RPUSH", "list", 1) == 1
    for command in (["SET", "big", "v" * (5 * MB)], ["SETRANGE", "big", 100 * MB, "v"],
                    ["LFANOUT", "LEFT", 0, "v" * MB, *["list"] * 50]):
        assert a.call(*command).startswith("OOM")
    assert a.call("DBSIZE") > 3000
    value = b"v" * (3 * MB)
    assert a.pipeline(["SET", "big0", value], ["SET", "big0", value]) == ["OK", "OK"]
    assert {a.call("RENAME", f"big{i}", f"big{i + 1}") for i in range(6)} == {"OK"}
    assert all(a.call("COPY", "big6", f"copy{i}").startswith("OOM") for i in range(4))
    wait_until(lambda: number(a, "used_memory") < 4.1 * MB)
    assert a.call("GET", "big6") == value

    a.call("FLUSHALL")
    replies = a.pipeline(*[["RPUSH", "list", "v" * 10_000]] * 600)
    assert replies[-1].startswith("OOM") and 350 < a.call("LLEN", "list") < 430
    assert b.call("DBSIZE") == 500 and number(b, "evicted_keys") == 0
    assert number(operator, "evicted_keys") >= number(a, "evicted_keys") > 7000


def test_a_quota_refuses_writes_under_noeviction(node, operator):
    operator.call("CONFIG", "SET", "maxmemory-policy", "noeviction")
    apply(node, spec("a", memory=MB))
    a = login(node, "a")
    stored = fill(a, 1500).count("OK")
    assert 900 < stored < 1050 and a.call("DBSIZE") == stored
    assert a.call("SET", "more", "v" * 5000).startswith("OOM")
    assert a.call("DEL", *(f"{{k0}}{i}" for i in range(9)), *(f"k{i}" for i in range(50))) == 50
    assert set(fill(a, 20, prefix="new")) == {"OK"}

    # These learn how large their result is only as they make it.
    a.call("FLUSHALL")
    for first in range(0, 3000, 500):
        a.call("ZADD", "z", *(word for i in range(first, first + 500) for word in (i, f"{i:0100}")))
    assert MB / 2 < number(a, "used_memory") < MB
    for command in ["ZUNIONSTORE", "copy", 2, "z", "z"], ["ZRANGESTORE", "copy", "z", 0, -1]:
        assert a.call(*command).startswith("OOM") and a.call("EXISTS", "copy") == 0
    assert a.pipeline(["ZRANGESTORE", "copy", "z", 0, 99], ["ZUNIONSTORE", "z", 2, "z", "copy"],
                      ) == [100, 3000]
    wait_until(lambda: number(a, "used_memory") < MB)


@pytest.mark.parametrize("commands", [
    [["GET", "k"]] * 300, [["MULTI"], *[["GET", "k"]] * 298, ["EXEC"]],
    [["LFANOUT", "LEFT", 0, 1, *range(300)]]], ids=["pipeline", "multi", "lfanout"])
def test_no_way_of_sending_evades_the_rate(node, commands):
    apply(node, spec("a", rate=5000), spec("b"))
    wires = [login(node, "a") for _ in range(4)]
    began = time.monotonic()
    for wire in wires:
        wire.send(*commands, ["PING"])
    for wire in wires:
        assert not any(isinstance(wire.read(), Error) for _ in range(len(commands) + 1))
    assert time.monotonic() - began > (1200 - 500) / 5000
    assert number(wires[0], "throttled_commands") > 0


def test_a_tenant_waits_alone_and_until_its_limit_changes(node):
    apply(node, spec("a", rate=1), spec("b"))
    a, leaver = login(node, "a"), login(node, "a")
    a.send(["EXISTS", *range(1000)], ["PING"])
    assert a.read() == 0
    leaver.send(*[["PING"]] * 5000)
    assert set(fill(login(node, "b"), 100)) == {"OK"}
    a.socket.setblocking(False)
    assert a.stream.peek() == b""
    a.socket.settimeout(30)
    apply(node, spec("a"))
    assert a.read() == "PONG" and {leaver.read() for _ in range(5000)} == {"PONG"}


def test_the_connection_limit_counts_logins(node):
    apply(node, spec("a", connections=2), spec("b"))
    first, second, third = login(node, "a"), login(node, "a"), login(node, "b")
    full = "ERR max number of clients reached for this user"
    assert third.pipeline(["AUTH", "a", "pw"], ["SET", "k", "b"]) == [full, "OK"]
    assert first.pipeline(["AUTH", "a", "pw"], ["GET", "k"], ["RESET"]) == ["OK", None, "RESET"]
    assert third.call("AUTH", "a", "pw") == "OK" and first.call("AUTH", "a", "pw") == full
    second.close()
    wait_until(lambda: first.call("AUTH", "a", "pw") == "OK")


def test_changes_close_just_the_connections_that_they_concern(node):
    a, b = login(node, "a"), login(node, "b")
    assert a.call("SET", "k", "a") == b.call("SET", "k", "b") == b.call("WATCH", "k") == "OK"
    apply(node, spec("a", password="new"), spec("b", memory=MB))
    assert is_closed(a) and b.call("GET", "k") == b"b"
    assert Wire(node).pipeline(["AUTH", "a", "pw"], ["AUTH", "a", "new"], ["AUTH", "a", "pw"],
                               ["GET", "k"]) == [WRONGPASS, "OK", WRONGPASS, b"a"]
    apply(node, spec("a", password="new", generation=2), spec("c"))
    assert is_closed(b) and Wire(node).call("AUTH", "b", "pw") == WRONGPASS
    assert login(node, "a", "new").call("DBSIZE") == login(node, "c").call("DBSIZE") == 0


def test_wrong_passwords_do_not_lock_others_out(node):
    guessers = [Wire(node) for _ in range(4)]
    for index, guesser in enumerate(guessers):
        guesser.send(*(["AUTH", "a", f"{index} {guess}"] for guess in range(1000)))
    quitter = Wire(node)
    quitter.send(["AUTH", "a", "gone"])
    quitter.close()
    b, a = login(node, "b"), login(node, "a")
    assert a.call("PING") == b.call("PING") == "PONG"
    assert {guesser.read() for guesser in guessers for _ in range(1000)} == {WRONGPASS}


def test_a_thousand_tenants_come_and_go(node, operator):
    names = [f"tenant-{i}" for i in range(1023)]
    apply(node, *(spec(name, memory=MB, rate=10_000, connections=5) for name in names))
    wires = {name: login(node, name) for name in names[::146]}
    for name, wire in wires.items():
        assert wire.pipeline(["GET", "k"], ["SET", "k", name]) == [None, "OK"]
    assert all(wire.call("GET", "k") == name.encode() for name, wire in wires.items())
    apply(node)
    assert all(is_closed(wire) for wire in wires.values())
    wait_until(lambda: number(operator, "used_memory") < 10_000)
