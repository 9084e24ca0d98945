"""Times one kind of work on Shrike, its peers and the responder, in interleaved runs."""

from dataclasses import dataclass
from statistics import median
from typing import Optional

from .experiment import Experiment
from .model import Data, Link, Row, Target
from .servers import Lab, Result, Server

UNITS = {"requests_per_second": "/s", "keys_per_second": "/s", "p50_us": "µs"}


@dataclass(frozen=True)
class Race:
    name: str
    title: str
    data: Data
    link: Link
    flags: tuple[str, ...]
    target: Optional[float] = None
    peer_flags: tuple[str, ...] = ()  # where they differ from Shrike's
    reply_size: Optional[int] = None  # the responder's; None to leave it out
    metric: str = "requests_per_second"
    time_share: float = 1

    def experiment(self) -> Experiment:
        return Experiment(self.name, self.title, self.measure, self.data)

    def measure(self, lab: Lab) -> list[Row]:
        peer_link = Link.VETH if self.link is Link.MEMIF else self.link
        shrike = lab.shrike(self.data, self.link)
        peers = lab.peers(self.data, peer_link)
        entries = [(shrike, self.flags, self.link)]
        entries += [(peer, self.peer_flags or self.flags, peer_link) for peer in peers.values()]
        responder = None
        if self.reply_size is not None:
            responder = lab.start_responder(self.link, self.reply_size)
            responder.describe(self.data)
            entries.append((responder, (*self.flags, "--no-check"), self.link))

        results: dict[Server, list[Result]] = {server: [] for server, _, _ in entries}
        for _ in range(lab.setup.runs):
            for server, flags, link in entries:
                results[server].append(server.time(flags, link, self.time_share))
        if responder is not None:
            lab.stop(responder)

        def figure(server: Server, metric: str = self.metric) -> float:
            return median(float(result[metric]) for result in results[server])

        return [Row(self.name, self.title, UNITS[self.metric], figure(shrike),
                    peers={name: figure(peer) for name, peer in peers.items()},
                    limit=figure(responder) if responder else None,
                    lower_is_better=self.metric == "p50_us",
                    target=Target(self.target) if self.target else None,
                    generator_busy=figure(shrike, "busy_share"))]
