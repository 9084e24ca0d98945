"""The rows of tables A, B and C."""

from . import datasets
from .datasets import SHORT_LISTS, STRINGS, TIMELINES
from .experiment import Experiment
from .model import Link, commands, depth
from .speed import Race

PIPELINED = depth(16, 128)
UNPIPELINED = depth(64, 1)
# More clients than a kernel needs, so that both ends of the link always have a full burst.
UNPIPELINED_ON_MEMIF = depth(512, 1)

GET = ("--workload", "get")
SET = ("--workload", "set")
READ = ("--workload", "read")
VALUE_SIZE = 32
PAGE_SIZE = 1296  # a string that takes as many bytes as an array of 50 IDs


def table_a() -> list[Race]:
    link = Link.VETH
    return [
        Race("A.fanout", "Fan-out: pipelined LPUSHX + LTRIM", TIMELINES, link, PIPELINED, 5,
             reply_size=0),
        Race("A.lfanout", "Fan-out: LFANOUT of 4,000 keys, against the peer's LPUSHX + LTRIM",
             TIMELINES, link, ("--workload", "lfanout", *depth(4, 2)), 20, peer_flags=PIPELINED,
             reply_size=0, metric="keys_per_second"),
        Race("A.get", "GET, 64 connections", STRINGS, link, GET + UNPIPELINED, 2,
             reply_size=VALUE_SIZE),
        Race("A.set", "SET, 64 connections", STRINGS, link, SET + UNPIPELINED, 2, reply_size=0),
        Race("A.lpush", "LPUSH, 64 connections", SHORT_LISTS, link,
             commands("LPUSH timeline:<key> <id> => :4..") + UNPIPELINED, 2, reply_size=0),
        Race("A.lrange", "LRANGE of 50, 64 connections", TIMELINES, link, READ + UNPIPELINED, 2,
             reply_size=PAGE_SIZE),
        Race("A.round-trip", "Round trip of a GET, one connection", STRINGS, link,
             GET + depth(1, 1), 3, reply_size=VALUE_SIZE, metric="p50_us"),
        Race("A.large-replies", "Pipelined replies of 1.3 KB", TIMELINES, link, READ + PIPELINED,
             reply_size=PAGE_SIZE),
        *(Race(f"A.fanout-{name}", f"Fan-out: {title}", data, link, PIPELINED, 5)
          for name, (title, data) in datasets.TIMELINE_VARIANTS.items()),
    ]


def table_b() -> list[Race]:
    works = [("GET", STRINGS, GET, VALUE_SIZE), ("SET", STRINGS, SET, 0),
             ("LPUSHX", SHORT_LISTS, commands("LPUSHX timeline:<key> <id> => :4.."), 0)]
    return [Race(f"B.{protocol.lower()}-{command.lower()}", f"{command} over {protocol}", data,
                 Link.MEMIF, flags + UNPIPELINED_ON_MEMIF + protocol_flags, target,
                 peer_flags=flags + UNPIPELINED, reply_size=reply_size)
            for protocol, protocol_flags, target in (("TCP", (), 50), ("UDP", ("--udp",), 75))
            for command, data, flags, reply_size in works]


def btree_races() -> list[Race]:
    badd = "BADD series:<key> <now> <sample> => :0..1"
    bget = "BGET series:<key> <time> => $8"
    sorted_set = "sorted set", "zset", datasets.SERIES_AS_SORTED_SETS, 3
    hash_ = "hash", "hash", datasets.SERIES_AS_HASHES, 2
    # Reads come first, while both sides hold the same number of samples.
    pairs = [
        (sorted_set, bget, "ZRANGEBYLEX series:<key> [<time> + LIMIT 0 1 => *1"),
        (sorted_set, "BRANGE series:<key> 50 START <time> => *2..100",
         "ZRANGEBYLEX series:<key> [<time> + LIMIT 0 50 => *1..50"),
        (sorted_set, badd, "ZADD series:<key> 0 <now><sample> => :0..1"),
        (hash_, bget, "HGET series:<key> <time> => $8"),
        (hash_, badd, "HSET series:<key> <now> <sample> => :0..1"),
    ]
    return [Race(f"C.{ours.split()[0].lower()}-{short}",
                 f"{ours.split()[0]}, against {theirs.split()[0]} on a {kind}", data,
                 Link.LOOPBACK, commands(ours) + PIPELINED, target,
                 peer_flags=commands(theirs) + PIPELINED)
            for (kind, short, data, target), ours, theirs in pairs]


def table_c() -> list[Race]:
    return [
        Race("C.lrange", "LRANGE of 50 on timelines", TIMELINES, Link.LOOPBACK, READ + PIPELINED, 4,
             reply_size=PAGE_SIZE),
        *btree_races(),
        *(Race(f"C.cluster{number}", f"Strings like Twitter's cluster {number}", data,
               Link.LOOPBACK, PIPELINED, 2) for number, data in datasets.CLUSTERS.items()),
    ]


def experiments() -> list[Experiment]:
    return [race.experiment() for race in table_a() + table_b() + table_c()]
