"""Clients that append unique IDs through the proxies, and the rules that their history must keep.

Each list has one writer, which appends 1, 2, 3... and never repeats an ID, whatever happened to it.
"""

import itertools
import socket
import threading
import time
from dataclasses import dataclass, field

from wire import Error, encode, read_reply

PATIENCE = 60
PIPELINE = 4
PAUSE = 0.01


class Link:
    """A connection to whichever proxy answers."""

    def __init__(self, endpoints, first):
        self._endpoints = itertools.islice(itertools.cycle(endpoints), first, None)
        self._socket = self._stream = None

    def close(self):
        if self._socket is not None:
            self._stream.close()
            self._socket.close()
        self._socket = None

    def pipeline(self, commands):
        """A reply that never came is an Error too."""
        replies = []
        try:
            if self._socket is None:
                self._socket = socket.create_connection(next(self._endpoints), 1)
                self._socket.settimeout(PATIENCE)
                # A proxy that was killed sends no reset, and a client has to notice by itself.
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for option, value in [(socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1),
                                      (socket.TCP_USER_TIMEOUT, 3000)]:
                    self._socket.setsockopt(socket.IPPROTO_TCP, option, value)
                self._stream = self._socket.makefile("rb")
            self._socket.sendall(b"".join(encode(*command) for command in commands))
            while len(replies) < len(commands):
                replies.append(read_reply(self._stream))
        except (OSError, AssertionError) as error:
            self.close()
            replies += [Error(f"no reply: {error!r}")] * (len(commands) - len(replies))
        return replies


@dataclass
class Timeline:
    key: str
    sent: int = 0
    acknowledged: list = field(default_factory=list)
    refused: set = field(default_factory=set)  # the proxy said that these had no effect
    longest_read: list = field(default_factory=list)
    is_written: bool = True
    is_read: bool = True

    def judge(self, ids, acknowledged, earlier):
        """What is wrong with a read, given what was acknowledged and read before it was sent."""
        known = set(acknowledged)
        if len(set(ids)) < len(ids) or max(ids) > self.sent:
            return "has an ID twice, or one never sent"
        if self.refused.intersection(ids):
            return "has an ID that was refused"
        if [id for id in ids if id in known] != acknowledged:
            return f"is out of order, or lacks {sorted(known - set(ids))[:5]}"
        if ids[:len(earlier)] != earlier:
            return "went back in time"
        return None


class History:
    """Runs the clients until the `with` block ends, then checks each list once more.

    With `may_lose`, a list may also be absent, as after eviction. Writers then use RPUSHX, as a
    timeline service does, so a list that comes back in part shows as one without its start.
    """

    def __init__(self, endpoints, name, writers=4, lists=12, may_lose=False):
        self.endpoints = endpoints
        self.may_lose = may_lose
        self.errors = []
        self.violations = []
        self.lost = set()
        self.groups = [[Timeline(f"{name}:{writer}:{number}") for number in range(lists)]
                       for writer in range(writers)]
        self.timelines = [timeline for group in self.groups for timeline in group]
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._write, args=(group, number))
                         for number, group in enumerate(self.groups)]
        self._threads += [threading.Thread(target=self._read, args=(number,)) for number in (0, 1)]

    def __enter__(self):
        link = Link(self.endpoints, 0)
        replies = link.pipeline([["rpush", timeline.key, 0] for timeline in self.timelines])
        link.close()
        assert replies == [1] * len(self.timelines)
        for timeline in self.timelines:
            timeline.acknowledged.append(0)
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
        if failure is None:
            link = Link(self.endpoints, 0)
            for timeline in self.timelines:
                assert self._check(link, timeline), self.errors[-1]
            link.close()
            assert self.violations == []

    def await_progress(self):
        """Returns once every list that exists has taken a write that was sent after this call."""
        deadline = time.monotonic() + PATIENCE
        for timeline, sent in [(timeline, timeline.sent) for timeline in self.timelines
                               if timeline.is_written]:
            while timeline.acknowledged[-1] <= sent and timeline.key not in self.lost:
                assert time.monotonic() < deadline, f"{timeline.key} is stuck: {self.errors[-3:]}"
                time.sleep(0.005)

    def _write(self, group, first_endpoint):
        link = Link(self.endpoints, first_endpoint)
        while not self._stop.wait(PAUSE):
            written = [timeline for timeline in group if timeline.is_written]
            appends = [(timeline, timeline.sent + 1 + i)
                       for timeline in written for i in range(PIPELINE)]
            for timeline in written:
                timeline.sent += PIPELINE
            replies = link.pipeline([["rpushx", timeline.key, id] for timeline, id in appends])
            for (timeline, id), reply in zip(appends, replies):
                if isinstance(reply, Error):
                    self.errors.append(reply)
                    if reply.startswith("TRYAGAIN"):
                        timeline.refused.add(id)
                elif reply == 0:
                    self._note_absent(timeline)
                else:
                    timeline.acknowledged.append(id)
        link.close()

    def _read(self, first_endpoint):
        link = Link(self.endpoints, first_endpoint)
        for timeline in itertools.cycle(self.timelines):
            if self._stop.wait(PAUSE if timeline.is_read else 0):
                break
            if timeline.is_read:
                self._check(link, timeline)
        link.close()

    def _note_absent(self, timeline):
        self.lost.add(timeline.key)
        if not self.may_lose:
            self.violations.append(f"{timeline.key} has gone")

    def _check(self, link, timeline):
        acknowledged, earlier = timeline.acknowledged[:], timeline.longest_read
        reply, = link.pipeline([["lrange", timeline.key, 0, -1]])
        if isinstance(reply, Error):
            self.errors.append(reply)
            return False
        ids = list(map(int, reply))
        if not ids:
            self._note_absent(timeline)
        elif fault := timeline.judge(ids, acknowledged, earlier):
            self.violations.append(f"{timeline.key} {fault}")
        elif len(ids) > len(timeline.longest_read):
            timeline.longest_read = ids
        return True
