"""What is measured, and what comes of it."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Optional

MB = 1 << 20
GB = 1 << 30


class Link(Enum):
    """How the load reaches a server."""

    VETH = "veth"          # kernel clients; Shrike's end is its DPDK private link
    LOOPBACK = "loopback"  # kernel sockets at both ends
    MEMIF = "memif"        # DPDK at both ends


@dataclass(frozen=True)
class Data:
    """What servers hold before a measurement, as arguments of shrike-gen."""

    keys: int
    shape: tuple[str, ...] = ()
    loads: tuple[str, ...] = ()
    peer_loads: tuple[str, ...] = ()  # where the peer lacks Shrike's commands
    memory: int = GB


@dataclass(frozen=True)
class Target:
    bound: float
    at_most: bool = False
    on_ratio: bool = True  # else on Shrike's own figure


@dataclass
class Row:
    name: str
    title: str
    unit: str
    shrike: Optional[float] = None
    peers: dict[str, float] = field(default_factory=dict)
    limit: Optional[float] = None  # the figure of a responder that does no work
    lower_is_better: bool = False
    target: Optional[Target] = None
    generator_busy: Optional[float] = None
    error: str = ""

    @property
    def best_peer(self) -> Optional[float]:
        return (min if self.lower_is_better else max)(self.peers.values(), default=None)

    def against_peer(self, figure: Optional[float]) -> Optional[float]:
        """How many times better than the best peer `figure` is."""
        if not figure or not self.best_peer:
            return None
        return self.best_peer / figure if self.lower_is_better else figure / self.best_peer

    @property
    def ratio(self) -> Optional[float]:
        return self.against_peer(self.shrike)

    @property
    def met(self) -> Optional[bool]:
        if self.target is None:
            return None
        figure = self.ratio if self.target.on_ratio else self.shrike
        if figure is None:
            return None
        return figure <= self.target.bound if self.target.at_most else figure >= self.target.bound


def repeated(flag: str, *values: str) -> tuple[str, ...]:
    return tuple(word for value in values for word in (flag, value))


def commands(*templates: str) -> tuple[str, ...]:
    return repeated("--command", *templates)


def depth(connections: int, pipeline: int) -> tuple[str, ...]:
    return "--connections", str(connections), "--pipeline", str(pipeline)
