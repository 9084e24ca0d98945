"""What the differential test cannot show: commands that Redis lacks, scans, samples and limits."""

import collections
import random

import pytest

from differential.runner import Pair, Redis
from wire import Error, Wire


@pytest.fixture
def wire(start_node):
    return Wire(start_node(cores=2))


def flat(pairs):
    return [word for pair in pairs for word in pair]


def chunks(items, size=2000):
    items = list(items)
    return [items[at:at + size] for at in range(0, len(items), size)]


class BTreeModel:
    """Each method changes the model, and returns a command and the reply that it must get."""

    def __init__(self, key, draw, field):
        self.key, self.draw, self.field, self.fields = key, draw, field, {}

    def pairs(self):
        size = self.draw.choice([8, 8, 8, 0, 30, 400])
        return [(self.field(), self.draw.randbytes(size))
                for _ in range(self.draw.choice([1, 1, 5, 300]))]

    def bounds(self):
        start, end = sorted([self.field(), self.field()])
        words, has_start, has_end = self.draw.choice([
            ([], False, False), (["START", start], True, False), (["end", end], False, True),
            (["StartEnd", start, end], True, True)])
        return words, [field for field in sorted(self.fields)
                       if (not has_start or field >= start) and (not has_end or field <= end)]

    def add(self):
        pairs, before = self.pairs(), len(self.fields)
        self.fields.update(pairs)
        return ["badd", self.key, *flat(pairs)], len(self.fields) - before

    def merge(self):
        pairs = self.pairs()
        for field, value in pairs:
            self.fields.setdefault(field, value)
        return ["bmergeex", self.key, -1, *flat(pairs)], "OK"

    def get(self):
        field = self.field()
        return ["bget", self.key, field], self.fields.get(field)

    def remove(self):
        fields = [field for field, _ in self.pairs()]
        return ["brem", self.key, *fields], sum(
            self.fields.pop(field, None) is not None for field in fields)

    def count(self):
        return self.draw.choice([(["bcard", self.key], len(self.fields)),
                                 (["type", self.key], "btree" if self.fields else "none")])

    def read_range(self):
        words, fields = self.bounds()
        name, step = self.draw.choice([("brange", 1), ("brevrange", -1)])
        count = self.draw.choice([-1, 0, 1, 7, 100])
        pairs = [(field, self.fields[field]) for field in fields[::step]]
        reply = flat(pairs if count < 0 else pairs[:count]) if self.fields else None
        return [name, self.key, count, *words], reply

    def remove_range(self):
        words, fields = self.bounds()
        for field in fields:
            del self.fields[field]
        return ["bremrange", self.key, *words], len(fields)

    def step(self):
        return self.draw.choices([self.add, self.merge, self.get, self.remove, self.count,
                                  self.read_range, self.remove_range], [8, 3, 6, 3, 2, 8, 1])[0]()


def test_btree_commands_match_a_model(wire):
    draw = random.Random(1)
    shapes = [lambda: (1_700_000_000_000 + 1000 * draw.randrange(5000)).to_bytes(8, "big"),
              lambda: bytes(draw.choices(b"\0a\xff", k=draw.randrange(7))),
              lambda: b"p" * draw.choice([50, 117, 120, 3000]) + b"%d" % draw.randrange(200),
              lambda: b"%d" % draw.randrange(3)]
    models = [BTreeModel(f"tree:{number}", draw, shape) for number, shape in enumerate(shapes)]
    for _ in range(2000):
        command, reply = draw.choice(models).step()
        assert wire.call(*command) == reply, command[:6]


