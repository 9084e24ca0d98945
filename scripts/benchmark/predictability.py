"""Table D's rows on tail latency, stalls and idle CPU, and the cost of crossing cores."""

import time
from statistics import median
from typing import Sequence

from .datasets import STRINGS
from .experiment import Experiment
from .model import GB, MB, Link, Row, Target, commands, depth
from .servers import Lab, Server
from .system import BenchError

MILLION = 1_000_000
EVICTING_MEMORY = 256 * MB
FILLER = "SET filler:<key> <value:1000> => +"
SETTLE_SECONDS = 0.05
RENAMES = 8  # enough for a key to change cores

HUGE_KEYS = {
    "list": "RPUSH list <each> <id> <end>",
    "btree": "BADD btree <each> <time> <sample> <end>",
    "hash": "HSET hash <each> f<item> <sample> <end>",
    "set": "SADD set <each> m<item> <end>",
    "zset": "ZADD zset <each> 1<item> m<item> <end>",
}


def push_tail(lab: Lab) -> list[Row]:
    server = lab.start_shrike(Link.VETH, EVICTING_MEMORY)
    server.generate(["--preload-only", "--keys", str(EVICTING_MEMORY // 1000), "--load", FILLER])
    lengths = {"long": lab.setup.scaled(MILLION), "short": 10}
    for key, length in lengths.items():
        server.generate(["--preload-only", "--keys", "1", "--length", str(length), "--load",
                         f"LPUSH {key} <each> <id> <end>"])
    pushes = [f"LPUSHX {key} <id> => :{length + 1}; LTRIM {key} 0 {length - 1} => +"
              for key, length in lengths.items()]
    # <item> names the filler, so that with one key the IDs still come 100 s apart.
    flags = [*commands(*pushes, FILLER.replace("filler:<key>", "more:<item>")), "--keys", "1",
             "--length", str(100 * MILLION), *depth(1, 1)]
    with server.running():
        evicted_before, = server.info("evicted_keys")
    runs = [server.time(flags, share=2)["templates"] for _ in range(lab.setup.runs)]
    with server.running():
        if server.info("evicted_keys") == [evicted_before]:
            raise BenchError("nothing was evicted during the pushes")
    long, short = (median(float(run[index]["p999_us"]) for run in runs) for index in (0, 1))
    return [Row("D.push-tail.short", "p99.9 of a push on ten entries, while evicting", "µs", short),
            Row("D.push-tail.long", "The same on a million entries", "µs", long),
            Row("D.push-tail.ratio", "The second against the first", "x", long / short,
                target=Target(2, at_most=True, on_ratio=False))]


def longest_slice(server: Server, actions: Sequence[Sequence[str]]) -> int:
    """In microseconds, from the first action until background work has freed all that it will."""
    with server.running():
        server.ask("CONFIG", "RESETSTAT")
        for action in actions:
            server.ask(*action)
        before = None
        while True:
            time.sleep(SETTLE_SECONDS)
            memory, longest = server.info("used_memory", "longest_slice_us")
            if memory == before:
                return longest
            before = memory


def stalls(lab: Lab) -> list[Row]:
    # Slices are timed by the clock, so a worker must keep its CPU for the whole of each.
    cpus = f"{lab.setup.server_cpu},{lab.setup.load_cpu}"
    server = lab.start_shrike(Link.LOOPBACK, lab.setup.scaled_memory(GB), "--cores", cpus)
    server.process.put_first()
    suffixes = ["", *(f":{number}" for number in range(1, RENAMES)), ""]
    actions: dict[str, Sequence[Sequence[str]]] = {
        "moving": [("RENAME", key + old, key + new)
                   for key in HUGE_KEYS for old, new in zip(suffixes, suffixes[1:])],
        "deleting": [("DEL", key) for key in HUGE_KEYS],
        "expiring": [("PEXPIRE", key, "1") for key in HUGE_KEYS] + [("EXISTS", *HUGE_KEYS)],
        "flushing": [("FLUSHALL",)],
    }
    slices: dict[str, list[int]] = {name: [] for name in actions}
    for _ in range(lab.setup.runs):
        for name, steps in actions.items():
            if name != "deleting":
                for load in HUGE_KEYS.values():
                    server.generate(["--preload-only", "--keys", "1", "--load", load, "--length",
                                     str(lab.setup.scaled(MILLION))])
            slices[name].append(longest_slice(server, steps))
    return [Row(f"D.stall.{name}", f"Longest stall from {name} a million-element key of any type",
                "µs", median(values), target=Target(1000, at_most=True, on_ratio=False))
            for name, values in slices.items()]


def idle_cpu(lab: Lab) -> list[Row]:
    server = lab.start_shrike(Link.VETH, lab.setup.scaled_memory(GB))
    with server.running():
        server.ask("PING")
        time.sleep(lab.setup.seconds)
        cpu_before, began = server.process.cpu_seconds(), time.monotonic()
        time.sleep(4 * lab.setup.seconds)
        share = (server.process.cpu_seconds() - cpu_before) / (time.monotonic() - began)
    return [Row("D.idle", "Idle CPU, of one core", "%", 100 * share,
                target=Target(5, at_most=True, on_ratio=False))]


def busy_cost(server: Server) -> tuple[float, float]:
    """Busy nanoseconds for each pipelined GET, and the share of them that changed cores."""
    fields = "busy_ns", "handed_over_commands", "total_commands_processed"
    with server.running():
        before = server.info(*fields)
    server.time(depth(16, 128))
    with server.running():
        busy, handed_over, total = (new - old for new, old in zip(server.info(*fields), before))
    return busy / total, handed_over / total


def crossing(lab: Lab) -> list[Row]:
    setup = lab.setup
    second_cpu = setup.load_cpu if setup.spare_cpu is None else setup.spare_cpu
    memory = setup.scaled_memory(GB)
    one = lab.start_shrike(Link.LOOPBACK, memory)
    two = lab.start_shrike(Link.LOOPBACK, memory, "--cores", f"{setup.server_cpu},{second_cpu}")
    for server in one, two:
        server.preload(STRINGS)
    local, handed = [], []
    for _ in range(setup.runs):
        local.append(busy_cost(one)[0])
        mixed, share = busy_cost(two)
        if share == 0:
            raise BenchError("no command was handed over")
        handed.append(local[-1] + (mixed - local[-1]) / share)
    caveat = " (one worker shares the load's CPU)" if setup.spare_cpu is None else ""
    return [Row("X.cores.local", "Busy time for a pipelined GET on its own core", "ns",
                median(local)),
            Row("X.cores.handed-over", f"The same, handed over, on both cores{caveat}", "ns",
                median(handed))]


def experiments() -> list[Experiment]:
    return [
        Experiment("D.push-tail", "p99.9 of a push on a long and a short list", push_tail),
        Experiment("D.stall", "Longest stall from work on a million-element key", stalls),
        Experiment("D.idle", "Idle CPU", idle_cpu),
        Experiment("X.cores", "What crossing cores costs", crossing),
    ]
