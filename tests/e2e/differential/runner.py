"""Runs Debian's Redis beside a node, and insists on the same replies from both."""

import reprlib
import socket
import subprocess
import tempfile

from harness import PATIENCE, wait_until

from . import FAMILIES
from .draw import GENERATORS, Draw, flatten
from .replies import QUEUED, Connection, exact

READ_WHOLE_VALUE = {
    b"string": ["get"],
    b"list": ["lrange", 0, -1],
    b"hash": ["hgetall"],
    b"set": ["smembers"],
    b"zset": ["zrange", 0, -1, "withscores"],
}

brief = reprlib.Repr()
brief.maxlist, brief.maxother, brief.maxlevel = 12, 160, 8


class Redis:
    """The reference server, with a Node's `connect`."""

    def __init__(self, *flags):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = probe.getsockname()
        self._sockets = []
        self._folder = tempfile.TemporaryDirectory()
        self._process = subprocess.Popen(
            ["redis-server", "--bind", self.address[0], "--port", str(self.address[1]),
             "--save", "", "--databases", "1", *flags],
            cwd=self._folder.name, stdout=subprocess.DEVNULL)

    def __enter__(self):
        def is_up():
            with socket.socket() as probe:
                return probe.connect_ex(self.address) == 0
        wait_until(is_up)
        return self

    def __exit__(self, *_):
        for connection in self._sockets:
            connection.close()
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def connect(self):
        self._sockets.append(socket.create_connection(self.address, timeout=PATIENCE))
        return self._sockets[-1]


def form_of(words, reply):
    names = [word.decode("latin-1").lower() for word in words[:2]]
    generator = GENERATORS.get("|".join(names)) or GENERATORS.get(names[0])
    form = generator.form if generator and reply[0] != "-" and reply != QUEUED else exact
    return form(words, reply)


class Pair:
    """A connection to each server."""

    def __init__(self, node, redis, label=""):
        self.ours, self.theirs = Connection(node), Connection(redis)
        self.label = label
        self._queued = []
        self._history = []

    def check(self, *commands):
        """Sends the commands as one pipeline, and returns Redis's replies."""
        commands = [flatten(command) for command in commands]
        expected = self.theirs.pipeline(commands)
        for words, ours, theirs in zip(commands, self.ours.pipeline(commands), expected):
            self._compare(words, ours, theirs)
            self._history.append(words)
            if theirs == QUEUED:
                self._queued.append(words)
            elif words[0].lower() == b"multi" and theirs[0] == "+":
                self._queued = []
        del self._history[:-20]
        return expected

    def check_unless_refused(self, *command):
        """Redis gets the command only if the node had the memory for it. Returns whether it had."""
        words = flatten(command)
        ours = self.ours.call(*words)
        if ours[0] == "-" and ours[1].startswith(b"OOM"):
            return False
        self._compare(words, ours, self.theirs.call(*words))
        return True

    def _compare(self, words, ours, theirs):
        if ours == theirs:
            return
        are_arrays = all(isinstance(reply[1], list) for reply in (ours, theirs))
        if words[0].lower() == b"exec" and are_arrays:
            assert len(ours[1]) == len(theirs[1])
            for inner in zip(self._queued, ours[1], theirs[1]):
                self._compare(*inner)
        elif ours[0] != theirs[0] or form_of(words, ours) != form_of(words, theirs):
            history = "\n".join(brief.repr(earlier) for earlier in self._history[-20:])
            raise AssertionError(f"{self.label}, after:\n{history}\ncommand: {brief.repr(words)}\n"
                                 f"Shrike: {brief.repr(ours)}\nRedis:  {brief.repr(theirs)}")

    def check_keyspace(self):
        for _, key in self.check(["keys", "*"])[0][1]:
            name, *arguments = READ_WHOLE_VALUE[self.check(["type", key])[0][1]]
            self.check([name, key, arguments], ["pexpiretime", key])


def generators_of(families):
    modules = [family.__name__ for family in families]
    return [each for each in GENERATORS.values() if each.make.__module__ in modules]


def run_stream(node, redis, seed, length, protocol, families=FAMILIES):
    """Compares about `length` commands, some alone and some in pipelines, then all keys."""
    draw = Draw(seed)
    pair = Pair(node, redis, f"seed {seed}")
    generators = generators_of(families)
    pair.check(["flushall"], ["hello", protocol])
    while length > 0:
        size = draw.choice([1] * 20 + [4, 16, 100, 400])
        commands = [command for _ in range(size) for command in draw.commands(generators)]
        pair.check(*commands)
        length -= len(commands)
    pair.check_keyspace()