@pytest.mark.parametrize("merge, get", [("bmergeex", "bget"), ("hmergeex", "hget")])
def test_a_merge_sets_the_ttl_only_if_it_adds(wire, merge, get):
    assert wire.pipeline([merge, "k", -1, "a", 1, "a", 2], ["ttl", "k"],
                         [merge, "k", 50_000, "a", 3], ["ttl", "k"],
                         [merge, "k", 50_000, "a", 4, "b", 5], ["ttl", "k"],
                         [merge, "k", -1, "c", 6], ["ttl", "k"], [get, "k", "a"], [get, "k", "b"]
                         ) == ["OK", -1, "OK", -1, "OK", 50, "OK", 50, b"1", b"5"]


def test_hmsetex_sets_fields_and_the_ttl(wire):
    assert wire.pipeline(["hmsetex", "k", 50_000, "a", 1, "b", 2], ["ttl", "k"],
                         ["hmsetex", "k", 90_000, "a", 3], ["hmsetex", "k", -1, "c", 4],
                         ["ttl", "k"], ["hvals", "k"]
                         ) == ["OK", 50, "OK", "OK", 90, [b"3", b"2", b"4"]]


def test_bad_input_is_refused_and_changes_nothing(wire):
    wire.pipeline(["badd", "tree", "a", 1], ["set", "text", 1], ["sadd", "set", "x" * 300_000])
    for command, cause in [
            (["badd", "tree", "b", 1, "c"], "wrong number"), (["badd", "text", 1, 1], "WRONGTYPE"),
            (["bmergeex", "tree", 5, "b", 1, "c"], "wrong number"),
            (["bmergeex", "tree", 0, "b", 1], "expire time"), (["hget", "tree", 1], "WRONGTYPE"),
            (["hmsetex", "new", "soon", "b", 1], "not an integer"),
            (["brange", "tree", -2], "count"), (["brange", "tree", 1, "start"], "syntax"),
            (["brevrange", "tree", 1, "startend", "b", "a"], "start is after end"),
            (["bremrange", "tree", "startend", "a"], "syntax"),
            (["sunion", *["set"] * 4097], "4096"), (["srandmember", "set", -2**62], "OOM"),
            (["sscan", "set", 0, "match", "y*"], "262144")]:
        reply = wire.call(*command)
        assert isinstance(reply, Error) and cause in reply, (command[:6], reply)
    assert wire.pipeline(["brange", "tree", -1], ["dbsize"]) == [[b"a", b"1"], 3]


def test_names_and_values_may_be_long(wire):
    name, value = random.Random(1).randbytes(1 << 20), b"v" * (3 << 20)
    assert wire.pipeline(["hset", "h", name, value, name + b"x", 1], ["badd", "b", name, value],
                         ["zadd", "z", 1, name, 1, name[:-1]], ["sadd", "s", name],
                         ["zinterstore", "both", 2, "z", "s"], ["zrank", "z", name]
                         ) == [2, 1, 2, 1, 1, 1]
    assert wire.call("hget", "h", name) == value
    assert wire.call("brange", "b", 1, "start", name) == [name, value]
    assert wire.call("zpopmin", "both") == [name, b"2"]


def test_small_collections_have_the_order_that_redis_gives(start_node):
    draw = random.Random(1)
    with Redis() as redis:
        pair = Pair(start_node(transport="listen"), redis)
        for _ in range(40):
            numbers = [draw.randrange(-250, 250) * 2**40 for _ in range(60)]
            pair.check(["hset", "h", [[number, "v" * draw.randrange(65)] for number in numbers]],
                       ["hdel", "h", numbers[:9]], ["sadd", "s", numbers],
                       ["srem", "s", numbers[0]])
            reads = [["hgetall", "h"], ["hscan", "h", 0, "count", 1], ["smembers", "s"],
                     ["sscan", "s", 0, "count", 1], ["sunion", "s", "s"], ["sinter", "s", "s"]]
            assert pair.ours.pipeline(reads) == pair.theirs.pipeline(reads)


# How to add a name, how to remove one, and the words that a scan returns for each.
SCANNED = {"hscan": ("hset", lambda name: [name, 1], "hdel", 2),
           "sscan": ("sadd", lambda name: [name], "srem", 1),
           "zscan": ("zadd", lambda name: [len(name), name], "zrem", 2)}


