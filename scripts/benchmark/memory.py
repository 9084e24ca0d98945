"""Table D's rows on memory."""

from functools import partial
from typing import Optional

from . import datasets
from .experiment import Experiment
from .model import GB, Data, Link, Row, Target, commands, depth
from .servers import Lab, Server

DELIVERIES_FOR_EACH_LIST = 10

SHIFT_MEMORY = 2 * GB
SMALL_VALUE = 200
LARGE_VALUE = 4000
GROUP = 10  # of small values that are written together; the first of each stays in use
SAMPLES = 100_000


def bytes_for_each(name: str, title: str, data: Data, items: int, target: Optional[Target],
                   lab: Lab) -> list[Row]:
    keys = lab.setup.scaled(data.keys)

    def used(server: Server) -> float:
        if "deliver" in data.shape:
            # A list in use has a partly filled block at each end, which a fresh one has not.
            server.generate(["--requests", str(keys * DELIVERIES_FOR_EACH_LIST), *depth(4, 128)])
        with server.running():
            memory, = server.info("used_memory")
        return (memory - server.empty_memory) / (keys * items)

    shrike = used(lab.shrike(data, Link.VETH))
    peers = {peer: used(server) for peer, server in lab.peers(data, Link.LOOPBACK).items()}
    return [Row(name, title, "B", shrike, peers, lower_is_better=True, target=target)]


def density(name: str, title: str, data: Data, items: int, target: Optional[Target]) -> Experiment:
    return Experiment(name, title, partial(bytes_for_each, name, title, data, items, target), data)


def share_present(server: Server, key: str, size: int, flags: list[str]) -> float:
    """Samples keys, and tells hits from misses by the bytes that come back."""
    result = server.generate([*commands(f"GET {key}"), "--requests", str(SAMPLES), *depth(4, 64),
                              *flags])
    miss, hit = len("$-1\r\n"), len(f"${size}\r\n\r\n") + size
    return (float(result["reply_bytes"]) / SAMPLES - miss) / (hit - miss)


def shift_sizes(server: Server, memory: int) -> tuple[float, float]:
    """Fills memory with small values, then with large ones while a tenth of the small stay in use.

    Returns the peak resident memory and the bytes of live keys and values, as shares of `memory`.
    """
    groups = memory // (SMALL_VALUE * GROUP * 5 // 4)
    large_keys = 2 * memory // LARGE_VALUE
    small_flags = ["--keys", str(groups), "--length", str(GROUP)]
    large_flags = ["--keys", str(large_keys), "--length", str(groups)]
    # A peer may refuse a write when its sampling finds no key to evict.
    stored = "?" if server.name in server.setup.peers else "+"
    server.generate(["--preload-only", *small_flags, "--load",
                     f"MSET <each> s:<key>:<item> <value:{SMALL_VALUE}> <end> => {stored}"])
    server.generate([*commands(f"25% SET l:<key> <value:{LARGE_VALUE}> => {stored}",
                               "75% GET s:<item>:00000000"),
                     "--requests", str(4 * large_keys), *large_flags, *depth(4, 64)])
    small = groups * GROUP * share_present(server, "s:<key>:<item>", SMALL_VALUE, small_flags)
    large = large_keys * share_present(server, "l:<key>", LARGE_VALUE, large_flags)
    live = (small * (len("s:00000000:00000000") + SMALL_VALUE) +
            large * (len("l:00000000") + LARGE_VALUE))
    return server.process.peak_resident_bytes() / memory, live / memory


def shift(lab: Lab) -> list[Row]:
    memory = lab.setup.scaled_memory(SHIFT_MEMORY)
    peak, live = shift_sizes(lab.start_shrike(Link.VETH, memory), memory)
    rows = [Row("D.shift.peak", "Peak resident memory while value sizes shift, of the limit", "%",
                100 * peak, lower_is_better=True, target=Target(100, at_most=True, on_ratio=False)),
            Row("D.shift.live", "Live data after that shift, of the limit", "%", 100 * live,
                target=Target(85, on_ratio=False))]
    for name in lab.setup.peers:
        lab.clear()
        peer = lab.start_peer(name, "--maxmemory", str(memory), "--maxmemory-policy", "allkeys-lru")
        for row, share in zip(rows, shift_sizes(peer, memory)):
            row.peers[name] = 100 * share
    return rows


def experiments() -> list[Experiment]:
    return [
        density("D.id", "Bytes for each ID in timelines", datasets.TIMELINES,
                datasets.TIMELINE_LENGTH, Target(2)),
        *(density(f"D.id-{name}", f"Bytes for each entry: {title}", data, datasets.length_of(data),
                  None) for name, (title, data) in datasets.TIMELINE_VARIANTS.items()),
        density("D.sample", "Bytes for each BTree sample, against a sorted set",
                datasets.SERIES_AS_SORTED_SETS, datasets.SERIES_LENGTH, Target(4)),
        density("D.string", "Bytes for each string, key 16 and value 32", datasets.STRINGS, 1,
                Target(64, at_most=True, on_ratio=False)),
        Experiment("D.shift", "Resident memory and live data while value sizes shift", shift),
    ]
