"""Nodes with different numbers of cores follow maps that the test writes."""

import contextlib
import random
import select
import threading

import pytest

from boxes import Boxes, key_in
from cluster_maps import (ALL_SLOTS, COPYING, NOT_PRIMARY, SETTLED, WAITING, Member,
                          member_of, report_of)
from harness import wait_until
from relay import Relay
from wire import Error, Wire

LEASE_MS = 500


class Peer:
    """A node, which the others reach through a relay."""

    def __init__(self, node):
        self.node = node
        self.relay = Relay(node.host, node.port)
        self.member = Member(member_of(node).incarnation, *self.relay.address)
        self.client = node.client()

    def info(self, name):
        return self.client.info("replication")[f"repl_{name}"]

    def progress(self):
        return set(report_of(self.node).progress.values())


class Trio:
    def __init__(self, boxes):
        self.maps = boxes.maps
        self.peers = [Peer(boxes.start_node("--max-request", "4mb", cores=cores, memory="256mb"))
                      for cores in (2, 1, 3)]
        self.proxy = boxes.start_proxy()
        self.plan(self.peers[0])  # a test may plan only the slots that it uses

    def plan(self, primary, replicas=(), slots=ALL_SLOTS, empty=False, **others):
        self.maps.set(slots, primary.member, [peer.member for peer in replicas], empty=empty,
                      **{duty: peer.member for duty, peer in others.items()})

    def deliver(self, *peers):
        self.maps.deliver(*(peer.node for peer in peers))

    def settle(self, *plan, **options):
        self.plan(*plan, **options)
        self.deliver(*self.peers)
        self.maps.deliver(self.proxy)
        self.maps.wait_settled(*(peer.node for peer in self.peers))

    def hand_over(self, old, new, others=()):
        self.settle(new, [old, *others], yielding=old)


@pytest.fixture(scope="module")
def shared_trio():
    with Boxes() as boxes:
        trio = Trio(boxes)
        for peer in trio.peers:
            boxes.callback(peer.relay.close)
        yield trio


@pytest.fixture
def trio(shared_trio):
    yield shared_trio
    for peer in shared_trio.peers:
        peer.relay.is_holding, peer.relay.garble = False, None


def fill(client):
    """Returns what `contents` should give."""
    with client.pipeline(transaction=False) as pipe:
        for i in range(300):
            pipe.set(f"s{i}", i, ex=1000).rpush(f"l{i}", *range(i + 1)).hset(f"h{i}", "f", i)
        pipe.rpush("long", *range(30000)).set("large", b"x" * (3 << 20))
        pipe.mset({f"m{i}": i for i in range(200)}).delete("m1", "m2", "s3")
        pipe.execute_command("LFANOUT", "LEFT", 50, 7, *(f"l{i}" for i in range(300)))
        pipe.sadd("set", *range(100)).spop("set", 10)
        pipe.execute()
    client.pipeline().incr("{t}a").rpush("{t}b", "x").execute()
    return contents(client)


def contents(client):
    keys = sorted(client.keys())
    readers = {b"string": ("GET",), b"list": ("LRANGE", 0, -1), b"hash": ("HGETALL",),
               b"set": ("SMEMBERS",)}
    with client.pipeline(transaction=False) as pipe:
        for key in keys:
            pipe.type(key)
        for key, kind in zip(keys, pipe.execute()):
            pipe.execute_command(readers[kind][0], key, *readers[kind][1:])
            pipe.execute_command("PEXPIRETIME", key)
        return keys, pipe.execute()


def is_silent(wire, seconds=0.05):
    return not select.select([wire.socket], [], [], seconds)[0]


@contextlib.contextmanager
def appending(box, keys):
    """Appends rising numbers to each key all the while, and checks each reply."""
    counts, failures, done = [0], [], threading.Event()

    def append():
        wire = Wire(box)
        while not done.is_set():
            replies = wire.pipeline(*(("RPUSH", key, counts[0]) for key in keys))
            counts[0] += 1
            failures.extend(reply for reply in replies if reply != counts[0])

    def advance():
        start = counts[0]
        wait_until(lambda: counts[0] > start + 2 or not thread.is_alive(), 30)
        assert thread.is_alive()
        return counts[0]

    thread = threading.Thread(target=append)
    thread.start()
    try:
        advance()
        yield advance
        advance()
    finally:
        done.set()
        thread.join()
    assert failures == []