@pytest.mark.parametrize("scan", SCANNED)
def test_a_scan_finds_what_stays_while_the_rest_comes_and_goes(wire, scan):
    add, words_of, remove, width = SCANNED[scan]
    staying = [b"%d" % number for number in range(1000)]
    passing = [b"passing:%d" % number for number in range(20_000)]
    wire.call(add, "k", *flat(map(words_of, staying)))
    seen, present, cursor = [], set(), 0
    for step in range(10_000):
        cursor, items = wire.call(scan, "k", cursor, "count", 100)
        assert {name for name in items[::width] if name.startswith(b"p")} <= present
        seen += items[::width]
        if cursor == b"0":
            break
        if step % 6 == 0:
            wire.pipeline(*([add, "k", *flat(map(words_of, some))] for some in chunks(passing)))
            present = set(passing)
        elif step % 6 == 4 and scan == "zscan":
            assert wire.call("zremrangebyscore", "k", 13, "inf") == 10_000
            present = set(passing[:10_000])
        elif step % 6 == 4:
            wire.pipeline(*([remove, "k", *some] for some in chunks(passing)))
            present = set()
    assert cursor == b"0" and step > 12
    assert set(staying) <= set(seen) and len(set(seen)) == len(seen)


@pytest.mark.parametrize("total, count", [(10, 1), (10, 7), (2000, 5), (2000, 300)])
def test_samples_are_distinct_and_even(wire, total, count):
    wire.call("zadd", "z", *flat((number, number) for number in range(total)))
    samples = wire.pipeline(*[["zrandmember", "z", count]] * (20_000 // count))
    assert all(len(set(sample)) == count for sample in samples)
    tenths = collections.Counter(int(member) * 10 // total for member in flat(samples))
    assert all(1650 < tenths[tenth] < 2350 for tenth in range(10))


def test_spop_removes_what_it_returns(wire):
    members = {b"m%d" % number for number in range(3000)}
    wire.call("sadd", "s", *members)
    for count in (1, 5, 40, 1500, 1400, 100):
        popped = wire.call("spop", "s", count)
        assert len(set(popped) & members) == min(count, len(members)) == len(popped)
        members -= set(popped)
        assert set(wire.call("smembers", "s")) == members
    assert wire.call("exists", "s") == 0


def test_a_full_store_refuses_whole_writes_and_still_removes(start_node):
    wire = Wire(start_node("--maxmemory-policy", "noeviction", transport="listen", memory="64mb"))
    numbers = range(10_000)
    pairs = flat((number, number) for number in numbers)
    wire.pipeline(["badd", "b", *pairs], ["hset", "h", *pairs], ["zadd", "z", *pairs],
                  ["sadd", "s", *numbers])
    for size in (100_000, 1000):
        number = 0
        while wire.call("set", f"{size}:{number}", "x" * size) == "OK":
            number += 1
    more = flat((number, number) for number in range(10_000, 11_000))
    for command in (["badd", "b", *more], ["hset", "h", *more], ["zadd", "z", *more],
                    ["sadd", "s", *more], ["zunionstore", "z", 2, "z", "s"]):
        assert wire.call(*command).startswith("OOM")
    assert wire.pipeline(["bcard", "b"], ["hlen", "h"], ["zcard", "z"], ["scard", "s"],
                         ["zscore", "z", 5]) == [10_000] * 4 + [b"5"]
    assert wire.pipeline(["brem", "b", 1], ["hdel", "h", 1], ["srem", "s", 1], ["zrem", "z", 1],
                         ["zpopmax", "z"], ["zremrangebyrank", "z", 0, 8999],
                         ["bremrange", "b", "start", 9], ["sintercard", 2, "s", "s"]
                         ) == [1, 1, 1, 1, [b"9999", b"9999"], 9000, 1111, 9999]
