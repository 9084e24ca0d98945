"""Inline commands and malformed requests get Redis's replies, wherever the packets end."""

import contextlib
import random
import socket
import time

import pytest

from differential.runner import Redis
from harness import Node
from wire import encode

PING = b"PING\r\n"
REQUESTS = [
    encode("set", "k", "a\r\nb") + encode("get", "k") + encode("echo", ""),
    b"ping\nPING hello\r\n\r\n\n   \r\n\techo   spaced\t\r\n",
    rb'''echo "a\x41\n\"\q\x4"''' + b"\r\n" + rb"""echo 'it\'s \n'""" + b'\r\necho a"b c"\r\n',
    b'echo ""\r\necho "open\r\n',
    b"echo 'a'b\r\n",
    b"*0\r\n*-1\r\n*-5\r\n",
    b"*x\r\n",
    b"*\r\n",
    b"*+1\r\n$4\r\nPING\r\n",
    b"*01\r\n$4\r\nPING\r\n",
    b"*2147483648\r\n",
    b"*99999999999999999999999999\r\n",
    b"*1\r\n+PING\r\n",
    b"*1\r\n\r\n",
    b"*1\r\n$-1\r\n",
    b"*1\r\n$\r\n",
    b"*1\r\n$04\r\nPING\r\n",
    b"*1\r\n$536870913\r\n",
    b"*1\r\n$4\r\nPINGxx",
    b"*1\rx$4\rxPING\r\n",
    b"*1\n$4\nPING\n",
    b"*1\r\n$0\r\n\r\n",
    b"$4\r\nPING\r\n",
    encode("no\r\nsuch", "a\0b", "c"),
    b"QUIT\r\n",
    b"MULTI\r\nQUIT now\r\n",
    b"MULTI\r\nPING\r\n*x\r\n",
]
LONG_REQUESTS = [
    b"echo " + b"x" * 60_000 + b"\r\n",
    b"x" * 70_000,
    b"*" + b"1" * 70_000,
    b"*1\r\n$" + b"1" * 70_000,
    encode("n" * 300, *["a" * 50] * 5),
]
BEFORE_AUTH = [encode("auth", *"123456789"), b"*11\r\n", b"*2\r\n$4\r\nauth\r\n$16385\r\n",
               b"AUTH secret\r\n" + encode("exists", *range(20))]


def converse(server, conversations):
    """Sends each list of pieces on a connection of its own, and returns all that came back."""
    connections = [server.connect() for _ in conversations]
    for turn in range(max(map(len, conversations))):
        time.sleep(0.002 if turn else 0)  # so that the pieces arrive apart
        for connection, pieces in zip(connections, conversations):
            with contextlib.suppress(ConnectionError):
                connection.sendall(b"".join(pieces[turn:turn + 1]))
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
    return [read_to_end(connection) for connection in connections]


def read_to_end(connection):
    received = b""
    with connection, contextlib.suppress(ConnectionResetError):
        while piece := connection.recv(65536):
            received += piece
    return received


@pytest.fixture(scope="module")
def reference():
    with Redis() as redis:
        yield redis


@pytest.fixture(scope="module", params=["dpdk", "listen"])
def target(request):
    with Node(transport=request.param, cores=2) as node:
        yield node


def test_requests_split_at_any_byte(target, reference):
    for request in REQUESTS:
        whole = PING + request + PING
        ways = [[whole[:cut], whole[cut:]] for cut in range(len(PING), len(whole) + 1)]
        ways.append([whole[:len(PING)], *(bytes([byte]) for byte in request), PING])
        assert set(converse(target, ways)) == set(converse(reference, [[whole]])), request


def test_long_lines(target, reference):
    for request in LONG_REQUESTS:
        ways = [[request[:cut], request[cut:]] for cut in (0, 1, 5, 300, len(request) - 1)]
        assert set(converse(target, ways)) == set(converse(reference, [[request]])), request[:20]


def test_damaged_requests(target, reference):
    draw = random.Random(1)
    sound = encode("echo", "words") + b"""echo "a b"\r\necho 'c'\n""" + encode("ping")
    for _ in range(10):
        requests = [bytearray(sound) for _ in range(60)]
        for request in requests:
            for _ in range(draw.randint(1, 3)):
                at = draw.randrange(len(request))
                request[at:at + draw.randrange(3)] = draw.choices(b"*$\r\n\"'\\ -019x\t", k=1)
        cuts = [draw.randrange(len(request)) for request in requests]
        ours = converse(target, [[each[:cut], each[cut:]] for each, cut in zip(requests, cuts)])
        theirs = converse(reference, [[request] for request in requests])
        assert list(zip(requests, ours)) == list(zip(requests, theirs))


def test_limits_before_auth(start_node, tmp_path):
    (tmp_path / "password").write_text("secret\n")
    node = start_node("--password-file", tmp_path / "password", transport="listen")
    conversations = [[request + PING] for request in BEFORE_AUTH]
    with Redis("--requirepass", "secret") as guarded:
        assert converse(node, conversations) == converse(guarded, conversations)
