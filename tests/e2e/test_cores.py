"""A node acts as one Redis, however many cores it has."""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from wire import Wire

KEYS = [f"key{i}" for i in range(8)]


@pytest.fixture(params=[("dpdk", 2), ("listen", 4)], ids=["dpdk2", "listen4"])
def node(request, start_node):
    return start_node(transport=request.param[0], cores=request.param[1])


def race(node, *clients, seconds=0.5):
    """Calls each function again and again, on its own connection, with a rising number."""
    deadline = time.monotonic() + seconds

    def repeat(client):
        wire, number = Wire(node), 0
        while time.monotonic() < deadline or number < 10:
            number += 1
            client(wire, number)

    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(repeat, clients))


def test_nobody_sees_half_of_an_mset_or_a_transaction(node):
    def set_all(wire, number):
        wire.pipeline(*[["MSET", *(word for key in KEYS for word in (key, number))]] * 20)

    def add_to_all(wire, _):
        wire.pipeline(*[["MULTI"], *(["INCR", key] for key in KEYS), ["EXEC"]] * 5)

    def read_all(wire, _):
        for values in wire.pipeline(*[["MGET", *KEYS]] * 20):
            assert len(set(values)) == 1

    def read_in_transaction(wire, _):
        assert len(set(wire.pipeline(["MULTI"], *(["GET", k] for k in KEYS), ["EXEC"])[-1])) == 1

    race(node, set_all, add_to_all, add_to_all, read_all, read_all, read_in_transaction)


def test_a_renamed_key_or_a_moved_element_is_always_in_one_place(node):
    lists = [f"list{i}" for i in range(8)]
    Wire(node).pipeline(["RPUSH", KEYS[0], *range(500)], *(["RPUSH", k, 1, 2, 3] for k in lists))

    def rename(wire, _):
        renames = (["RENAME", KEYS[i - 8], KEYS[i - 7]] for i in range(8))
        assert set(wire.pipeline(*renames)) == {"OK"}

    def move(wire, _):
        wire.pipeline(*(["LMOVE", lists[i], lists[i - 3], "LEFT", "RIGHT"] for i in range(8)))

    def count(wire, _):
        assert set(wire.pipeline(*[["EXISTS", *KEYS]] * 10)) == {1}
        assert sum(wire.pipeline(["MULTI"], *(["LLEN", k] for k in lists), ["EXEC"])[-1]) == 24

    race(node, rename, move, move, count, count)
    assert Wire(node).call("LRANGE", KEYS[0], 0, -1) == [b"%d" % i for i in range(500)]


def test_a_pipeline_takes_effect_in_its_order(node):
    Wire(node).call("SET", "big", "x" * 100_000)

    def write_in_order(wire, number):
        commands = [["INCR", key] for key in KEYS] * 10
        commands.insert(number % len(commands), ["GET", "big"])
        wire.pipeline(*commands)

    def read_backwards(wire, _):
        replies = wire.pipeline(*[["GET", key] for key in reversed(KEYS)] * 10)
        for first in range(0, len(replies), len(KEYS)):
            counts = [int(reply or 0) for reply in replies[first:first + len(KEYS)]]
            assert counts == sorted(counts)

    def read_at_once(wire, _):
        for values in wire.pipeline(*[["MGET", *KEYS]] * 10):
            counts = [int(value or 0) for value in reversed(values)]
            assert counts == sorted(counts)

    race(node, write_in_order, write_in_order, read_backwards, read_backwards, read_at_once)
    assert node.client().info("all")["handed_over_commands"] > 0


def test_watch_loses_no_update(node):
    done = []

    def add_one(wire, _):
        value = int(wire.pipeline(["WATCH", *KEYS], ["GET", KEYS[0]])[1] or 0)
        if wire.pipeline(["MULTI"], *(["SET", key, value + 1] for key in KEYS), ["EXEC"])[-1]:
            done.append(value)

    race(node, *[add_one] * 4)
    assert sorted(done) == list(range(len(done))) and done


def test_a_large_value_changes_cores_whole_whatever_happens_meanwhile(node):
    value = bytes(range(256)) * 16_000
    control = Wire(node)
    control.call("SET", KEYS[0], value)
    used = node.client().info()["used_memory"]

    def rename(wire, _):
        replies = wire.pipeline(*(["RENAME", KEYS[i - 8], KEYS[i - 7]] for i in range(8)))
        assert set(replies) == {"OK"}

    def touch(wire, number):
        assert wire.call("EXISTS", *KEYS) == 1
        if number % 50 == 1:
            wire.pipeline(["MULTI"], *(["EXPIRE", key, 1000] for key in KEYS), ["EXEC"])

    def leave(_, number):
        quitter = Wire(node)
        quitter.send(["COPY", KEYS[number % 8], "copy", "REPLACE"])
        quitter.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        quitter.close()
        time.sleep(0.01)

    race(node, rename, touch, leave)
    assert control.call("GET", KEYS[0]) == value and control.call("TTL", KEYS[0]) > 0
    assert control.call("GET", "copy") in (value, None)
    client = node.client()
    wait_until(lambda: client.delete("copy") == 0 and client.info()["used_memory"] < used + 1000)

    def copy(wire, number):
        wire.call("SET", KEYS[0], value)
        wire.call("COPY", KEYS[0], KEYS[1 + number % 7], "REPLACE")
        assert wire.call("GETDEL", KEYS[1 + number % 7]) in (value, None)

    race(node, copy, lambda wire, _: (wire.call("FLUSHALL"), time.sleep(0.003)))


def test_long_replies_in_a_pipeline_are_not_written_again_and_again(node):
    wire, ids = Wire(node), [b"%d" % (i << 50) for i in range(1, 801)]
    wire.pipeline(*(["RPUSH", key, *ids] for key in KEYS))
    reads = [["LRANGE", key, 0, -1] for key in KEYS] * 30
    assert wire.pipeline(*reads) == [ids] * len(reads)
    assert node.client().info()["keyspace_hits"] < 3 * len(reads)
