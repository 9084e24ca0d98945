"""Clients with bad habits, all at once, beside one that works."""

import contextlib

import pytest

from harness import wait_until
from tenants import number
from test_resources import MB, peak_resident
from wire import Wire, encode


@pytest.mark.unsanitized
@pytest.mark.parametrize("transport", ["dpdk", "listen"])
def test_they_take_bounded_memory_and_others_are_served(start_node, transport):
    node = start_node(transport=transport, memory="128mb")
    wire = Wire(node)
    for first in range(0, 200_000, 20_000):
        wire.call("RPUSH", "huge", *range(first, first + 20_000))
    habits = [(b"", encode("LRANGE", "huge", 0, -1)),
              (b"", encode("LRANGE", "huge", 0, 99) * 2000),
              (b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\n", bytes(60_000)),
              (encode("MULTI"), encode("SET", "queued", bytes(60_000)))]
    crowd = [(node.connect(), *habit) for habit in habits * 10]
    slow, slow_request = Wire(node), encode("SET", "slow", "v" * 30)
    for connection, opening, _ in crowd:
        connection.sendall(opening)
        connection.setblocking(False)
    for count, byte in enumerate(slow_request, 1):
        slow.socket.sendall(bytes([byte]))
        for connection, _, request in crowd:
            with contextlib.suppress(BlockingIOError, ConnectionError):
                connection.send(request)
        assert wire.call("INCR", "count") == count
        assert number(wire, "mem_clients_normal") < 0.65 * number(wire, "arena_memory")
    assert slow.read() == "OK"
    assert wire.pipeline(["LLEN", "huge"], ["EXISTS", "k", "queued"]) == [200_000, 0]
    assert peak_resident(node) <= 128 * MB
    for connection, *_ in crowd:
        connection.close()
    wait_until(lambda: number(wire, "mem_clients_normal") < MB)


def test_too_many_arguments_are_refused_at_once(start_node):
    wire = Wire(start_node(transport="listen"))
    wire.socket.sendall(b"*2000000\r\n")
    assert wire.read().startswith("ERR request is larger than max-request")
