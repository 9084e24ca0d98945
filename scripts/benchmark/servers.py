"""Starts Shrike, its peers and the responder, and sends them load."""

import json
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Iterator, Optional, Sequence

from .model import MB, Data, Link, repeated
from .system import BenchError, Process, link_to, run

PORT = 6379
PRIVATE_LINK_HOST = "127.77.0.2"
SERVER_HOST = "10.77.0.2"
CLIENT_HOST = "10.77.0.1"
LEAST_MEMORY = 256 * MB
LOAD_TIMEOUT_SECONDS = 900

Result = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    build: Path
    peers: dict[str, Path]  # by name
    server_cpu: int
    load_cpu: int
    spare_cpu: Optional[int]
    seconds: float
    runs: int
    scale: float

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def scaled_memory(self, size: int) -> int:
        return max(min(size, LEAST_MEMORY), self.scaled(size) // MB * MB)


def peer_name(path: Path) -> str:
    found = re.search(r"(\w+) server v=(\S+)", run([str(path), "--version"]))
    if found is None:
        raise BenchError(f"{path} is neither redis-server nor valkey-server")
    return f"{found[1]} {found[2]}"


class Server:
    """A running server. It is paused between uses, so that it takes nothing from the next one."""

    def __init__(self, setup: Setup, name: str, process: Process, link: Link,
                 client_flags: Sequence[str] = ()) -> None:
        self.setup = setup
        self.name = name
        self.process = process
        self.link = link
        self.empty_memory = 0
        self._client_flags = client_flags
        self._veth_clients: Optional[Process] = None
        self._data_flags: list[str] = []
        self._clock_flags: list[str] = []
        self._seed = 0
        process.pause()

    def add_veth(self, mtu: int) -> None:
        if self._veth_clients is None:
            self._veth_clients = link_to(self.process, SERVER_HOST, CLIENT_HOST, mtu)

    def close(self) -> None:
        self.process.close()
        if self._veth_clients is not None:
            self._veth_clients.close()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.process.resume()
        try:
            yield
        except BenchError as error:
            death = self.process.death()
            cause = f"ended with {death}" if death else error
            raise BenchError(f"{self.name}: {cause}") from None
        finally:
            self.process.pause()

    def _route(self, link: Link) -> tuple[Process, str]:
        """Whose namespace a client runs in, and the host that it names."""
        if link is Link.LOOPBACK:
            return self.process, "127.0.0.1"
        if link is Link.MEMIF:
            return self.process, SERVER_HOST
        if self._veth_clients is not None:
            return self._veth_clients, SERVER_HOST
        return self.process, PRIVATE_LINK_HOST

    def generate(self, flags: Sequence[str], link: Optional[Link] = None) -> Result:
        """Runs shrike-gen. Each run picks other keys, and takes up IDs where the last left off."""
        namespace, host = self._route(link or self.link)
        self._seed += 1
        command = [str(self.setup.build / "shrike-gen"), "--server", f"{host}:{PORT}", "--json",
                   "--quiet", "--cores", str(self.setup.load_cpu), "--seed", str(self._seed),
                   *self._client_flags, *self._data_flags, *self._clock_flags, *flags]
        with self.running():
            result: Result = json.loads(run(namespace.beside(command), LOAD_TIMEOUT_SECONDS))
        self._clock_flags = ["--clock-ms", str(result["clock_ms"])]
        return result

    def time(self, flags: Sequence[str], link: Optional[Link] = None, share: float = 1) -> Result:
        seconds = max(self.setup.seconds * share, 0.005)
        return self.generate(
            [*flags, "--seconds", str(seconds), "--warmup", str(min(seconds / 5, 0.5))], link)

    def describe(self, data: Data) -> None:
        self._data_flags = ["--keys", str(self.setup.scaled(data.keys)), *data.shape]

    def preload(self, data: Data) -> None:
        self.describe(data)
        loads = data.peer_loads if data.peer_loads and self.name in self.setup.peers else data.loads
        self.generate(["--preload-only", *repeated("--load", *loads)])

    def ask(self, *words: str) -> str:
        """Sends one command. The server must be running."""
        namespace, host = self._route(self.link)
        return run(namespace.beside(["redis-cli", "-e", "-h", host, "-p", str(PORT), *words]))

    def info(self, *fields: str) -> list[int]:
        """The server must be running."""
        lines = dict(line.split(":", 1) for line in self.ask("INFO").splitlines() if ":" in line)
        try:
            return [int(lines[field]) for field in fields]
        except KeyError as missing:
            raise BenchError(f"INFO has no {missing}") from None


class Lab:
    """Keeps the servers that hold one set of data, for all the rows that use it."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._directory = tempfile.TemporaryDirectory(prefix="shrike-bench-")
        self._started: list[Server] = []
        self._loaded: dict[tuple[str, Link], Server] = {}
        self._data: Optional[Data] = None

    def clear(self) -> None:
        self._loaded.clear()
        while self._started:
            self._started.pop().close()

    def close(self) -> None:
        self.clear()
        self._directory.cleanup()

    def stop(self, server: Server) -> None:
        self._started.remove(server)
        server.close()

    def _start(self, program: str, link: Link, flags: Sequence[str]) -> Server:
        link_flags: list[str] = []
        client_flags: list[str] = []
        if link is Link.LOOPBACK:
            link_flags = ["--listen", f"127.0.0.1:{PORT}"]
        elif link is Link.MEMIF:
            # Each server has its own network namespace, and so its own abstract socket.
            device = "net_memif0,socket=/shrike-bench"
            link_flags = ["--device", f"{device},role=server", "--address", f"{SERVER_HOST}/24",
                          "--udp-allow", CLIENT_HOST, *(["--no-auth"] * (program != "shrike-gen"))]
            client_flags = ["--device", f"{device},role=client", "--address", f"{CLIENT_HOST}/24"]
        process = Process([str(self.setup.build / program), "--cores", str(self.setup.server_cpu),
                           *link_flags, *flags], "ready on")
        self._started.append(Server(self.setup, program, process, link, client_flags))
        return self._started[-1]

    def start_shrike(self, link: Link, memory: int, *flags: str, program: str = "shrike") -> Server:
        return self._start(program, link, ["--memory", str(memory), *flags])

    def start_responder(self, link: Link, reply_size: int) -> Server:
        return self._start("shrike-gen", link, ["--respond", "--reply-size", str(reply_size)])

    def start_peer(self, name: str, *flags: str) -> Server:
        process = Process(
            ["taskset", "--cpu-list", str(self.setup.server_cpu), str(self.setup.peers[name]),
             "--port", str(PORT), "--save", "", "--protected-mode", "no", "--dir",
             self._directory.name, *flags], "Ready to accept connections")
        server = Server(self.setup, name, process, Link.LOOPBACK)
        self._started.append(server)
        with server.running():
            server.empty_memory, = server.info("used_memory")
        return server

    @cached_property
    def _private_link_mtu(self) -> int:
        responder = self.start_responder(Link.VETH, 0)
        mtu = responder.process.veth_mtu()
        self.stop(responder)
        return mtu

    def _holding(self, data: Data, name: str, link: Link) -> Server:
        if data != self._data:
            self.clear()
            self._data = data
        if (name, link) not in self._loaded:
            server = (self.start_peer(name) if name in self.setup.peers else
                      self.start_shrike(link, self.setup.scaled_memory(data.memory)))
            server.preload(data)
            self._loaded[name, link] = server
        return self._loaded[name, link]

    def shrike(self, data: Data, link: Link) -> Server:
        return self._holding(data, "Shrike", link)

    def peers(self, data: Data, link: Link) -> dict[str, Server]:
        """A peer serves on loopback and, once asked to, over veth as well."""
        servers = {name: self._holding(data, name, Link.LOOPBACK) for name in self.setup.peers}
        if link is Link.VETH:
            for server in servers.values():
                server.add_veth(self._private_link_mtu)
        return servers
