"""Clients with one bad habit each. They go on until they are killed, or for a minute at most.

Usage: careless_client.py HOST PORT HABIT
"""

import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Callable

Connect = Callable[[], socket.socket]
CROWD = 50
END_OF_REPLY = b"+PONG\r\n"


def encode(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


def read_all(connection: socket.socket) -> None:
    room = bytearray(1 << 18)
    while connection.recv_into(room) > 0:
        pass


def never_read(connect: Connect) -> None:
    crowd = [connect() for _ in range(CROWD)]
    for connection in crowd:
        connection.setblocking(False)
    while True:
        for connection in crowd:
            with suppress(BlockingIOError, ConnectionError):
                connection.send(encode(b"LRANGE", b"huge", b"0", b"799") * 10)
        time.sleep(0.01)


def trickle(connect: Connect) -> None:
    crowd = [connect() for _ in range(10 * CROWD)]
    for byte in encode(b"SET", b"slow", bytes(100)):
        for connection in crowd:
            connection.send(bytes([byte]))
            time.sleep(1 / len(crowd))


def announce(connect: Connect) -> None:
    """Sends the argument too, which the node has to drop."""
    connection = connect()
    while True:
        connection.sendall(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\n")
        for _ in range(5000):
            connection.sendall(bytes(100_000))
        connection.sendall(b"\r\n")


def pipeline(connect: Connect) -> None:
    connection = connect()
    threading.Thread(target=read_all, args=[connection], daemon=True).start()
    requests = encode(b"LINDEX", b"huge", b"0") * 2000
    while True:
        connection.sendall(requests)


def read_range(connect: Connect) -> None:
    connection = connect()
    room = bytearray(1 << 18)
    while True:
        connection.sendall(encode(b"LRANGE", b"huge", b"0", b"-1") + encode(b"PING"))
        tail = b""
        while tail != END_OF_REPLY:
            count = connection.recv_into(room)
            tail = (tail + room[max(count - len(END_OF_REPLY), 0):count])[-len(END_OF_REPLY):]


def leave_multi(connect: Connect) -> None:
    crowd = [connect() for _ in range(CROWD)]
    for connection in crowd:
        connection.sendall(encode(b"WATCH", b"huge") + encode(b"MULTI"))
    while True:
        for connection in crowd:
            with suppress(ConnectionError):
                connection.sendall(encode(b"SET", b"queued", bytes(1000)))
        time.sleep(0.01)


HABITS = {
    "unread": ("50 clients that never read", never_read),
    "trickle": ("500 clients that send a byte a second", trickle),
    "argument": ("a client that sends 500 MB arguments", announce),
    "pipeline": ("a pipeline without end", pipeline),
    "range": ("a client that reads a million IDs, again and again", read_range),
    "multi": ("50 clients that queue commands and never send EXEC", leave_multi),
}

if __name__ == "__main__":
    signal.alarm(60)
    HABITS[sys.argv[3]][1](lambda: socket.create_connection((sys.argv[1], int(sys.argv[2]))))
