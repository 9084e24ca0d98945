"""A proxy before real nodes acts as one server."""

import itertools
import random
import socket
import threading
import time

import pytest

import test_clients
from boxes import Boxes, key_in
from cluster_maps import SECRET
from differential import FAMILIES, server
from differential.draw import Draw, flatten
from differential.replies import Connection
from differential.runner import Pair, Redis, generators_of
from harness import wait_until
from scripted_node import sign
from tenants import apply, login, spec
from wire import Wire, encode

MB = 1 << 20
TRANSACTION_WORDS = b"multi", b"exec", b"discard", b"unwatch"


@pytest.fixture(scope="module")
def boxes():
    with Boxes() as boxes:
        for cores in (1, 2, 1):
            boxes.start_node(cores=cores, memory="256mb")
        boxes.start_proxy(cores=2, memory="256mb")
        boxes.deal(boxes.nodes)
        yield boxes


@pytest.fixture
def proxy(boxes):
    assert boxes.proxies[0].client().flushall()
    return boxes.proxies[0]


class TaggedDraw(Draw):
    def key(self, family):
        return b"{one}" + super().key(family)


@pytest.mark.parametrize("protocol", [2, 3])
def test_random_commands_in_one_slot_get_the_replies_of_redis(proxy, protocol):
    draw = TaggedDraw(f"proxy/{protocol}")
    generators = generators_of(set(FAMILIES) - {server})
    with Redis() as reference:
        pair, judge = Pair(proxy, reference, f"protocol {protocol}"), Connection(reference)

        def fits(words, in_transaction):
            marker, keys = judge.call("command", "getkeys", *words)
            if marker == "-":
                return not in_transaction or words[0].lower() in TRANSACTION_WORDS
            return all(key.startswith(b"{one}") for _, key in keys)

        pair.check(["hello", protocol])
        for size in [1, 1, 1, 4, 16, 100] * 12:
            commands = [flatten(each) for _ in range(size) for each in draw.commands(generators)]
            has_multi = any(words[0].lower() == b"multi" for words in commands)
            pair.check(*(words for words in commands if fits(words, has_multi)), ["discard"])
        pair.check_keyspace()


@pytest.mark.parametrize("protocol", [2, 3])
def test_split_commands_get_the_replies_of_a_lone_node(proxy, start_node, protocol):
    draw = random.Random(protocol)

    def keys(prefix):
        count = draw.choice([1, 2, 3, 5, 40] * 8 + [9000])
        return [f"{prefix}{draw.randrange(60)}" for _ in range(count)]

    def lmerge(names):
        bounds = draw.choice([[], ["before", 500], ["after", 200, "before", 900], ["after"]])
        return ["lmerge", len(names), *names, draw.choice([0, 5, 1000, -1, "x"]), *bounds]

    makers = [
        lambda: ["mget", *keys("s"), *keys("l")],
        lambda: ["mset", *(word for key in keys("s") for word in (key, draw.randbytes(20)))],
        lambda: [draw.choice(["del", "unlink", "exists", "touch"]), *keys("s")],
        lambda: ["rpush", keys("l")[0], draw.randrange(1000)],
        lambda: ["lfanout", draw.choice(["left", "right", "up"]), 20, draw.randrange(1000),
                 *keys("l")],
        lambda: lmerge(keys(draw.choice("llls"))),
        lambda: draw.choice([["mset", "s1", 1, "s2", 2, "s3"], ["lmerge", 2, "l1", "l2"],
                             ["lmerge", 9, "l1", "l2", 1], ["del", "s1", "s2", "k" * 70_000],
                             ["dbsize"], ["scan", "x"], ["flushall", "never"], ["mget"]]),
    ]
    ours, lone = Connection(proxy), Connection(start_node(transport="listen", memory="128mb"))
    ours.call("hello", protocol), lone.call("hello", protocol)
    for _ in range(15):
        commands = [[word if isinstance(word, bytes) else str(word).encode()
                     for word in draw.choice(makers)()] for _ in range(20)]
        assert ours.pipeline(commands) == lone.pipeline(commands)


