"""RESP over UDP, from a kernel socket."""

import io
import socket

import pytest

from wire import Wire, encode, read_reply

ID = b"\x00id\r\n\xff*1"


@pytest.fixture
def udp():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(5)
        yield client


def ask(udp, node, payload):
    udp.sendto(ID + payload, (node.host, node.port))
    answer = udp.recv(65536)
    assert answer[:8] == ID
    stream, replies = io.BytesIO(answer[8:]), []
    while stream.tell() < len(answer) - 8:
        replies.append(read_reply(stream))
    return replies


@pytest.mark.parametrize("cores", [1, 2], ids=["dpdk1", "dpdk2"])
def test_a_datagram_is_a_short_connection(start_node, udp, cores):
    node = start_node("--udp-allow", "127.77.0.1/32", cores=cores)
    counts = b"".join(encode("INCR", f"n{i % 5}") for i in range(10))
    assert ask(udp, node, counts) == [1] * 5 + [2] * 5
    assert ask(udp, node, counts) == [3] * 5 + [4] * 5
    assert ask(udp, node, b"MULTI\nINCR n0\nINCR n1\nEXEC\n")[-1] == [5, 5]
    assert ask(udp, node, b"WATCH n0\nMULTI\nINCR n0\n")[-1] == "QUEUED"
    assert ask(udp, node, b"GET n0\r\n") == [b"5"]

    for payload, error in [(b"INCR n0\r\n*2\r\n$3\r\nGET", "ends inside a command"),
                           (b"INCR n0\r\n*x\r\n", "invalid multibulk length"),
                           (b"INCR n0\n" * 65, "64 commands at most")]:
        assert error in ask(udp, node, payload)[0]
    wire = Wire(node)
    for size in (10_000, 1_000_000):
        wire.call("SET", "big", "x" * size)
        assert ask(udp, node, b"GET big\n") == ["ERR reply does not fit one datagram"]
    assert ask(udp, node, b"MULTI\nGET big\nEXEC\n")[-1][0].startswith("OOM")
    assert wire.call("GET", "n0") == b"5"


def test_each_datagram_needs_the_password(start_node, udp, tmp_path):
    (tmp_path / "password").write_text("secret\n")
    node = start_node("--udp-allow", "127.0.0.0/8", "--password-file", tmp_path / "password")
    assert ask(udp, node, b"AUTH secret\nSET a 1\n") == ["OK", "OK"]
    assert ask(udp, node, b"GET a\n")[0].startswith("NOAUTH")


@pytest.mark.parametrize("flags, payload", [
    ([], b"INCR n\r\n"),
    (["--udp-allow", "127.77.1.0/24"], b"INCR n\r\n"),
    (["--udp-allow", "127.77.0.0/24"], b"-ERR unknown command\r\n"),
], ids=["off", "unlisted", "reply"])
def test_other_datagrams_get_no_answer(start_node, udp, flags, payload):
    node = start_node(*flags)
    udp.sendto(ID + payload, (node.host, node.port))
    assert Wire(node).call("GET", "n") is None
    udp.settimeout(0.2)
    with pytest.raises(TimeoutError):
        udp.recv(100)
