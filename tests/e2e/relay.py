"""Stands between nodes and one node's port, to hold up, break or garble their streams."""

import contextlib
import select
import socket
import threading

from cluster_maps import Member, member_of


class Relay:
    """Put `member` in a map, in place of the node. Bytes that go to the node pass through
    `garble`, with the number of those before them. Nothing passes while `is_holding`."""

    def __init__(self, node):
        self.is_holding = False
        self.garble = None
        self._target = (node.host, node.port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._peers = {}
        self._passed = {}
        self._lock = threading.Lock()
        self._is_open = True
        self.member = Member(member_of(node).incarnation, *self._listener.getsockname())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        while self._is_open:
            with self._lock:
                watched = [self._listener, *([] if self.is_holding else self._peers)]
            try:
                ready = select.select(watched, [], [], 0.01)[0]
            except (OSError, ValueError):  # `reset` has closed some
                continue
            with self._lock:
                for source in ready:
                    if source is self._listener:
                        self._accept()
                    elif source in self._peers and not self.is_holding:
                        self._pass_on(source)

    def _accept(self):
        caller = self._listener.accept()[0]
        callee = socket.create_connection(self._target)
        for end in caller, callee:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers.update({caller: callee, callee: caller})
        self._passed[caller] = 0

    def _pass_on(self, source):
        with contextlib.suppress(OSError):
            data = source.recv(1 << 16)
            if data:
                if source in self._passed:
                    offset = self._passed[source]
                    self._passed[source] += len(data)
                    data = self.garble(data, offset) if self.garble else data
                self._peers[source].sendall(data)
                return
        for end in source, self._peers[source]:
            del self._peers[end]
            self._passed.pop(end, None)
            end.close()

    def hold(self):
        with self._lock:
            self.is_holding = True

    def reset(self):
        """Breaks every connection, and loses what was on its way."""
        with self._lock:
            while self._peers:
                self._peers.popitem()[0].close()
            self._passed.clear()

    def close(self):
        self._is_open = False
        self._thread.join()
        self.reset()
        self._listener.close()
