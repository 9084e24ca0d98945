"""Commands on large collections take about the memory that their results need."""

import random

import pytest

from differential.runner import Redis
from wire import Wire

MB = 1 << 20
BALLAST_SIZE = 8000


def statistic(wire, name):
    return int(wire.call("info", "all").split(b"\n%s:" % name.encode())[1].split()[0])


def fill(wire, *kept):
    """Writes until the node evicts or refuses, and reads the keys that it is to keep."""
    evicted = statistic(wire, "evicted_keys")
    for batch in range(1000):
        name = f"ballast:{evicted}:{batch}"
        replies = wire.pipeline(*(["set", f"{name}:{number}", bytes(BALLAST_SIZE)]
                                  for number in range(50)), *(["touch", key] for key in kept))
        if replies[49] != "OK" or statistic(wire, "evicted_keys") > evicted:
            return
    raise AssertionError("the node never filled")


def evicted_by(wire, command):
    before = statistic(wire, "evicted_keys")
    reply = wire.call(*command)
    return reply, (statistic(wire, "evicted_keys") - before) * BALLAST_SIZE


def elements(command, numbers):
    words = {"sadd": lambda n: [n], "zadd": lambda n: [n % 997, n]}.get(command, lambda n: [n, 1])
    return [word for number in numbers for word in words(number)]


@pytest.mark.parametrize("add, count", [("badd", "bcard"), ("hset", "hlen"), ("sadd", "scard"),
                                        ("zadd", "zcard")])
def test_a_large_write_evicts_little_and_keeps_the_ttl(start_node, add, count):
    node = start_node(transport="listen", memory="64mb")
    wire, watcher = Wire(node), Wire(node)
    for first in range(0, 40_000, 20_000):
        fill(wire, "k")
        watcher.pipeline(["watch", "k"], ["multi"])
        reply, evicted = evicted_by(wire, [add, "k", *elements(add, range(first, first + 20_000))])
        assert reply == 20_000 and evicted < 5 * MB
        assert watcher.call("exec") is None
        assert wire.pipeline([count, "k"], ["expire", "k", 1000, "nx"]) == [first + 20_000,
                                                                            int(first == 0)]


def test_a_large_write_that_runs_out_half_way_changes_nothing(start_node):
    wire = Wire(start_node("--maxmemory-policy", "noeviction", transport="listen", memory="64mb"))
    wire.pipeline(["zadd", "z", *elements("zadd", range(1000))], ["set", "room", bytes(2 * MB)])
    before = wire.call("zrange", "z", 0, -1, "withscores")
    fill(wire)
    wire.call("del", "room")
    more = [word for number in range(12_000) for word in (number, b"%0100d" % number)]
    assert wire.call("zadd", "z", 5000, 1, *more).startswith("OOM command")
    assert wire.call("zrange", "z", 0, -1, "withscores") == before
    assert wire.call("zadd", "z", *more[:4000]) == 2000


def test_algebra_on_a_full_node_evicts_only_for_its_result(start_node):
    wire = Wire(start_node(transport="listen", memory="64mb"))
    wire.pipeline(["sadd", "a", *range(30_000)], ["sadd", "b", *range(29_990, 60_000)])
    for command, count, most in [(["sinterstore", "d", "a", "b"], 10, MB),
                                 (["zinter", 2, "a", "b"], 10, MB),
                                 (["sunion", "a", "b"], 60_000, MB),
                                 (["zunionstore", "d", 2, "a", "b"], 60_000, 4 * MB),
                                 (["zrangestore", "e", "d", 1, -1], 59_999, 4 * MB)]:
        fill(wire, "a", "b", "d")
        reply, evicted = evicted_by(wire, command)
        assert count == (reply if isinstance(reply, int) else len(reply)) and evicted < most


