"""The data that rows run on."""

from .model import GB, Data

TIMELINE_LENGTH = 800
SERIES_LENGTH = 10_000


def timelines(keys: int, length: int = TIMELINE_LENGTH, *flags: str) -> Data:
    return Data(keys, ("--workload", "deliver", "--length", str(length), *flags))


def length_of(data: Data) -> int:
    return int(data.shape[data.shape.index("--length") + 1])


TIMELINES = timelines(50_000)

# The long ones hold about 16 million entries each, to bound the time that loading takes.
TIMELINE_VARIANTS = {
    "3": ("lists of 3", timelines(50_000, 3)),
    "50": ("lists of 50", timelines(50_000, 50)),
    "3000": ("lists of 3,000", timelines(5_000, 3_000)),
    "million": ("lists of a million", timelines(16, 1_000_000)),
    "dense": ("an ID a second", timelines(20_000, TIMELINE_LENGTH, "--gap-ms", "1000")),
    "sparse": ("an ID a day", timelines(20_000, TIMELINE_LENGTH, "--gap-ms", "86400000")),
    "late": ("10% of IDs out of order", timelines(20_000, TIMELINE_LENGTH, "--late", "10")),
    "records": ("20-byte records", timelines(20_000, TIMELINE_LENGTH, "--records")),
    "right": ("RPUSHX", timelines(20_000, TIMELINE_LENGTH, "--right")),
}

STRINGS = Data(1_000_000, ("--workload", "get"))
SHORT_LISTS = timelines(1_000_000, 3)
CLUSTERS = {number: Data(1_000_000, ("--workload", f"cluster{number}"), memory=2 * GB)
            for number in (52, 18, 12)}


def series(peer_load: str) -> Data:
    return Data(200, ("--workload", "btree", "--length", str(SERIES_LENGTH)),
                peer_loads=(peer_load,))


SERIES_AS_SORTED_SETS = series("ZADD series:<key> <each> 0 <time><sample> <end>")
SERIES_AS_HASHES = series("HSET series:<key> <each> <time> <sample> <end>")
