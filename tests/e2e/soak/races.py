"""Makes all of a node's threads work at once, for ThreadSanitizer to watch."""

import contextlib
import itertools
import random
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenants
from boxes import Boxes
from wire import Error, Wire

SECONDS = 15
ACCEPT_ALL = struct.pack("=HBBI", 0x06, 0, 0, 65535)  # in BPF
COMMANDS = [
    "SET s# v EX 1", "SET s# BIG", "GET s#", "MSET s# 1 s# 2", "MGET s# s# s#", "DEL s# l# h#",
    "RPUSH l# 1 2 BIG", "LRANGE l# 0 9", "LMOVE l# l# LEFT RIGHT", "LFANOUT LEFT 20 7 l# l# l#",
    "HSET h# f v", "HGETALL h#", "SADD e# 1 a", "SUNIONSTORE e# e# e#", "ZADD z# 1 a",
    "RENAME s# s#", "COPY l# l# REPLACE", "WATCH s#;MULTI;INCR n#;SET s# BIG;EXEC",
    "SCAN 0", "RANDOMKEY", "DBSIZE", "INFO", "CLIENT SETNAME c#", "CLIENT LIST",
]
OPERATOR_COMMANDS = [
    "INFO everything", "CLIENT LIST", "CLIENT KILL USER limited", "CONFIG RESETSTAT",
    "CONFIG SET slowlog-log-slower-than #", "CONFIG GET *", "SLOWLOG GET", "SLOWLOG RESET",
    "KEYS l1*", "MEMORY USAGE l#", "FLUSHALL ASYNC",
]
ADMIN_REQUESTS = ["status", "counters", "tenants.get", "config.get", "insight.seal",
                  "insight.collect", "insight.largest", "log", "cluster.report"]


def draw(chance, patterns):
    for line in chance.choice(patterns).split(";"):
        yield ["x" * 20000 if word == "BIG" else word.replace("#", str(chance.randrange(200)))
               for word in line.split()]


def client(box, user, patterns=COMMANDS, count=20):
    """A job that connects, sends pipelines and leaves. Returns how many replies were no error."""
    chance = random.Random(user)

    def job():
        served = 0
        with contextlib.closing(Wire(box)) as wire:
            # Other jobs close its connection.
            with contextlib.suppress(ConnectionError, AssertionError):
                wire.call("AUTH", user, "pw")
                for _ in range(count):
                    commands = [words for _ in range(8) for words in draw(chance, patterns)]
                    served += sum(not isinstance(reply, Error)
                                  for reply in wire.pipeline(*commands))
        return served
    return job


def admin(*boxes):
    def job():
        time.sleep(0.1)
        return sum("error" not in box.ask(op, listener=1)[0]
                   for box in boxes for op in ADMIN_REQUESTS)
    return job


def tenant_changes(*boxes):
    rounds = itertools.count(1)

    def job():
        number = next(rounds)
        for box in boxes:
            tenants.apply(box, tenants.spec("small", memory=(1 + number % 2) * tenants.MB),
                          tenants.spec("limited", rate=2000 + number, connections=3),
                          tenants.spec("passing", generation=number), tenants.spec("large"))
        time.sleep(1)
        return 1
    return job


def run_together(*jobs):
    end = time.monotonic() + SECONDS

    def repeat(job):
        done = job()
        while time.monotonic() < end or (done == 0 and time.monotonic() < end + 4 * SECONDS):
            done += job()
        return done

    with ThreadPoolExecutor(len(jobs)) as pool:
        done = list(pool.map(repeat, jobs))
    print("done by each job:", done)
    assert all(done)


def clients(box):
    return [*(client(box, user) for user in ("small", "limited", "passing", "large", "default")),
            client(box, "default", OPERATOR_COMMANDS, count=1)]


@pytest.mark.parametrize("transport", ["listen", "dpdk"])
def test_a_node(start_node, transport):
    node = start_node("--no-auth", transport=transport, cores=3, memory="512mb")
    changes = tenant_changes(node)
    changes()

    def capture():
        number = node.ask("capture.start", ACCEPT_ALL, snap_length=128)[0]["id"]
        taken = 0
        for stops in [False] * 5 + [True] * 3:
            time.sleep(0.1)
            taken += len(node.ask("capture.read", id=number, stop=stops)[1])
        return taken

    run_together(changes, admin(node), *clients(node), *[capture] * (transport == "dpdk"))


def test_a_cluster_whose_slots_move():
    with Boxes() as boxes:
        nodes = [boxes.start_node("--no-auth", cores=2, memory="256mb") for _ in range(2)]
        proxy = boxes.start_proxy("--no-auth", cores=2, memory="256mb")
        boxes.deal(nodes)
        changes = tenant_changes(*nodes, proxy)
        changes()

        def move():
            nodes.reverse()
            boxes.move(nodes)
            return 1

        run_together(changes, move, admin(*nodes, proxy), *clients(proxy))
