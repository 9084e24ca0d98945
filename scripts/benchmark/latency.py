"""Latency against load: open-loop GETs at rising shares of each server's top rate."""

from functools import partial
from pathlib import Path
from statistics import median

from .datasets import STRINGS
from .experiment import Experiment
from .model import Link, Row
from .servers import Lab
from .speed_tables import UNPIPELINED, UNPIPELINED_ON_MEMIF
from .system import run

LOAD_PERCENTS = 10, 30, 50, 70, 85, 95

Point = tuple[float, float, float]  # requests a second, p50 and p99


def draw(curves: dict[str, list[Point]], path: Path) -> None:
    lines = [
        "set terminal svg size 860,480 font 'sans,13' background 'white' noenhanced",
        "set output '{}'".format(str(path).replace("'", "''")),
        "set title 'GET on one core, open loop: p99 (thick) and p50 (thin)'",
        "set xlabel 'requests a second'", "set ylabel 'latency, µs'", "set encoding utf8",
        "set logscale xy", "set format x '%.0s%c'", "set grid", "set key top left Left reverse",
    ]
    plots = []
    for number, (name, points) in enumerate(curves.items(), 1):
        lines += [f"$curve{number} << END", *(" ".join(map(str, point)) for point in points), "END"]
        plots += [f"$curve{number} using 1:3 with linespoints lc {number} pt 7 ps 0.6 lw 2 "
                  f"title '{name}'",
                  f"$curve{number} using 1:2 with lines lc {number} notitle"]
    run(["gnuplot"], given="\n".join([*lines, "plot " + ", ".join(plots), ""]))


def sweep(plot: Path, lab: Lab) -> list[Row]:
    entries = {
        "Shrike, memif": (lab.shrike(STRINGS, Link.MEMIF), Link.MEMIF, UNPIPELINED_ON_MEMIF),
        "Shrike, veth": (lab.shrike(STRINGS, Link.VETH), Link.VETH, UNPIPELINED),
        **{f"{name}, veth": (peer, Link.VETH, UNPIPELINED)
           for name, peer in lab.peers(STRINGS, Link.VETH).items()},
    }
    tops = {name: float(server.time(flags, link)["requests_per_second"])
            for name, (server, link, flags) in entries.items()}
    curves: dict[str, list[Point]] = {name: [] for name in entries}
    for percent in LOAD_PERCENTS:
        runs = [{name: server.time([*flags, "--rate", str(tops[name] * percent / 100)], link, 0.6)
                 for name, (server, link, flags) in entries.items()}
                for _ in range(lab.setup.runs)]
        for name, points in curves.items():
            rate, p50, p99 = (median(float(results[name][metric]) for results in runs)
                              for metric in ("requests_per_second", "p50_us", "p99_us"))
            points.append((rate, p50, p99))
    draw(curves, plot)
    return [Row(f"L.latency.{number}.{percent}", f"{name}: p99 at {rate:,.0f} a second", "µs", p99)
            for number, (name, points) in enumerate(curves.items(), 1)
            for percent, (rate, _, p99) in zip(LOAD_PERCENTS, points)]


def experiments(plot: Path) -> list[Experiment]:
    return [Experiment("L.latency", "Latency against load", partial(sweep, plot), STRINGS)]