def assert_appended(box, keys):
    lists = Wire(box).pipeline(*(("LRANGE", key, 0, -1) for key in keys))
    assert lists == [[b"%d" % i for i in range(len(lists[0]))]] * len(keys) and lists[0]


def test_keys_survive_a_failover_a_repair_and_a_handover(trio):
    a, b, c = trio.peers
    trio.settle(a, [b], empty=True)
    expected = fill(a.client)
    assert b.client.dbsize() == 0 and b.info("replica_slots") == len(ALL_SLOTS)

    trio.settle(b, learner=c, witness=c)
    assert contents(b.client) == expected
    assert "not the primary" in Wire(a.node).call("GET", "s1")
    wait_until(lambda: a.client.info("memory")["used_memory"] < 1 << 20)
    trio.settle(b, [c])
    trio.hand_over(b, c)
    assert contents(c.client) == expected


def test_a_node_refuses_whole_what_it_cannot_run_whole(trio):
    a, b, c = trio.peers
    trio.plan(b, [c], slots=[2], empty=True)
    trio.settle(a, [b], slots=[0, 1], empty=True)
    first, second, other = map(key_in, range(3))
    wire = Wire(a.node)
    for request in [("MSET", first, 1, other, 1), ("MGET", first, other), ("DEL", first, other)]:
        assert wire.call(*request).startswith("ERR this node is not the primary of slot 2")
    assert wire.call("EXISTS", first) == 0
    assert wire.call("MSET", first, 1, second, 2) == "OK"
    for request in [("RENAME", first, second), ("MSETNX", first, 1, second, 1),
                    ("WATCH", first, second)]:
        assert wire.call(*request).startswith("CROSSSLOT")
    replies = wire.pipeline(["MULTI"], ["INCR", first], ["INCR", second], ["EXEC"])
    assert [reply.split()[0] for reply in replies] == ["OK", "QUEUED", "CROSSSLOT", "EXECABORT"]
    assert isinstance(wire.pipeline(["MULTI"], ["INCR", other], ["EXEC"])[2], Error)
    assert wire.call("MGET", first, second) == [b"1", b"2"]

    # A watch does not see what another node does with its key.
    assert wire.call("WATCH", f"{{{first}}}absent") == "OK"
    trio.settle(b, [a], yielding=a, slots=[0])
    trio.settle(a, [b], yielding=b, slots=[0])
    assert wire.pipeline(["MULTI"], ["INCR", first], ["EXEC"])[2] is None
    assert wire.pipeline(["WATCH", first], ["MULTI"], ["INCR", first], ["EXEC"])[3] == [2]


def test_replies_wait_for_the_replica_and_only_for_theirs(trio):
    a, b, c = trio.peers
    trio.plan(a, [c], slots=[1], empty=True)
    trio.settle(a, [b], slots=[0], empty=True)
    key, unaffected = key_in(0), key_in(1)
    writer, reader, other = (Wire(a.node) for _ in range(3))
    b.relay.hold()
    writer.send(["PING"], ["INCR", key], ["QUIT"])
    assert is_silent(writer) or writer.read() == "PONG" and is_silent(writer)
    reader.send(["GET", key])
    assert other.call("INCR", unaffected) == 1
    wait_until(lambda: report_of(a.node).progress[0] == WAITING)
    wait_until(lambda: report_of(a.node).silent_ms[b.member.incarnation] > LEASE_MS)
    wait_until(lambda: report_of(b.node).silent_ms[a.member.incarnation] > LEASE_MS)
    assert is_silent(reader, 0) and other.call("INCR", unaffected) == 2

    b.relay.reset()
    b.relay.is_holding = False
    assert writer.stream.read().endswith(b":1\r\n+OK\r\n")
    assert reader.read() in (b"1", None)


def test_a_deposed_primary_vouches_for_nothing(trio):
    a, b, _ = trio.peers
    trio.settle(a, [b], slots=[0], empty=True)
    key = key_in(0)
    stale = Wire(a.node)
    assert stale.call("SET", key, "old") == "OK"
    b.relay.hold()
    stale.send(["SET", key, "lost"])
    trio.plan(b, slots=[0])
    trio.deliver(b)
    assert b.client.set(key, "new")

    reader = Wire(a.node)
    reader.send(["GET", key])
    b.relay.is_holding = False
    assert is_silent(reader)
    trio.settle(b, learner=a, slots=[0])
    assert reader.read().startswith("ERR this node is not the primary")
    assert stale.stream.readline()[:1] in (b"", b"-")
    trio.settle(b, [a], slots=[0])
    trio.settle(a, [b], yielding=b, slots=[0])
    assert a.client.get(key) == b"new"


