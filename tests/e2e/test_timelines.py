"""The list commands that Redis lacks, against a model; and the guide's example."""

import random
import re

from harness import ROOT
from wire import Wire

KEYS = [f"timeline:{i}" for i in range(12)]


def expect_fanout(wire, lists, side, cap, element, keys):
    pushed = 0
    for key in keys:
        if key in lists:
            grown = [element] + lists[key] if side == "LEFT" else lists[key] + [element]
            lists[key] = grown[:cap or None] if side == "LEFT" else grown[-cap:]
            pushed += 1
    assert wire.call("LFANOUT", side, cap, element, *keys) == pushed


def expect_merge(wire, lists, keys, count, bounds):
    ids = {int(item) for key in keys for item in lists.get(key, [])}
    ids = [i for i in ids if bounds.get("AFTER", -2**64) < i < bounds.get("BEFORE", 2**64)]
    words = [word for bound in bounds.items() for word in bound]
    assert wire.call("LMERGE", len(keys), *keys, count, *words) == [
        b"%d" % i for i in sorted(ids, reverse=True)[:count]]


def expect_lists(wire, lists):
    assert wire.pipeline(*(["LRANGE", key, 0, -1] for key in lists)) == list(lists.values())


def test_random_commands_match_a_model(node):
    rng, wire, lists = random.Random(3), Wire(node), {}

    def new_id(step):
        return rng.choice([(step + rng.randrange(9)) << 32 | rng.randrange(1024) << 12] * 30
                          + [-2**63, 2**63 - 1, -1, 0])

    for step in range(600):
        keys, action = rng.choices(KEYS, k=rng.choice([1, 3, 40, 700])), rng.randrange(8)
        if action == 0:
            values = [b"%d" % new_id(step - i) for i in range(rng.choice([0, 3, 400]))]
            trim = rng.choice([-1, -1, 0, 2, 300])
            assert wire.call("LRESET", keys[0], trim, -1, *values) == "OK"
            lists[keys[0]] = values if trim < 0 else values[:trim]
            lists = {key: items for key, items in lists.items() if items}
        elif action < 5:
            expect_fanout(wire, lists, rng.choice(["LEFT", "RIGHT"]), rng.choice([0, 1, 500, 800]),
                          b"%d" % new_id(step), keys)
        else:
            bounds = {name: new_id(rng.randrange(600)) for name in ("BEFORE", "AFTER")
                      if rng.random() < 0.4}
            expect_merge(wire, lists, keys[:5], rng.choice([0, 1, 50, 2**62]), bounds)
    expect_lists(wire, lists)


def test_a_huge_fanout_lets_other_clients_in(node):
    wire, other = Wire(node), Wire(node)
    keys = [f"t{i}" for i in range(100)]
    wire.pipeline(*(["RPUSH", key, "old"] for key in keys))
    wire.send(["LFANOUT", "RIGHT", 0, "new", *keys * 3000], ["PING"])
    lengths = {1}
    while 3001 not in lengths:
        lengths.add(other.call("LLEN", keys[0]))
    assert (wire.read(), wire.read()) == (300_000, "PONG")
    assert len(lengths) > 2
    assert set(wire.pipeline(*(["LLEN", key] for key in keys))) == {3001}


def test_bad_input_changes_nothing(node):
    wire = Wire(node)
    wire.pipeline(["RPUSH", "list", 1, 2], ["SET", "string", "x"], ["RPUSH", "words", 7, "007"])
    many = [f"k{i}" for i in range(9000)]
    for command, error in [
        (["LFANOUT", "UP", 0, 1, "list"], "ERR syntax error"),
        (["LFANOUT", "UP", 0, 1, "list", *many], "ERR syntax error"),
        (["LFANOUT", "LEFT", -1, 1, "list"], "ERR value is out of range"),
        (["LFANOUT", "LEFT", 0, 1], "ERR wrong number of arguments"),
        (["LFANOUT", "LEFT", 0, 1, "list", *many, "k" * 20_000], "ERR key is longer"),
        (["LMERGE", 0, "list", 1], "ERR numkeys"),
        (["LMERGE", 2, "list", 1], "ERR syntax error"),
        (["LMERGE", 1, "list", -1], "ERR value is out of range"),
        (["LMERGE", 1, "list", 1, "BEFORE"], "ERR syntax error"),
        (["LMERGE", 1, "list", 1, "AFTER", "x"], "ERR value is not an integer"),
        (["LMERGE", 2, "list", "string", 1], "WRONGTYPE"),
        (["LMERGE", 2, "list", "words", 1], "ERR list holds an element that is not an integer"),
        (["LRESET", "string", -1, -1, 1], "WRONGTYPE"),
        (["LRESET", "list", -2, -1, 1], "ERR value is out of range"),
        (["LRESET", "list", -1, 2**62, 1], "ERR invalid expire time"),
    ]:
        assert wire.call(*command).startswith(error), command[:6]
    assert wire.pipeline(["LRANGE", "list", 0, -1], ["GET", "string"]) == [[b"1", b"2"], b"x"]


def test_a_fanout_skips_keys_of_other_types(node):
    wire = Wire(node)
    pairs = [word for i in range(2000) for word in (i, i)]
    others = {"hash": "HSET", "set": "SADD", "zset": "ZADD", "btree": "BADD"}
    wire.pipeline(["RPUSH", "list", 1], ["SET", "string", "x"],
                  *([command, key, *pairs] for key, command in others.items()))
    for _ in range(20):
        assert wire.call("LFANOUT", "LEFT", 5, "any bytes", *[*others, "string", "missing"] * 9,
                         "list") == 1
        assert wire.call("LMERGE", 4, *others, 1).startswith("WRONGTYPE")


def test_a_reset_sets_or_clears_the_ttl_and_a_fanout_keeps_it(node):
    wire = Wire(node)
    assert wire.pipeline(["LRESET", "t", -1, 100, 1], ["LFANOUT", "LEFT", 1, 2, "t"], ["TTL", "t"],
                         ["LRESET", "t", -1, -1, 1], ["TTL", "t"]) == ["OK", 1, 100, "OK", -1]


def test_the_guide_runs(start_node):
    node = start_node(cores=2)
    guide = (ROOT / "docs/timelines.md").read_text()
    code = "".join(re.findall(r"```python\n(.*?)```", guide, re.S))
    assert (node.host, node.port) == ("127.77.0.2", 6379) and "assert" in code
    exec(code, {})


def test_a_fanout_needs_and_evicts_only_what_it_writes(start_node):
    node = start_node(transport="listen", memory="64mb")
    wire, keys = Wire(node), [f"t{i}" for i in range(20_000)]
    wire.pipeline(*(["SET", f"cold{i}", bytes(2000)] for i in range(25_000)))
    wire.pipeline(*(["RPUSH", key, 1] for key in keys))
    before, pushed = wire.call("DBSIZE"), 0
    for element in range(2, 12):
        fanout = ["LFANOUT", "LEFT", 0, element << 40, *keys]
        pushed += wire.call(*fanout) + wire.pipeline(["MULTI"], fanout, ["EXEC"])[-1][0]
    assert pushed > 20 * 19_000 and before - wire.call("DBSIZE") < 4000
