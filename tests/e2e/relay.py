"""Stands between callers and one port, to hold up, break or garble their streams."""

import contextlib
import select
import socket
import threading


class Relay:
    """Callers connect to `address`. Their bytes pass through `garble`, with the number of those
    before them. Nothing passes while `is_holding`. A connection joins `marked` once it has sent
    `mark`, and hears nothing more once it is in `muted`."""

    def __init__(self, host, port, mark=None):
        self.is_holding = False
        self.garble = None
        self.marked, self.muted = set(), set()
        self._mark = mark
        self._target = (host, port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._peers = {}
        self._passed = {}
        self._lock = threading.Lock()
        self._is_open = True
        self.address = self._listener.getsockname()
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
        try:
            callee = socket.create_connection(self._target)
        except OSError:
            caller.close()
            return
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
                    if self._mark and self._mark in data:
                        self.marked.add(source)
                if self._peers[source] not in self.muted:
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
