"""Measures Shrike beside Redis and Valkey, and prints each figure with its target."""

import argparse
import os
import signal
import sys
import time
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Callable

from . import (careless, cluster, hit_rate, insight, latency, memory, predictability, proxy, report,
               speed_tables, tenants, wide)
from .experiment import Experiment
from .model import Row
from .servers import Lab, Setup, peer_name
from .system import BenchError

ROOT = Path(__file__).resolve().parents[2]
DEFAULT_PEER = ROOT / "build/tools/redis-server"


def between(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= float(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least:g} to {most:g}")
        return float(text)
    return number


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    add = parser.add_argument
    add("peers", nargs="*", type=Path, metavar="PEER",
        help="a redis-server or valkey-server (Debian's Redis)")
    add("--only", action="append", metavar="ROWS",
        help="tables, rows or patterns, as in A,C.lrange,'W.*.get'")
    add("--list", action="store_true", help="name the rows, and measure nothing")
    add("--seconds", type=between(0.01, 600), default=0.5, help="of each run (%(default)s)")
    add("--runs", type=int, choices=range(1, 100), default=3, metavar="RUNS",
        help="for each median (%(default)s)")
    add("--scale", type=between(0.001, 4), default=1, help="of key counts and memory (%(default)s)")
    add("--all-rows", action="store_true", help="print all of table W, not just its worst rows")
    add("--plot", type=Path, default=ROOT / "build/latency.svg", metavar="SVG",
        help="where latency against load is drawn (build/latency.svg)")
    add("--build", type=Path, default=ROOT / "build", metavar="DIR",
        help="where shrike and shrike-gen are (build)")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print JSON")
    output.add_argument("--markdown", action="store_true", help="print Markdown tables")
    return parser


def choose(experiments: list[Experiment], only: list[str]) -> list[Experiment]:
    chosen: set[str] = set()
    for pattern in filter(None, map(str.strip, ",".join(only).lower().split(","))):
        names = {each.name for each in experiments
                 if any(fnmatchcase(each.name.lower(), form) for form in (pattern, f"{pattern}.*"))}
        if not names:
            raise BenchError(f"no row matches {pattern!r}; --list names them")
        chosen |= names
    return [each for each in experiments if each.name in chosen]


def make_setup(options: argparse.Namespace) -> Setup:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        raise BenchError("two CPUs are needed: one for the server and one for the load")
    peers: dict[str, Path] = {}
    for path in options.peers or [DEFAULT_PEER]:
        if not path.is_file() or not os.access(path, os.X_OK):
            raise BenchError(f"{path} is not a program; name a redis-server or valkey-server")
        name = peer_name(path.absolute())
        peers[f"{name} ({len(peers) + 1})" if name in peers else name] = path.absolute()
    if not options.plot.parent.is_dir():
        raise BenchError(f"--plot: there is no directory {options.plot.parent}")
    return Setup(options.build.absolute(), peers, cpus[0], cpus[1],
                 cpus[2] if len(cpus) > 2 else None, options.seconds, options.runs, options.scale)


def running_order(experiments: list[Experiment]) -> list[Experiment]:
    """Groups rows by their data, which is then loaded once. Memory is read before other work."""
    data = [each.data for each in experiments]
    return sorted(experiments,
                  key=lambda each: (data.index(each.data), not each.name.startswith("D.")))


def measure(experiments: list[Experiment], setup: Setup) -> list[Row]:
    """Returns what was measured so far if the user interrupts."""
    rows: dict[str, list[Row]] = {}
    began = time.monotonic()
    with closing(Lab(setup)) as lab:
        for count, each in enumerate(running_order(experiments), 1):
            try:
                if each.data is None:
                    lab.clear()
                rows[each.name] = each.measure(lab)
            except BenchError as error:
                rows[each.name] = [Row(each.name, each.title, "", error=str(error))]
                lab.clear()
            except KeyboardInterrupt:
                rows[each.name] = [Row(each.name, each.title, "", error="interrupted")]
                break
            for row in rows[each.name]:
                print(f"[{count}/{len(experiments)}, {time.monotonic() - began:.0f} s]",
                      report.progress_line(row), file=sys.stderr)
    return [row for each in experiments for row in rows.get(each.name, [])]


def main() -> int:
    options = make_parser().parse_intermixed_args()
    experiments = choose([*speed_tables.experiments(), *memory.experiments(),
                          *predictability.experiments(), *tenants.experiments(),
                          *careless.experiments(), *hit_rate.experiments(),
                          *insight.experiments(), *proxy.experiments(), *cluster.experiments(),
                          *latency.experiments(options.plot),
                          *wide.experiments()], options.only or ["*"])
    if options.list:
        print("\n".join(f"{each.name:36} {each.title}" for each in experiments))
        return 0
    setup = make_setup(options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    measured = measure(experiments, setup)
    rows = sorted((row for row in measured if not row.name.startswith("W.")),
                  key=lambda row: list(report.TABLES).index(row.name[0]))
    rows += wide.summarise(measured, options.all_rows or options.json)
    print(report.as_json(rows, setup) if options.json else
          report.as_text(rows, setup, options.markdown))
    return int(any(row.error for row in measured))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as problem:
        sys.exit(f"scripts/bench: {problem}")
