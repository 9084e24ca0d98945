"""The proxy's rows of table E, beside twemproxy. A proxy has the server's CPU to itself, and the
nodes share the load's. The boxes are on the links that twemproxy and the other tables use, which
the switch of scripts/cluster would add its own cost to."""

import json
import secrets
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable, Iterator, Sequence

from local_cluster.cluster import ETCD_READY, etcd_command

from .experiment import Experiment
from .model import MB, Row, Target, depth
from .servers import PORT, PRIVATE_LINK_HOST, Lab, Result, Setup
from .system import BenchError, Process, run

TWEMPROXY = "twemproxy"
# The kernel's end of the private link, so that a proxy on DPDK can reach the nodes too.
NODE_HOST = "127.77.0.1"
CLUSTER_PORTS = 7001, 7002, 7003
LONE_PORTS = 7011, 7012, 7013
ETCD_URL = "http://127.0.0.1:2379"
KEYS = 100_000

GET = ("--workload", "get")
WORKS = {
    "get": ("GET", GET),
    "fanout": ("LPUSHX + LTRIM", ("--workload", "deliver", "--length", "50")),
}


@dataclass
class Proxy:
    process: Process
    host: str
    counts_busy_time: bool  # else it never spins, so all of its CPU time is busy


class Rig:
    """Three nodes of a cluster behind Shrike's proxies, and three lone nodes behind twemproxy."""

    def __init__(self, setup: Setup, stack: ExitStack) -> None:
        self.setup = setup
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._home = stack.enter_context(closing(
            Process(["sh", "-c", "echo ready && exec sleep infinity"], "ready")))
        (self._folder / "secret").write_text(secrets.token_hex(16))
        (self._folder / "empty.conf").touch()
        self.on_sockets, self.on_dpdk = self._start_cluster()
        self.twemproxy = self._start_twemproxy()

    def _start(self, command: Sequence[object], ready: str) -> Process:
        process = Process([str(word) for word in command], ready, self._home)
        return self._stack.enter_context(closing(process))

    def _flags(self, name: str, cpu: int) -> list[object]:
        return ["--cores", cpu, "--memory", 256 * MB, "--runtime-dir", self._folder / name,
                "--config", self._folder / "empty.conf"]

    def _start_cluster(self) -> tuple[Proxy, Proxy]:
        setup = self.setup
        nodes = [f"node{port}" for port in CLUSTER_PORTS]
        boxes = {name: [*self._flags(name, setup.load_cpu), "--listen", f"{NODE_HOST}:{port}"]
                 for name, port in zip(nodes, CLUSTER_PORTS)}
        boxes["dpdk"] = [*self._flags("dpdk", setup.server_cpu), "--role", "proxy"]
        boxes["sockets"] = [*self._flags("sockets", setup.server_cpu), "--role", "proxy",
                            "--listen", f"127.0.0.1:{PORT}"]
        control = [self._start(etcd_command(self._folder, ETCD_URL), ETCD_READY)]
        started = {}
        for name, flags in boxes.items():
            flags += ["--name", name, "--domain", name, "--etcd", ETCD_URL, "--copies", 1,
                      "--cluster-secret-file", self._folder / "secret"]
            started[name] = self._start([setup.build / "shrike", *flags], "ready on")
            control.append(self._start([setup.build / "shrike-control", *flags], "control ready"))
        run([str(setup.build / "shrikectl"), "--node", str(self._folder / nodes[0]),
             "cluster", "add", *nodes])
        proxies = (Proxy(started["sockets"], "127.0.0.1", True),
                   Proxy(started["dpdk"], PRIVATE_LINK_HOST, True))
        for proxy in proxies:
            self._await_service(proxy)
        # Traffic needs none of these, and they would take CPU time from the load.
        for process in reversed(control):
            process.pause()
        return proxies

    def _start_twemproxy(self) -> Proxy:
        for port in LONE_PORTS:
            self._start([self.setup.build / "shrike", *self._flags(f"{port}", self.setup.load_cpu),
                         "--listen", f"{NODE_HOST}:{port}"], "ready on")
        servers = "".join(f"    - {NODE_HOST}:{port}:1\n" for port in LONE_PORTS)
        config = self._folder / "twemproxy.yml"
        config.write_text(f"bench:\n  listen: 127.0.0.2:{PORT}\n  redis: true\n"
                          f"  preconnect: true\n  servers:\n{servers}")
        proxy = Proxy(self._start(["taskset", "--cpu-list", self.setup.server_cpu, "nutcracker",
                                   "--conf-file", config, "--stats-addr", "127.0.0.1",
                                   "--output", "/dev/stderr"], "started"),
                      "127.0.0.2", False)
        self._await_service(proxy)
        return proxy

    def _ask(self, proxy: Proxy, *words: str) -> str:
        return run(self._home.beside(["redis-cli", "-e", "-h", proxy.host, *words]))

    def _await_service(self, proxy: Proxy) -> None:
        for tries_left in reversed(range(200)):
            try:
                self._ask(proxy, "GET", "key")
                return
            except BenchError:
                if tries_left == 0:
                    raise
                time.sleep(0.05)

    def busy_seconds(self, proxy: Proxy) -> float:
        if not proxy.counts_busy_time:
            return proxy.process.cpu_seconds()
        return int(self._ask(proxy, "INFO").partition("busy_ns:")[2].split()[0]) / 1e9

    def generate(self, server: str, flags: Sequence[str]) -> Result:
        """The load goes first on its CPU, or it would wait for nodes that are only polling."""
        result: Result = json.loads(run(self._home.beside(
            ["chrt", "--fifo", "1", str(self.setup.build / "shrike-gen"), "--server", server,
             "--json", "--quiet", "--no-spin", "--cores", str(self.setup.load_cpu),
             "--keys", str(self.setup.scaled(KEYS)), *flags])))
        return result

    def preload(self, server: str, work: Sequence[str]) -> None:
        self.generate(server, [*work, "--preload-only"])

    def time(self, server: str, flags: Sequence[str]) -> Result:
        return self.generate(server, [*flags, "--seconds", str(self.setup.seconds)])