def test_commands_and_transactions_over_several_slots_are_refused(proxy):
    wire = Wire(proxy)
    a, b = key_in(0), key_in(3)
    for commands in ([["rename", a, b]], [["msetnx", a, 1, b, 2]], [["watch", a, b]],
                     [["sunionstore", a, b]], [["watch", a], ["watch", b]],
                     [["multi"], ["set", b, 1], ["exec"]],
                     [["multi"], ["set", a, 1], ["set", b, 1], ["exec"]],
                     [["multi"], ["set", a, 1], ["flushall"], ["exec"]]):
        assert wire.pipeline(*commands)[-1].startswith("CROSSSLOT"), commands
    *_, refusal = wire.pipeline(["multi"], ["set", a, 1], ["client", "setname", "n"], ["exec"])
    assert "'client|setname' runs on the proxy" in refusal
    assert wire.pipeline(["dbsize"], ["multi"], ["client", "setname", "n"], ["exec"]) == [
        0, "OK", "QUEUED", ["OK"]]


def test_clients_that_watch_one_key_lose_no_update(proxy):
    def add(pipeline):
        value = int(pipeline.get("count") or 0)
        pipeline.multi()
        pipeline.set("count", value + 1)

    clients = [proxy.client() for _ in range(4)]
    in_parallel(*(lambda client=client: [client.transaction(add, "count") for _ in range(25)]
                  for client in clients))
    assert clients[0].get("count") == b"100"


def in_parallel(*works):
    failures = []

    def guard(work):
        try:
            work()
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=guard, args=[work]) for work in works]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_resharding_gives_no_error_and_keeps_order_and_every_key(boxes, proxy):
    stable = {b"stable:%d" % i for i in range(2000)}
    assert proxy.client().mset(dict.fromkeys(stable, 1))
    lists = [f"list:{i}" for i in range(30)]
    assert Wire(proxy).pipeline(*(["rpush", name, 0] for name in lists)) == [1] * len(lists)
    done = threading.Event()

    def reshard():
        try:
            first, second, third = boxes.nodes
            for nodes in ([second, first], [third, first, first, second], boxes.nodes):
                boxes.move(nodes)
        finally:
            done.set()

    def append(wire=Wire(proxy)):
        for last in itertools.count(3, 3):
            replies = wire.pipeline(*(["rpush", name, last - 2] for name in lists),
                                    ["lfanout", "right", 0, last - 1, *lists],
                                    *(["rpush", name, last] for name in lists))
            assert replies == [last - 1] * len(lists) + [len(lists)] + [last + 1] * len(lists)
            if done.is_set():
                return

    def look(client=proxy.client()):
        while not done.is_set():
            assert sorted(client.scan_iter("stable:*", 100)) == sorted(stable)
            assert client.dbsize() == len(stable) + len(lists)
            assert sorted(client.keys("stable:*")) == sorted(stable)
            assert client.exists(*stable) == len(stable) and client.randomkey()

    in_parallel(reshard, append, look)


def test_values_up_to_max_request_pass(proxy):
    client = proxy.client()
    limit = int(client.config_get("max-request")["max-request"])
    value = random.Random(1).randbytes(MB) * 8
    assert client.set("large", value) and client.get("large") == value
    assert client.mget("missing", "large", "absent", "none") == [None, value, None, None]
    first, refusal, last = Wire(proxy).pipeline(["strlen", "large"], ["set", "k", bytes(limit)],
                                                ["exists", "k"])
    assert (first, last) == (len(value), 0) and "larger than max-request" in refusal


def test_a_client_that_does_not_read_blocks_nobody_and_loses_nothing(proxy):
    value = bytes(2 * MB)
    client, hog = proxy.client(), Wire(proxy)
    assert client.set("{n}large", value)
    # Short replies first, so that the proxy lets it have many requests out.
    assert hog.pipeline(*[["get", "{n}none"]] * 100) == [None] * 100
    sent = client.info()["total_net_output_bytes"]
    hog.send(*[["get", "{n}large"], ["incr", "{n}read"]] * 40)
    wait_until(lambda: client.info()["total_net_output_bytes"] > sent + len(value))
    assert [client.incr("{n}other") for _ in range(100)] == list(range(1, 101))
    assert int(client.get("{n}read") or 0) < 10
    for count in range(1, 41):
        assert (hog.read(), hog.read()) == (value, count)


