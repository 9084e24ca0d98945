"""A read of a huge range goes in slices, and still answers as of one moment."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from boxes import Boxes
from harness import Node, wait_until
from tenants import apply, fill, login, number, spec
from wire import Error, Wire, encode

MB = 1 << 20
COUNT = 9000
NAMES = [b"%06d" % i for i in range(COUNT)]
WIDE = [b"%d" % i * 9000 for i in range(70)]
TEXT = random.Random(1).randbytes(MB)


def load(wire):
    pairs = [word for name in NAMES for word in (name, name)]
    replies = wire.pipeline(
        ["RPUSH", "list", *NAMES], ["SADD", "set", *NAMES],
        ["RPUSH", "wide", *WIDE[:40]], ["RPUSH", "wide", *WIDE[40:]],
        ["HSET", "hash", *pairs], ["BADD", "btree", *pairs], ["ZADD", "zset", *pairs],
        ["SET", "text", TEXT])
    assert not any(isinstance(reply, Error) for reply in replies)


def doubled(names):
    return [name for name in names for _ in range(2)]


def check_ranges(wire, draw):
    first, last = draw.randrange(2000), draw.randrange(6000, COUNT)
    part = NAMES[first:last + 1]
    bounds = "STARTEND", NAMES[first], NAMES[last]
    cases = [
        (["LRANGE", "list", first, last], part),
        (["LRANGE", "wide", 1, -1], WIDE[1:]),
        (["ZRANGE", "zset", first, last], part),
        (["ZREVRANGEBYSCORE", "zset", last, first, "LIMIT", 5, 3000], part[::-1][5:3005]),
        (["BRANGE", "btree", -1, *bounds], doubled(part)),
        (["BREVRANGE", "btree", 2500, *bounds], doubled(part[::-1][:2500])),
        (["GET", "text"], TEXT),
        (["GETRANGE", "text", first, -last], TEXT[first:MB - last + 1]),
        (["PING"], "PONG"),
    ]
    for (command, expected), reply in zip(cases, wire.pipeline(*(case[0] for case in cases))):
        assert (command, reply == expected) == (command, True)
    assert sorted(wire.call("SMEMBERS", "set")) == NAMES
    assert sorted(wire.call("HGETALL", "hash")) == doubled(NAMES)
    assert sorted(wire.call("SRANDMEMBER", "set", COUNT + 1)) == NAMES
    drawn = wire.call("HRANDFIELD", "hash", -5000, "WITHVALUES")
    assert len(drawn) == 10_000 and drawn[::2] == drawn[1::2] and len(set(drawn)) > 3000


class LightClient(ThreadPoolExecutor):
    """Repeats a step, one request at a time, which makes the node take short slices."""

    def __init__(self, step):
        super().__init__(1)
        self._is_wanted = True
        self._running = self.submit(self._repeat, step)

    def _repeat(self, step):
        while self._is_wanted:
            step()

    def __exit__(self, *_):
        self._is_wanted = False
        self._running.result()
        self.shutdown()


@pytest.fixture(scope="module", params=[("dpdk", 1), ("listen", 2)], ids=lambda shape: shape[0])
def loaded(request):
    with Node(transport=request.param[0], cores=request.param[1]) as node:
        load(Wire(node))
        yield node


def test_long_ranges_are_whole_in_long_and_short_slices(loaded):
    wire, other, draw = Wire(loaded), Wire(loaded), random.Random(2)
    hits = number(wire, "keyspace_hits")
    assert wire.call("GET", "text") == TEXT
    assert number(wire, "keyspace_hits") == hits + 1
    check_ranges(wire, draw)
    with LightClient(lambda: other.call("PING")):
        check_ranges(wire, draw)
    assert wire.pipeline(["MULTI"], ["LRANGE", "list", 0, -1], ["GET", "text"], ["EXEC"])[-1] == [
        NAMES, TEXT]


def test_a_value_that_changes_meanwhile_is_read_as_of_one_moment(loaded):
    reader, writer, draw = Wire(loaded), Wire(loaded), random.Random(3)
    size = 3 * MB

    def change():
        mark = draw.choice("abcdefgh")
        opening = draw.choice([[]] * 6 + [[["DEL", "changing"]]])
        writer.pipeline(["MULTI"], *opening, ["SETRANGE", "changing", 0, mark],
                        ["SETRANGE", "changing", size - 1, mark], ["EXEC"])
        time.sleep(draw.choice([0, 0.0003, 0.003]))

    change()
    with LightClient(change):
        for _ in range(25):
            value = reader.call("GET", "changing")
            assert (len(value), value[0]) == (size, value[-1])


@pytest.mark.parametrize("cores", [1, 2])
def test_keys_gives_each_lasting_key_once_while_the_index_grows_and_shrinks(start_node, cores):
    node = start_node(transport="listen", cores=cores)
    wire, writer = Wire(node), Wire(node)
    lasting = [b"{one}%05d" % i if i % 9 else b"{%05d}" % i for i in range(17_000)]
    passing = [b"passing:%d" % i for i in range(40_000)]
    writes = itertools.cycle(
        [command, *(word for name in passing[i:i + 4000] for word in [name] * width)]
        for command, width in [("MSET", 2), ("DEL", 1)] for i in range(0, len(passing), 4000))
    wire.call("MSET", *doubled(lasting))
    with LightClient(lambda: [writer.call(*words) for words in [next(writes), *[["PING"]] * 4]]):
        for _ in range(8):
            assert sorted(wire.call("KEYS", "{*")) == sorted(lasting)
        Wire(node).send(["KEYS", "*"])  # and vanishes
    few, none, *_, (inside,) = wire.pipeline(["KEYS", "{0000?}"], ["KEYS", "none"], ["MULTI"],
                                             ["KEYS", "{0000?}"], ["EXEC"])
    assert (sorted(few), none, sorted(inside)) == ([b"{00000}", b"{00009}"], [], sorted(few))


def test_readers_that_vanish_or_lose_their_key_leave_nothing_behind(start_node, tmp_path):
    (tmp_path / "password").write_text("pw")
    node = start_node("--password-file", tmp_path / "password", transport="listen", memory="128mb")
    apply(node, spec("birds"))
    wire = login(node, "birds")
    for ending in ["FLUSHALL"], ["DEL", "big"], ["LPUSH", "other", 1]:
        wire.call("SETRANGE", "big", 6 * MB, "x")
        readers = [login(node, "birds") for _ in range(4)]
        for reader in readers:
            reader.send(["GET", "big"])
        wire.call(*ending)
        readers.pop().close()
        # All at once: where buffers are crowded, a reply that is left unread is reset.
        with ThreadPoolExecutor() as threads:
            replies = list(threads.map(Wire.read, readers))
        assert all(reply in (None, bytes(6 * MB) + b"x") for reply in replies)
    operator = login(node, "default")
    wait_until(lambda: number(operator, "mem_clients_normal") < 100_000)


def test_a_reply_that_cannot_fit_is_refused_without_evicting(start_node):
    wire = Wire(start_node(transport="listen", memory="96mb"))
    size = number(wire, "arena_memory") * 6 // 10
    wire.call("SETRANGE", "big", size, "x")
    fill(wire, size // 8000)
    assert wire.call("GET", "big").startswith("OOM the reply is larger than the limit")
    assert len(wire.call("GETRANGE", "big", 0, MB)) == MB + 1
    assert number(wire, "evicted_keys") == 0
    assert len(wire.call("GETRANGE", "big", 1, size * 4 // 9)) == size * 4 // 9


def test_more_keys_than_a_reply_can_hold_are_refused_without_evicting(start_node):
    wire = Wire(start_node(transport="listen", memory="64mb"))
    count = number(wire, "arena_memory") * 6 // 10 // 500
    fill(wire, count, size=1, prefix="k" * 500)
    assert wire.call("KEYS", "*").startswith("OOM the reply is larger than the limit")
    assert wire.call("DBSIZE") == count


def test_long_ranges_pass_through_a_proxy_from_a_node_with_a_replica():
    with Boxes() as boxes:
        primary, replica = boxes.start_node(cores=2), boxes.start_node()
        proxy = boxes.start_proxy()
        boxes.maps.set(range(16384), primary, replicas=[replica], empty=True)
        boxes.maps.deliver(primary, replica, proxy)
        boxes.maps.wait_settled(primary, replica)
        wire, other = Wire(proxy), Wire(proxy)
        load(wire)
        with LightClient(lambda: other.call("INCR", "{list}count")):
            check_ranges(wire, random.Random(4))
            check_ranges(Wire(primary), random.Random(5))
        names = [b"key:%05d" % i for i in range(17_000)]
        wire.call("MSET", *doubled(names))
        assert sorted(wire.call("KEYS", "key:*")) == names


def test_a_long_reply_counts_against_a_rate_limit_by_its_size(start_node):
    node = start_node(transport="listen")
    apply(node, spec("birds", rate=1000))
    wire = login(node, "birds")
    wire.call("SETRANGE", "big", 4 * MB, "x")
    began = time.monotonic()
    wire.socket.sendall(encode("GET", "big") * 2 + encode("PING"))
    assert [len(wire.read()) for _ in range(3)] == [4 * MB + 1, 4 * MB + 1, 4]
    assert time.monotonic() - began > 0.1  # 256 requests' worth, and 100 were saved up
