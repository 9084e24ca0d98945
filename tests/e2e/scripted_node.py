"""A node whose every reply the test writes, for what a real one does only by bad luck."""

import contextlib
import hashlib
import hmac
import os
import queue
import socket
import struct
import threading

from cluster_maps import Member
from harness import PATIENCE
from wire import read_reply

OK = b"+OK\r\n"
NOT_HERE = b"-NOTHERE 1\r\n"
BEHIND = b"-BEHIND\r\n"


def sign(secret, *parts):
    key = hashlib.blake2b(secret, digest_size=32, key=b"shrike links".ljust(16, b"\0")).digest()
    return hmac.digest(key, b"".join(parts), "sha512")[:32]


def bulk(value):
    return b"$%d\r\n%s\r\n" % (len(value), value)


class Link:
    """A connection from a proxy, after its handshake."""

    def __init__(self, connection):
        self.socket = connection
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = connection.makefile("rb")

    def read(self):
        """The next request, as text with spaces between the arguments."""
        if self.stream.peek(1)[:1] != b"*":
            return self.stream.readline().decode().strip()
        return b" ".join(read_reply(self.stream)).decode("latin-1")

    def expect(self, *requests):
        assert [self.read() for _ in requests] == list(requests)
        return self

    def answer(self, *replies):
        self.socket.sendall(b"".join(replies))
        return self

    def resume(self):
        return self.expect("PEER RESUME").answer(OK)

    def close(self):
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.stream.close()
        self.socket.close()


class ScriptedNode:
    def __init__(self, incarnation, secret, host="127.0.0.1"):
        self.secret = secret
        self.claimed_incarnation = incarnation
        self._listener = socket.create_server((host, 0))
        self.member = Member(incarnation, *self._listener.getsockname())
        self._links = []
        self._joined = queue.Queue()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                link = Link(self._listener.accept()[0])
            except OSError:
                return
            self._links.append(link)
            try:
                self._joined.put(self._greet(link))
            except (AssertionError, OSError, ValueError):
                link.close()

    def _greet(self, link):
        theirs = read_reply(link.stream)[2][:16]
        ours = os.urandom(16)
        challenge = ours + struct.pack("<Q", self.claimed_incarnation)
        link.answer(bulk(challenge + sign(self.secret, b"C", theirs, challenge)))
        _, _, purpose, proof = read_reply(link.stream)
        assert proof == sign(self.secret, b"J", ours, purpose)
        return link.answer(OK)

    def link(self):
        """The next connection that a proxy opens."""
        return self._joined.get(timeout=PATIENCE)

    def close(self):
        if self._listener.fileno() >= 0:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._listener.close()
        while self._links:
            self._links.pop().close()