def test_replies_come_before_the_connection_closes(proxy):
    for ending in (encode("quit"), b"*1\r\n!\r\n", b""):
        wire = Wire(proxy)
        wire.socket.sendall(b"".join(encode("get", i) for i in range(3000)) + ending)
        wire.socket.shutdown(socket.SHUT_WR)
        assert [wire.read() for _ in range(3000)] == [None] * 3000
        assert wire.stream.read().count(b"\r\n") == (ending != b"")


def test_real_clients(proxy):
    test_clients.test_redis_cli(proxy)
    proxy.client().flushall()
    test_clients.test_redis_cli_pipe(proxy)


def test_tenants_keep_their_keys_and_limits(boxes, proxy):
    tenants = spec("a"), spec("b", rate=1000, connections=1), spec("r", read_only=True)
    keys = [f"k{i}" for i in range(20)]
    pairs = {name: [word for key in keys for word in (key, name)] for name in "ab"}
    apply(proxy, *tenants)
    wire = Wire(proxy)
    wire.send(["auth", "a", "pw"], ["mset", *pairs["a"]], ["auth", "b", "pw"], ["mget", *keys],
              ["mset", *pairs["b"]], ["flushall"], ["auth", "a", "pw"], ["mget", *keys])
    # The nodes hear of the tenants later than the proxy, and number them otherwise.
    assert wire.read() == "OK"
    for node in boxes.nodes:
        apply(node, spec("first"), *reversed(tenants))
    assert [wire.read() for _ in range(7)] == ["OK", "OK", [None] * 20, "OK", "OK", "OK",
                                               [b"a"] * 20]
    assert login(proxy, "r").call("mset", *pairs["a"]).startswith("NOPERM")

    limited = login(proxy, "b")
    assert "max number of clients" in Wire(proxy).call("auth", "b", "pw")
    began = time.monotonic()
    assert limited.pipeline(*[["incr", "n"]] * 400) == list(range(1, 401))
    assert time.monotonic() - began > 0.2

    # A name that is used again starts empty, though the proxy still has links of the old one.
    for box in (proxy, *boxes.nodes):
        apply(box, spec("a", generation=2))
    assert login(proxy, "a").call("dbsize") == 0
    for box in (proxy, *boxes.nodes):
        apply(box)


def test_internal_commands_need_the_cluster_secret(boxes):
    nonce = bytes(16)
    opening = nonce + sign(SECRET, b"O", nonce)
    for box in (boxes.nodes[0], boxes.proxies[0]):
        wire = Wire(box)
        for words in (["RESUME"], ["EXPECT", bytes(8)], ["JOIN", bytes(88), bytes(32)],
                      ["OPEN", nonce + sign(b"a guess", b"O", nonce)], []):
            assert wire.call("PEER", *words).startswith("ERR unknown command")
        assert b"peer" not in wire.call("command", "list")

    # What was overheard on one connection is of no use on another.
    purpose = bytes([1, 1, 2]).ljust(24, b"\0") + b"default".ljust(64, b"\0")
    first, second = Wire(boxes.nodes[0]), Wire(boxes.nodes[0])
    proof = sign(SECRET, b"J", first.call("PEER", "OPEN", opening)[:16], purpose)
    second.call("PEER", "OPEN", opening)
    assert second.call("PEER", "JOIN", purpose, proof).startswith("ERR unknown command")
    assert first.pipeline(["PEER", "JOIN", purpose, proof], ["PEER", "RESUME"]) == ["OK", "OK"]


def test_a_proxy_without_a_map_says_so():
    with Boxes() as boxes:
        wire = Wire(boxes.start_proxy())
        assert wire.call("ping") == "PONG"
        for command in (["get", "k"], ["mset", "a", 1, "b", 2], ["dbsize"], ["watch", "k"]):
            assert wire.call(*command).startswith("TRYAGAIN the proxy has no cluster map yet")
