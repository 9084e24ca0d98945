"""Table E's rows for a whole cluster, which is that of scripts/cluster. Its five dataplanes, their
daemons, etcd and the load all share the machine's CPUs."""

import ctypes
import itertools
import json
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from typing import Callable, Iterator

from local_cluster.cluster import PORT, Cluster, Options
from local_cluster.processes import ClusterError

from .experiment import Experiment
from .model import Row, Target, depth
from .servers import Lab, Result, Setup
from .system import BenchError, run

CLONE_NEWNET = 0x40000000
WATCHED_KEYS = 64
FAILOVER_SECONDS = 30
FAN_OUT = ("--workload", "deliver", "--length", "50")


def at_most(name: str, title: str, unit: str, figure: float, bound: float) -> Row:
    return Row(f"E.{name}", title, unit, figure, target=Target(bound, at_most=True, on_ratio=False))


@contextmanager
def make_cluster(setup: Setup, *flags: str) -> Iterator[Cluster]:
    """Moves this thread to a new network namespace meanwhile."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(CLONE_NEWNET) != 0:
            raise BenchError(f"cannot make a namespace: {os.strerror(ctypes.get_errno())}")
        cluster = Cluster(setup.build)
        try:
            cluster.up(3, 2, Options(flags=list(flags)))
            yield cluster
        except (ClusterError, OSError) as error:
            raise BenchError(str(error)) from None
        finally:
            cluster.down()
            libc.setns(home.fileno(), CLONE_NEWNET)


def generate(cluster: Cluster, setup: Setup, *flags: str) -> Result:
    result: Result = json.loads(run(
        [str(setup.build / "shrike-gen"), "--server", f"{cluster.boxes('proxy')[0].address}:{PORT}",
         "--json", "--quiet", "--no-spin", "--keys", str(setup.scaled(100_000)), *flags]))
    return result


@dataclass
class Damage:
    longest_gap: float = 0  # in seconds, between two acknowledged writes
    errors: int = 0
    lost: int = 0


def watch(cluster: Cluster, label: str, event: Callable[[], object]) -> Damage:
    """Writes to keys on every node, one at a time, until all have been written after the event.
    It stays with a key until a write to it succeeds."""
    damage = Damage()
    acknowledged: list[str] = []
    address = cluster.boxes("proxy")[0].address
    with (socket.create_connection((address, PORT), FAILOVER_SECONDS) as connection,
          connection.makefile("rb") as replies, ThreadPoolExecutor(1) as background):
        def ask(command: str) -> bytes:
            connection.sendall(f"{command}\r\n".encode())
            return replies.readline()

        last = time.monotonic()
        happening = background.submit(event)
        left = WATCHED_KEYS
        for number in itertools.count():
            member = f"{label}:{len(acknowledged) % WATCHED_KEYS} {number}"
            if ask(f"SADD {member}") == b":1\r\n":
                acknowledged.append(member)
                damage.longest_gap = max(damage.longest_gap, time.monotonic() - last)
                last = time.monotonic()
                left -= happening.done()
            else:
                damage.errors += 1
            if left == 0:
                break
            if time.monotonic() - last > FAILOVER_SECONDS:
                raise BenchError(f"no service for {FAILOVER_SECONDS} s")
        happening.result()
        damage.lost = sum(ask(f"SISMEMBER {member}") != b":1\r\n" for member in acknowledged)
    return damage


def measure_failover(lab: Lab) -> list[Row]:
    crashes, silences = [], []
    with make_cluster(lab.setup) as cluster:
        for number in range(lab.setup.runs):
            leader = cluster.status()["leader"]
            name = leader if leader.startswith("node") else f"node{number % 3 + 1}"
            crashes.append(watch(cluster, f"crash{number}", lambda: cluster.kill(name)))
            cluster.mend()
            silences.append(watch(cluster, f"cut{number}", lambda: cluster.connect(name, False)))
            cluster.mend()

    def worst_ms(damages: list[Damage]) -> float:
        return max(damage.longest_gap for damage in damages) * 1000

    return [at_most("failover.crash", "Service back after a crash, at worst", "ms",
                    worst_ms(crashes), 1000),
            at_most("failover.silent", "Service back after a host goes silent, at worst", "ms",
                    worst_ms(silences), 4000),
            at_most("failover.lost", "Acknowledged writes lost in those", "",
                    sum(damage.lost for damage in crashes + silences), 0)]


def measure_resharding(lab: Lab) -> list[Row]:
    with make_cluster(lab.setup) as cluster:
        generate(cluster, lab.setup, *FAN_OUT, "--preload-only")
        damages = [watch(cluster, "add", cluster.add),
                   watch(cluster, "drain", lambda: cluster.ctl("cluster", "drain", "node1"))]
    return [at_most("resharding.errors", "Errors and lost writes while adding and draining a node",
                    "", sum(damage.errors + damage.lost for damage in damages), 0),
            Row("E.resharding.pause", "The longest wait for a write meanwhile", "ms",
                max(damage.longest_gap for damage in damages) * 1000)]


def nodes_busy_ns(cluster: Cluster) -> int:
    reports = (run(["redis-cli", "-h", node.address, "INFO"]) for node in cluster.boxes("node"))
    return sum(int(report.partition("busy_ns:")[2].split()[0]) for report in reports)


def copy_rows(setup: Setup, copies: int) -> list[Row]:
    seconds = "--seconds", str(setup.seconds)
    rates, costs, latencies = [], [], []
    with make_cluster(setup, "--copies", str(copies)) as cluster:
        generate(cluster, setup, *FAN_OUT, "--preload-only")
        for _ in range(setup.runs):
            before = nodes_busy_ns(cluster)
            result = generate(cluster, setup, *FAN_OUT, *depth(16, 128), *seconds)
            rates.append(float(result["requests_per_second"]))
            costs.append((nodes_busy_ns(cluster) - before) / (rates[-1] * result["seconds"]))
            latencies.append(float(generate(cluster, setup, "--workload", "set", *depth(1, 1),
                                            *seconds)["p50_us"]))
    name, words = f"E.copies.{copies}", "one copy" if copies == 1 else "two copies"
    return [Row(f"{name}.rate", f"Pipelined LPUSHX + LTRIM through a proxy, {words}", "/s",
                median(rates)),
            Row(f"{name}.busy", "The nodes' busy time for each of those", "ns", median(costs)),
            Row(f"{name}.latency", f"Round trip of a SET through a proxy, {words}", "µs",
                median(latencies))]


def measure_planning(lab: Lab) -> list[Row]:
    lines = run([str(lab.setup.build / "tests/bench/planning"), str(lab.setup.scaled(10_000))], 600)
    events = [json.loads(line) for line in lines.splitlines()]
    excess = max(event["copies"] / event["fewest_copies"] - 1
                 for event in events if event["fewest_copies"] > 0)
    return [at_most("planning.time", "The slowest plan for 10,000 nodes, simulated", "ms",
                    max(event["slowest_plan_ms"] for event in events), 1000),
            at_most("planning.moves", "Its moves beyond the fewest, at worst", "%",
                    max(excess, 0) * 100, 10)]


def experiments() -> list[Experiment]:
    return [Experiment("E.failover", "A crash and a silent host", measure_failover),
            Experiment("E.resharding", "Adding and draining a node", measure_resharding),
            Experiment("E.copies", "What a second copy costs",
                       lambda lab: copy_rows(lab.setup, 1) + copy_rows(lab.setup, 2)),
            Experiment("E.planning", "Planning a map for 10,000 nodes", measure_planning)]
