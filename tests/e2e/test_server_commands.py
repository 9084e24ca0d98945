"""What cannot be compared with Redis: replies that describe the node, and Shrike's own limits."""

import collections
import time

import pytest
import redis

from harness import wait_until
from wire import Error, Wire

MB = 1 << 20


@pytest.fixture
def node(start_node):
    return start_node(transport="listen", cores=4)


def fill(client, names):
    client.mset(dict.fromkeys(names, "value"))


def test_info_counts_over_all_cores_until_reset(start_node):
    node = start_node(cores=2)
    client = node.client()
    empty = client.info()
    assert (empty["process_id"], empty["tcp_port"], empty["workers"]) == (node.pid, node.port, 2)
    assert (empty["loading"], empty["role"], empty["maxmemory"]) == (0, "master", 256 * MB)
    assert 0 < empty["used_memory"] < empty["arena_memory"] < empty["used_memory_rss"]
    assert "db0" not in empty

    fill(client, range(100))
    client.set("large", bytes(MB), ex=1000)
    client.set("brief", "x", px=1)
    client.mget(range(90, 120))
    wait_until(lambda: client.info("stats")["expired_keys"] == 1)
    info = client.info("all")
    assert (info["keyspace_hits"], info["keyspace_misses"], info["evicted_keys"]) == (10, 20, 0)
    assert info["db0"] == {"keys": 101, "expires": 1, "avg_ttl": 0}
    assert MB < client.memory_usage("large") < info["used_memory"] - empty["used_memory"] < 1.2 * MB
    assert info["total_net_input_bytes"] > MB and any(client.info("network").values())
    names = [line.split(b":")[0] for line in Wire(node).call("info").split() if b":" in line]
    assert len(names) == len(set(names))

    client.config_resetstat()
    stats = client.info("stats")
    assert (stats["total_commands_processed"], stats["keyspace_hits"]) == (1, 0)
    assert "used_memory" not in stats
    client.flushall()
    assert client.info()["used_memory"] == empty["used_memory"]


def test_config_set_changes_all_or_nothing(node):
    wire = Wire(node)
    error = wire.call("config", "set", "timeout", 500, "maxmemory-policy", "sometimes")
    assert isinstance(error, Error) and "'maxmemory-policy'" in error and "noeviction" in error
    assert "immutable" in wire.call("config", "set", "timeout", 500, "maxmemory", "1gb")
    assert wire.call("config", "get", "timeout") == [b"timeout", b"0"]
    assert wire.call("config", "set", "timeout", 500, "maxmemory-policy", "noeviction") == "OK"
    settings = node.client().config_get("*")
    assert (settings["timeout"], settings["maxmemory-policy"]) == ("500", "noeviction")


def test_scan_finds_lasting_keys_while_the_index_grows_and_shrinks(node):
    client = node.client()
    lasting = {b"lasting:%d" % i for i in range(5000)}
    fill(client, lasting)
    seen, cursor, step = collections.Counter(), 0, 0
    while cursor or not step:
        cursor, keys = client.scan(cursor, match="lasting:*", count=500)
        assert cursor < 2**53
        seen.update(keys)
        passing = [f"passing:{step % 8}:{i}" for i in range(3000)]
        if step % 16 < 8:
            fill(client, passing)
        else:
            client.delete(*passing)
        step += 1
    assert seen == collections.Counter(lasting) and step > 16


def test_keys_and_scan_with_more_keys_than_one_pass_holds(node):
    client = node.client()
    names = [b"key:%06d" % i for i in range(50_000)]
    fill(client, names)
    assert sorted(client.keys()) == sorted(client.scan_iter(count=10**9)) == names
    assert sorted(client.keys("*[0-6]")) == [name for name in names if name[-1:] <= b"6"]


def test_a_pattern_with_many_stars_comes_back(node):
    client = node.client()
    client.set("a" * 1000, 1)
    assert client.keys("a*" * 200 + "b") == []
    assert client.keys("*a" * 200) == [b"a" * 1000]


def test_randomkey_reaches_every_key(node):
    wire = Wire(node)
    fill(node.client(), range(20))
    assert set(wire.pipeline(*[["randomkey"]] * 3000)) == {b"%d" % i for i in range(20)}


