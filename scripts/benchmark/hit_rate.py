"""Table D's rows on the hit rate of a full cache, against peers with the same resident memory."""

import sys
from functools import partial
from pathlib import Path

from .experiment import Experiment
from .model import MB, Link, Row, Target
from .servers import LOAD_TIMEOUT_SECONDS, PORT, Lab, Server
from .system import run

MEMORY = 256 * MB
VALUE_BYTES = 1000
KEYS = 2_000_000  # eight times what fits
REQUESTS = {0.7: 1_500_000, 0.9: 2_400_000, 1.1: 4_500_000}  # by skew: enough to fill it twice
POLICIES = "allkeys-lru", "allkeys-lfu"


def hit_rate(server: Server, requests: int, skew: float) -> float:
    client = [sys.executable, Path(__file__).with_name("look_aside.py"), "127.0.0.1", PORT,
              server.setup.scaled(KEYS), server.setup.scaled(requests), skew, VALUE_BYTES]
    with server.running():
        return 100 * float(run(server.process.beside([str(word) for word in client]),
                               LOAD_TIMEOUT_SECONDS))


def matching_maxmemory(lab: Lab, name: str, resident: int) -> int:
    """A peer's limit leaves out its allocator's waste and its program, which a trial shows."""
    peer = lab.start_peer(name, "--maxmemory", str(resident), "--maxmemory-policy", POLICIES[0])
    peer.generate(["--preload-only", "--keys", str(3 * resident // VALUE_BYTES // 2), "--load",
                   f"SET key:00000000<key> <value:{VALUE_BYTES}> => ?"])
    excess = peer.process.peak_resident_bytes() - resident
    lab.stop(peer)
    return resident - excess


def compare(name: str, title: str, skew: float, lab: Lab) -> list[Row]:
    server = lab.start_shrike(Link.LOOPBACK, lab.setup.scaled_memory(MEMORY))
    hits = Row(name, title, "%", hit_rate(server, REQUESTS[skew], skew), target=Target(1))
    by_policy = {policy: Row(f"{name}.{policy[-3:]}", f"The same, against {policy}", "%",
                             hits.shrike) for policy in POLICIES}
    resident = server.process.peak_resident_bytes()
    sizes = Row(f"{name}.resident", "Peak resident memory in that run", "MB", resident / MB,
                lower_is_better=True)
    lab.stop(server)
    for peer_name in lab.setup.peers:
        limit = matching_maxmemory(lab, peer_name, resident)
        for policy in POLICIES:
            peer = lab.start_peer(peer_name, "--maxmemory", str(limit),
                                  "--maxmemory-policy", policy)
            by_policy[policy].peers[peer_name] = hit_rate(peer, REQUESTS[skew], skew)
            sizes.peers[peer_name] = peer.process.peak_resident_bytes() / MB
            lab.stop(peer)
        hits.peers[peer_name] = max(row.peers[peer_name] for row in by_policy.values())
    return [hits, *by_policy.values(), sizes]


def experiments() -> list[Experiment]:
    titles = {skew: f"Hit rate at Zipf {skew}, against the better of LRU and LFU"
              for skew in REQUESTS}
    return [Experiment(f"D.hits.{skew}", title, partial(compare, f"D.hits.{skew}", title, skew))
            for skew, title in titles.items()]
