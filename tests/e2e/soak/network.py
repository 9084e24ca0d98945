"""TCP against the Linux kernel, in cases that take minutes or move gigabytes."""

import random
import time

import pytest

import links
from harness import Node, wait_until
from links import AF_XDP, ON_CABLE, bulk, connect, firewall, read_to_end
from wire import Wire, encode

VALUE = random.Random(4).randbytes(8 << 20)


@pytest.fixture
def routed():
    with links.cable(), links.distant_host() as host:
        # With less memory, unread replies would crowd the buffers, and be reset to make way.
        with Node("--device", AF_XDP, *ON_CABLE, cores=2, memory="1gb") as node:
            yield host, node


@pytest.mark.parametrize("percent, size", [(1, 8 << 20), (5, 4 << 20), (20, 200_000)])
def test_random_loss(routed, percent, size):
    host, node = routed
    with host.inside():
        wire = Wire(node)
    wire.socket.settimeout(300)
    with firewall("forward", f"numgen random mod 100 < {percent} drop"):
        start = time.monotonic()
        assert wire.call("SET", "key", VALUE[:size]) == "OK"
        middle = time.monotonic()
        assert wire.call("GET", "key") == VALUE[:size]
    print(f"\n{percent}% loss, {size} bytes: in {middle - start:.2f} s, "
          f"out {time.monotonic() - middle:.2f} s")


def test_sequence_numbers_wrap_both_ways(start_node):
    client = start_node().client(single_connection_client=True)
    for turn in range((1 << 32) // len(VALUE) + 8):
        value = VALUE[turn:] + VALUE[:turn]
        assert client.set("key", value)
        assert client.get("key") == value
    assert client.info()["total_connections_received"] == 1


def test_silent_clients(routed):
    """One reads nothing for over a minute, one only idles, and two vanish."""
    host, node = routed
    client = node.client()
    client.set("key", VALUE)
    idle, shut = Wire(node), connect(node, receive_buffer=4096)
    with host.inside():
        vanished = [connect(node, receive_buffer=4096) for _ in range(2)]
    for connection in shut, vanished[0]:
        connection.sendall(encode("GET", "key") + encode("QUIT"))
    wait_until(lambda: client.info()["connected_clients"] == 5)

    with shut, vanished[0], vanished[1], firewall("forward", "drop"):
        start = time.monotonic()
        time.sleep(70)
        assert read_to_end(shut) == bulk(VALUE) + b"+OK\r\n"
        shut.close()  # or it would time out too
        print(f"\nwindow shut for 70 s: whole after {time.monotonic() - start:.1f} s")
        wait_until(lambda: client.info("all")["tcp_timed_out"] == 2, 130)
        print(f"vanished clients: gone after {time.monotonic() - start:.0f} s")
    assert idle.call("PING") == "PONG"
    assert client.info()["connected_clients"] == 2
    wait_until(lambda: client.info()["mem_clients_normal"] < 100_000)