@pytest.mark.parametrize("size", [5000, 100_000], ids=["by tail", "by copy"])
@pytest.mark.parametrize("is_heir_ahead", [False, True])
def test_survivors_that_differ_are_brought_level(trio, is_heir_ahead, size):
    a, behind, ahead = trio.peers
    heir, other = (ahead, behind) if is_heir_ahead else (behind, ahead)
    slots = [0, 1, 9000, 16000]
    keys = list(map(key_in, slots))
    trio.settle(a, [behind, ahead], slots=slots, empty=True)
    wire = Wire(a.node)
    assert wire.pipeline(*(("RPUSH", key, "first") for key in keys)) == [1] * len(keys)
    copied, applied = heir.info("copied_slots"), ahead.info("applied_records")
    behind.relay.hold()
    wire.send(*(("RPUSH", key, bytes(size)) for key in keys * (200_000 // size)))
    wait_until(lambda: ahead.info("applied_records") > applied or WAITING in a.progress())
    wait_until(lambda: report_of(a.node).progress[0] == WAITING)
    has_diverged = ahead.info("applied_records") > applied

    trio.plan(heir, [other], slots=slots)
    trio.deliver(a)
    behind.relay.reset()
    behind.relay.is_holding = False
    trio.settle(heir, [other], slots=slots)
    # A copy would leave the heir as the only one with the keys, until it ends.
    assert (heir.info("copied_slots") > copied) == (has_diverged and size > 1 << 16)
    lists = [heir.client.lrange(key, 0, -1) for key in keys]
    assert all(elements[0] == b"first" for elements in lists)
    trio.settle(other, slots=slots)
    assert [other.client.lrange(key, 0, -1) for key in keys] == lists


def test_a_replica_that_is_being_copied_does_not_lead_over_a_whole_one(trio):
    a, whole, partial = trio.peers
    key = key_in(0)
    trio.settle(a, [whole], slots=[0], empty=True)
    assert a.client.set(key, bytes(1 << 20))
    passed = []

    def stop_halfway(data, offset):
        passed.append(len(data))
        partial.relay.is_holding = sum(passed) > 100_000
        return data

    partial.relay.garble = stop_halfway
    applied = partial.info("applied_records")
    trio.plan(a, [whole, partial], slots=[0])
    trio.deliver(a, whole, partial)
    wait_until(lambda: partial.relay.is_holding and partial.info("applied_records") > applied + 2)
    trio.plan(partial, [whole], slots=[0])
    trio.deliver(*trio.peers)
    partial.relay.garble, partial.relay.is_holding = None, False
    wait_until(lambda: report_of(partial.node).progress[0] != WAITING)
    assert report_of(partial.node).progress[0] == NOT_PRIMARY
    trio.settle(whole, slots=[0])
    assert whole.client.strlen(key) == 1 << 20


def test_a_cut_off_primary_stops_before_its_witness_starts(trio):
    a, b, _ = trio.peers
    trio.settle(a, witness=b, slots=[0], empty=True)
    key = key_in(0)
    assert a.client.set(key, "old")
    b.relay.hold()
    trio.plan(b, slots=[0], empty=True)
    trio.deliver(b)
    assert b.client.get(key) is None
    reader = Wire(a.node)
    reader.send(["GET", key])
    assert is_silent(reader)
    b.relay.is_holding = False
    trio.settle(a, slots=[0], empty=True)
    assert a.client.get(key) is None


def test_moves_and_broken_connections_give_clients_no_error(trio):
    a, b, c = trio.peers
    trio.settle(a, [b], empty=True)
    keys = [f"list{i}" for i in range(100)]
    with appending(trio.proxy, keys) as advance:
        for _ in range(5):
            b.relay.reset()
            advance()
        for old, kept, new in (a, b, c), (c, b, a):
            trio.settle(old, [kept], learner=new)
            trio.settle(old, [kept, new])
            # Maps reach the nodes in the worst order, and some never do.
            trio.plan(new, [old, kept], yielding=old)
            trio.deliver(old, kept)
            advance()
            trio.deliver(new)
            trio.maps.deliver(trio.proxy)
            trio.maps.wait_settled(new.node)
            trio.plan(new, [kept])
            trio.deliver(old)
            advance()
            trio.settle(new, [kept])
    trio.hand_over(a, b)
    assert_appended(trio.proxy, keys)


def test_a_copy_keeps_to_its_rate_which_is_live(trio):
    a, b, _ = trio.peers
    trio.settle(a, empty=True)
    expected = fill(a.client)
    copied = a.info("copied_bytes")
    a.client.config_set("copy-rate", "1kb")
    trio.plan(a, learner=b)
    trio.deliver(a, b)
    wait_until(lambda: a.info("copied_bytes") > copied)
    with appending(a.node, ["tail"]):
        assert COPYING in a.progress() and a.info("copied_bytes") - copied < 1 << 20
        a.client.config_set("copy-rate", "64mb")
        wait_until(lambda: a.progress() == {SETTLED})
    trio.settle(a, [b])
    trio.hand_over(a, b)
    assert_appended(b.node, ["tail"])
    b.client.delete("tail")
    assert contents(b.client) == expected


def test_writes_wait_for_a_full_log_and_the_largest_request_replicates(trio):
    a, b, _ = trio.peers
    trio.settle(a, [b], slots=[0], empty=True)
    key = key_in(0)
    limit = int(a.client.config_get("max-request")["max-request"])
    delayed = a.info("delayed_requests")
    writers = [Wire(a.node) for _ in range(40)]
    b.relay.hold()
    for wire in writers:
        wire.send(["APPEND", key, b"x" * 60000])
    wait_until(lambda: a.info("delayed_requests") > delayed)
    assert a.info("log_bytes") < (1 << 20) + 70000
    b.relay.is_holding = False
    assert sorted(wire.read() for wire in writers) == list(range(60000, 2400001, 60000))

    value = random.Random(1).randbytes(limit - 200)
    assert a.client.set(key, value)
    trio.settle(b, [a], yielding=a, slots=[0])
    assert b.client.get(key) == value


def test_a_replica_keeps_the_key_of_any_write_of_very_many_arguments(trio):
    a, b, _ = trio.peers
    trio.settle(a, [b], slots=[0], empty=True)
    key = key_in(0)
    wire = Wire(a.node)
    wire.pipeline(*(["SADD", key, *range(at, at + 70_000)] for at in (0, 70_000, 140_000)))
    assert len(wire.call("SPOP", key, 200_000)) == 200_000
    *_, error = wire.pipeline(["MULTI"], ["SET", f"{{{key}}}large", bytes(3 << 20)],
                              ["SADD", key, *["x"] * 100_000], ["EXEC"])
    assert "larger than a replica's max-request" in error
    trio.settle(b, [a], yielding=a, slots=[0])
    assert b.client.scard(key) == 10_000 and b.info("rejected_records") == 0


def test_a_garbled_stream_is_sent_again(trio):
    a, b, _ = trio.peers
    trio.settle(a, [b], empty=True)
    keys = [f"list{i}" for i in range(20)]
    dice = random.Random(2)
    garbled = []

    def garble(data, offset):
        if offset < 20_000 or dice.random() < 0.7:  # spare the handshake
            return data
        at = dice.randrange(len(data))
        garbled.append(at)
        return data[:at] + bytes([data[at] ^ 1 << dice.randrange(8)]) + data[at + 1:]

    b.relay.garble = garble
    with appending(a.node, keys):
        wait_until(lambda: len(garbled) >= 10, 60)
        b.relay.garble = None
    trio.hand_over(a, b)
    assert_appended(b.node, keys)


def test_a_max_request_beyond_the_store_is_taken_with_a_warning():
    with Boxes() as boxes:
        node = boxes.start_node("--max-request", "32mb", cores=2, memory="256mb")
        assert "may get OOM" in node.kill()


def test_a_full_node_of_small_stores_replicates_its_largest_request():
    with Boxes() as boxes:
        primary = boxes.start_node(cores=3, memory="256mb")
        first, second, third = (boxes.start_node() for _ in range(3))
        boxes.maps.set(ALL_SLOTS, primary, [first, second], learner=third)
        boxes.maps.deliver(*boxes.nodes)
        boxes.maps.wait_settled(primary)
        client = primary.client()
        value = bytes(int(client.config_get("max-request")["max-request"]) - 200)
        for number in range(4):
            assert client.set(f"{{one}}{number}", value) and client.set(f"{{one}}{number}", value)
            assert client.pipeline().set(f"{{one}}{number}", value).execute() == [True]
