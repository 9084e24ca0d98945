"""Prints rows as text, Markdown or JSON."""

import json
import platform
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Optional

from .model import Row
from .servers import Setup

TABLES = {
    "A": "Kernel clients over veth",
    "B": "The dataplane alone: Shrike over memif, against the peer's unpipelined rate over veth",
    "C": "The store alone: kernel sockets on loopback, pipelined",
    "D": "Memory and predictability",
    "E": "The cluster",
    "W": "Every command, pipelined",
    "X": "Crossing cores",
    "L": "Latency against load",
}


def number(value: float) -> str:
    for size, suffix in (1e6, "M"), (1e3, "k"):
        if value >= 0.9995 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def figure(value: Optional[float], unit: str) -> str:
    if value is None:
        return ""
    digits = f"{value:,.0f}" if value >= 999.5 and unit != "/s" else number(value)
    return digits + (unit if unit in ("/s", "x", "%", "") else f" {unit}")


def target(row: Row) -> str:
    if row.target is None:
        return ""
    bound = figure(row.target.bound, "x" if row.target.on_ratio else row.unit)
    return f"≤ {bound}" if row.target.at_most else bound


def cells(row: Row, peers: list[str]) -> dict[str, str]:
    limit = figure(row.limit, row.unit)
    busy = row.generator_busy
    return {
        "Row": row.name,
        "Work": row.title,
        "Shrike" if not row.name.startswith("L.") else "Latency": figure(row.shrike, row.unit),
        **{name: figure(row.peers.get(name), row.unit) for name in peers},
        "Ratio": figure(row.ratio, "x"),
        "Target": target(row),
        "Met": {True: "yes", False: "NO", None: ""}[row.met],
        "Limit": limit and f"{limit} ({figure(row.against_peer(row.limit), 'x')})",
        "Load busy": "" if busy is None else f"{busy:.0%}",
        "Error": row.error,
    }


def progress_line(row: Row) -> str:
    shown = cells(row, list(row.peers))
    del shown["Row"], shown["Work"]
    return f"{row.name}: " + ", ".join(f"{name} {text}" for name, text in shown.items() if text)


def table(rows: list[Row], peers: list[str], markdown: bool) -> list[str]:
    peers = list(dict.fromkeys([*peers, *(name for row in rows for name in row.peers)]))
    body = [cells(row, peers) for row in rows]
    columns = [name for name in body[0] if any(line[name] for line in body)]
    grid = [columns, *([line[name] for name in columns] for line in body)]
    if markdown:
        grid.insert(1, ["---"] * len(columns))
        return ["| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |"
                for line in grid]
    widths = [max(map(len, column)) for column in zip(*grid)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in grid]


def method(setup: Setup) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    scale = "" if setup.scale == 1 else f", data scaled by {setup.scale:g}"
    return (f"{len(models)} CPUs ({', '.join(sorted(set(models)))}), Linux {platform.release()}. "
            f"Server on CPU {setup.server_cpu}, load on CPU {setup.load_cpu}. "
            f"Medians of {setup.runs} interleaved runs of {setup.seconds:g} s{scale}.")


def as_text(rows: list[Row], setup: Setup, markdown: bool) -> str:
    lines = [method(setup)]
    for letter, group in groupby(rows, key=lambda row: row.name[0]):
        heading = f"{letter}. {TABLES[letter]}"
        lines += ["", f"## {heading}" if markdown else heading, ""]
        lines += table(list(group), list(setup.peers), markdown)
    return "\n".join(lines)


def as_json(rows: list[Row], setup: Setup) -> str:
    return json.dumps({"method": method(setup),
                       "rows": [{**asdict(row), "ratio": row.ratio, "met": row.met}
                                for row in rows]}, indent=1)