def test_clients_are_listed_and_killed_on_every_core(node):
    client = node.client(client_name="admin")
    wires = [Wire(node) for _ in range(12)]
    for number, wire in enumerate(wires):
        assert wire.pipeline(["client", "setname", number], ["client", "setinfo", "lib-name", "x"],
                             ["multi"], ["ping"]) == ["OK", "OK", "OK", "QUEUED"]
    wait_until(lambda: sum(row["multi"] == "1" for row in client.client_list()) == 12)
    rows = {row["name"]: row for row in client.client_list()}
    assert len(rows) == client.info()["connected_clients"] == 13
    assert rows["3"]["addr"] == "%s:%d" % wires[3].socket.getsockname()
    assert (rows["3"]["lib-name"], rows["3"]["flags"], rows["3"]["cmd"]) == ("x", "x", "ping")
    assert client.client_info()["id"] == client.client_id() == int(rows["admin"]["id"])
    assert [row["name"] for row in client.client_list(client_id=[rows["5"]["id"]])] == ["5"]

    assert client.client_kill(rows["0"]["addr"])
    assert client.client_kill_filter(_id=rows["1"]["id"]) == 1
    assert client.client_kill_filter(_type="normal") == 10
    assert [wire.stream.read() for wire in wires] == [b""] * 12
    last = Wire(node)
    assert last.call("client", "kill", "id", last.call("client", "id"), "skipme", "no") == 1
    assert last.stream.read() == b""


def test_slowlog_keeps_the_latest_slow_commands(node):
    client = node.client()
    client.config_set("slowlog-log-slower-than", 100)
    client.setrange("large", 8 * MB, "x")
    client.mget("large")
    latest = client.slowlog_get()[0]
    assert latest["command"] == b"MGET large" and latest["duration"] >= 100
    assert abs(latest["start_time"] - time.time()) < 60

    wire = Wire(node)
    wire.call("config", "set", "slowlog-log-slower-than", 0, "slowlog-max-len", 1024)
    wire.pipeline(*[["rpush", "list", *[b"%0200d" % i] * 20] for i in range(1100)])
    entries = wire.call("slowlog", "get", -1)
    assert [entry[0] for entry in entries] == list(range(entries[0][0], entries[0][0] - 1024, -1))
    assert all(entry[3][-1].endswith(b"more arguments)") for entry in entries)
    wire.call("config", "set", "slowlog-log-slower-than", -1, "slowlog-max-len", 3)
    assert wire.pipeline(["slowlog", "len"], ["slowlog", "reset"], ["slowlog", "len"]) == [
        3, "OK", 0]


def test_limits_are_named_and_change_nothing(node):
    wire = Wire(node)
    longest = "k" * 14_000
    assert wire.pipeline(["set", "k", "v" * 2000], ["rename", "k", longest]) == ["OK", "OK"]
    assert "14000 bytes" in wire.call("rename", longest, longest + "k")
    assert "14000 bytes" in wire.call("mset", "k", 1, longest + "k", 1)
    assert wire.call("get", longest + "k") is None
    assert "32768 bytes" in wire.call("keys", "?" * 32769)
    assert "32768 bytes" in wire.call("scan", 0, "match", "?" * 32769)
    assert "127 bytes" in wire.call("client", "setname", "n" * 128)
    assert wire.call("setrange", longest, 500 * MB, "x").startswith("OOM")
    assert wire.pipeline(["dbsize"], ["strlen", longest]) == [1, 2000]


def test_a_full_node_that_may_not_evict_refuses_whole_writes(start_node):
    client = start_node("--maxmemory-policy", "noeviction", transport="listen", cores=2,
                        memory="96mb").client()
    with pytest.raises(redis.ResponseError, match="OOM"):
        for batches in range(10_000):
            client.mset({f"{batches}:{i}": bytes(1500) for i in range(50)})
    assert client.dbsize() == 50 * batches
    assert client.expire("0:0", 1000) and client.getdel("0:1") == bytes(1500)
    assert client.delete(*(f"{batch}:{i}" for batch in range(1, 60) for i in range(50)))
    assert client.set("again", bytes(1500))