def test_algebra_that_is_too_large_for_a_full_node_evicts_nothing(start_node):
    wire = Wire(start_node(transport="listen", memory="64mb"))
    draw = random.Random(1)
    few = [f"few:{number}" for number in range(9)]
    for add, commands in {
        "sadd": [["sunionstore", "d", "k", *few], ["sinterstore", "d", "k", "k"],
                 ["sunion", "k", *few], ["zunionstore", "d", 2, "k", "k"], ["zinter", 1, "k"],
                 ["zdiffstore", "d", 10, "k", *few]],
        "zadd": [["zrangestore", "d", "k", 0, -1], ["zunion", 2, "k", "k", "withscores"]],
    }.items():
        wire.pipeline(["flushall"], *(["sadd", key, key] for key in few))
        while statistic(wire, "used_memory") < 0.5 * statistic(wire, "arena_memory"):
            members = ([1] * (add == "zadd") + [draw.randbytes(100)] for _ in range(400))
            assert wire.call(add, "k", *(word for member in members for word in member)) == 400
        fill(wire, "k", *few)
        # So that no eviction is still owed for the filling.
        wire.call("del", *wire.call("keys", "ballast:*")[:250])
        for command in commands:
            reply, evicted = evicted_by(wire, command)
            assert (reply[:3], evicted) == ("OOM", 0), command[0]


@pytest.mark.parametrize("small_count", [0, 4, 40])
def test_algebra_of_many_sizes_matches_redis(start_node, small_count):
    draw = random.Random(small_count)
    small = [f"small:{number}" for number in range(small_count)]
    keys = ["large", "middle", "missing", *small]
    with Redis() as redis:
        wires = [Wire(start_node(transport="listen", cores=2)), Wire(redis)]

        def check(*command, form=lambda reply: reply):
            ours, theirs = (form(wire.call(*command)) for wire in wires)
            assert ours == theirs, command[:4]

        for key, size in [("large", 9000), ("middle", 600), *((key, 30) for key in small)]:
            check("sadd", key, *(draw.choice(["", "m", "m" * 200] if size > 30 else ["", "m"]) +
                                 str(draw.randrange(4000)) for _ in range(size)))
        # The index of this one is mostly stale.
        check("zadd", "z", *elements("zadd", range(30_000)))
        check("zremrangebyrank", "z", 0, 20_999)
        for name in ("union", "diff"):
            check(f"s{name}", *keys, form=sorted)
            check(f"s{name}store", "d", *keys)
            check("smembers", "d", form=sorted)
        for name in ("zunion", "zdiff", "zinter"):
            for sources in (["z", *keys], [*keys, "z"], ["z", "large"], ["z"]):
                check(name, len(sources), *sources, "withscores")
                check(f"{name}store", "d", len(sources), *sources)
                check("zmscore", "d", *range(0, 4000, 7))


def test_a_difference_from_thousands_of_missing_keys_seeks_in_none(start_node):
    """Seeking each member in each key would outlast the client's patience."""
    wire = Wire(start_node(transport="listen"))
    wire.pipeline(*(["sadd", "large", *range(first, first + 10000)]
                    for first in range(0, 500000, 10000)))
    missing = [f"missing:{number}" for number in range(4000)]
    assert wire.pipeline(*[["sdiffstore", "result", "large", *missing]] * 4) == [500000] * 4


def test_fields_that_fall_towards_a_full_leaf_share_leaves(start_node):
    wire = Wire(start_node(transport="listen"))
    wire.call("badd", "b", *elements("badd", (f"sensor:kitchen:heat:{n:03}" for n in range(200))))
    falling = (f"z{n}" for n in range(9999, 999, -1))
    assert wire.call("badd", "b", *elements("badd", falling)) == 9000
    assert wire.call("memory", "usage", "b") < 15 * 9000


def test_shorter_values_give_memory_back(start_node):
    wire = Wire(start_node(transport="listen"))
    for value in (bytes(140), b""):
        wire.call("hset", "h", *(word for number in range(5000) for word in (number, value)))
    assert wire.call("memory", "usage", "h") < 40 * 5000
