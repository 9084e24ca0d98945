"""Every command beside the peer, at three sizes and over two transports."""

from dataclasses import dataclass
from statistics import geometric_mean

from . import wide_commands
from .experiment import Experiment
from .model import Data, Link, Row, Target, commands, depth
from .speed import Race

KEYS = 500
TIME_SHARE = 0.04
CONNECTIONS = 4
PIPELINE = 64
WORST_SHOWN = 10
TRANSPORTS = {"listen": Link.LOOPBACK, "dpdk": Link.VETH}


@dataclass(frozen=True)
class Size:
    name: str
    items: int
    value: int

    def sides(self, line: str) -> tuple[str, str]:
        """A line's template for Shrike, and for the peer."""
        filled = line.format(v=f"<value:{self.value}>", n=self.items, mid=self.items // 2)
        ours, _, theirs = filled.partition(" | ")
        return ours, theirs or ours

    def data(self) -> Data:
        ours, theirs = zip(*map(self.sides, wide_commands.LOADS))
        return Data(KEYS, ("--length", str(self.items)), tuple(ours), tuple(theirs))


SIZES = Size("small", 8, 16), Size("usual", 100, 300), Size("large", 1000, 3000)


def races(size: Size, lines: str, pipeline: int) -> list[Race]:
    found = []
    for line in lines.strip().splitlines():
        label = line.split()[0].rstrip(":;")
        ours, theirs = size.sides(line.removeprefix(f"{label}: "))
        names = " + ".join(command.split()[0] for command in ours.split(";"))
        if label == "CLIENT":
            label = "-".join(line.split()[:2])
        found += [Race(f"W.{transport}.{size.name}.{label.lower()}",
                       f"{names}, {size.name}, {transport}", size.data(), link,
                       commands(ours) + depth(CONNECTIONS, pipeline), 1,
                       peer_flags=commands(theirs) + depth(CONNECTIONS, pipeline),
                       time_share=TIME_SHARE)
                  for transport, link in TRANSPORTS.items()]
    return found


def experiments() -> list[Experiment]:
    found = races(SIZES[1], wide_commands.UNSIZED, PIPELINE)
    for size in SIZES:
        found += races(size, wide_commands.SIZED, PIPELINE)
        found += races(size, wide_commands.LINEAR, max(2, PIPELINE * SIZES[0].items // size.items))
    return [race.experiment() for race in found]


def mean_row(name: str, title: str, rows: list[Row]) -> list[Row]:
    ratios = [row.ratio for row in rows if row.name.startswith(name) and row.ratio]
    if not ratios:
        return []
    below = sum(ratio < 1 for ratio in ratios)
    return [Row(name, f"Geometric mean of {len(ratios)} rows, {title}; {below} below 1x", "x",
                geometric_mean(ratios), target=Target(2, on_ratio=False))]


def summarise(rows: list[Row], keep_all: bool) -> list[Row]:
    """For each transport: the means, then the rows from the worst up."""
    summary = []
    for transport in TRANSPORTS:
        prefix = f"W.{transport}"
        summary += mean_row(prefix, transport, rows)
        for size in SIZES:
            summary += mean_row(f"{prefix}.{size.name}", f"{size.name}, {transport}", rows)
        ranked = sorted((row for row in rows if row.name.startswith(prefix)),
                        key=lambda row: row.ratio or 0)
        summary += ranked if keep_all else ranked[:WORST_SHOWN]
    return summary