@contextmanager
def make_rig(lab: Lab) -> Iterator[Rig]:
    with ExitStack() as stack:
        yield Rig(lab.setup, stack)


def compare(rig: Rig, name: str, title: str, measure: Callable[[Proxy], float],
            target: Target) -> list[Row]:
    proxies = rig.on_sockets, rig.on_dpdk, rig.twemproxy
    runs = [[measure(proxy) for proxy in proxies] for _ in range(rig.setup.runs)]
    on_sockets, on_dpdk, theirs = (float(median(figures)) for figures in zip(*runs))
    return [Row(f"{name}-{link}", f"{title}, {words}", "µs", ours, {TWEMPROXY: theirs},
                lower_is_better=True, target=target)
            for link, words, ours in (("sockets", "on kernel sockets", on_sockets),
                                      ("dpdk", "on DPDK over veth", on_dpdk))]


def measure_cpu(lab: Lab) -> list[Row]:
    rows = []
    with make_rig(lab) as rig:
        for name, (title, work) in WORKS.items():
            def cost(proxy: Proxy) -> float:
                before = rig.busy_seconds(proxy)
                result = rig.time(f"{proxy.host}:{PORT}", [*work, *depth(16, 128)])
                commands = float(result["commands_per_second"]) * float(result["seconds"])
                return (rig.busy_seconds(proxy) - before) * 1e6 / commands

            for proxy in rig.on_sockets, rig.twemproxy:
                rig.preload(f"{proxy.host}:{PORT}", work)
            rows += compare(rig, f"E.proxy-cpu.{name}",
                            f"A proxy's busy time for each pipelined {title}", cost, Target(3))
    return rows


def measure_latency(lab: Lab) -> list[Row]:
    """With one key, since nodes that share a CPU would delay each other."""
    work = [*GET, "--keys", "1"]
    direct = f"{NODE_HOST}:{LONE_PORTS[0]}"
    with make_rig(lab) as rig:
        def added(proxy: Proxy) -> float:
            through, without = (float(rig.time(server, [*work, *depth(1, 1)])["p99_us"])
                                for server in (f"{proxy.host}:{PORT}", direct))
            return through - without

        for server in (f"{rig.on_sockets.host}:{PORT}", f"{rig.twemproxy.host}:{PORT}", direct):
            rig.preload(server, work)
        return compare(rig, "E.proxy-latency.get", "What a proxy adds to a GET at p99", added,
                       Target(100, at_most=True, on_ratio=False))


def experiments() -> list[Experiment]:
    return [Experiment("E.proxy-cpu", "A proxy's busy time for each request", measure_cpu),
            Experiment("E.proxy-latency", "The latency that a proxy adds", measure_latency)]
