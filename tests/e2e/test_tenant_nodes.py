"""What tenants change for a whole node: who gets in, and who loses keys when it is full."""

import io
import socket

import pytest

from boxes import Boxes
from cluster_maps import report_of
from harness import wait_until
from tenants import MB, SHUT, WRONGPASS, apply, fill, is_closed, login, number, spec
from wire import Wire, encode, read_reply


def test_a_full_node_spares_a_tenant_within_its_quota(start_node):
    node = start_node("--no-auth", transport="listen", cores=2, memory="96mb")
    apply(node, spec("a", memory=8 * MB), spec("b"))
    a, b = login(node, "a"), login(node, "b")
    fill(a, 700, 10_000)
    assert set(fill(b, 1500, 60_000)) == {"OK"} and number(b, "evicted_keys") > 0

    b.call("SET", "page", "v" * 50_000)
    hoarders = [login(node, "b") for _ in range(100)]
    for hoarder in hoarders:
        hoarder.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        hoarder.send(*[["GET", "page"]] * 200)
    operator = Wire(node)
    wait_until(lambda: number(operator, "evicted_clients") > 0)
    assert a.call("DBSIZE") == 700 and a.call("GET", "k0") == b"v" * 10_000


def test_a_node_that_gives_up_slots_evicts_nothing_within_a_quota():
    with Boxes() as boxes:
        old, new = boxes.start_node("--no-auth"), boxes.start_node("--no-auth")
        for node in old, new:
            apply(node, spec("a", memory=MB))
        boxes.deal([old])
        a = login(old, "a")
        assert set(fill(a, 800)) == {"OK"}
        boxes.move([old, new, new, new])
        wait_until(lambda: number(a, "used_memory") < MB / 3)
        assert number(a, "evicted_keys") == 0
        assert a.call("DBSIZE") + login(new, "a").call("DBSIZE") == 800
        wait_until(lambda: report_of(old) and number(a, "maxmemory") == MB / 4)


def ask_by_datagram(node, *commands):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(10)
        udp.sendto(b"12345678" + b"".join(encode(*words) for words in commands),
                   (node.host, node.port))
        stream = io.BytesIO(udp.recv(65536)[8:])
    return [read_reply(stream) for _ in commands]


def test_tenants_shut_the_default_user_on_tcp_and_udp(start_node):
    node = start_node("--udp-allow", "127.77.0.1/32", cores=2)
    before = Wire(node)
    assert before.call("SET", "k", "operator's") == "OK"
    assert ask_by_datagram(node, ["GET", "k"]) == [b"operator's"]
    apply(node, spec("a"), spec("slow", rate=1))
    assert is_closed(before) and ask_by_datagram(node, ["GET", "k"]) == [SHUT]
    assert Wire(node).pipeline(["AUTH", "default", ""], ["AUTH", "x"], ["RESET"],
                               ["GET", "k"]) == [WRONGPASS, WRONGPASS, "RESET", SHUT]

    datagram = ["AUTH", "a", "pw"], ["GET", "k"], ["SET", "k", "a"]
    assert ask_by_datagram(node, *datagram)[0].startswith("TRYAGAIN")
    wait_until(lambda: ask_by_datagram(node, *datagram) == ["OK", None, "OK"])
    assert ask_by_datagram(node, ["GET", "k"]) == [SHUT]
    wait_until(lambda: "rate limit" in ask_by_datagram(node, ["AUTH", "slow", "pw"], ["PING"])[1])
    apply(node)
    assert Wire(node).call("GET", "k") == b"operator's"


@pytest.mark.parametrize("transport", ["listen", "dpdk"])
def test_connections_that_have_not_logged_in_keep_nobody_out(start_node, transport):
    node = start_node("--maxclients", 20, transport=transport, memory="128mb")
    apply(node, spec("greedy", connections=2), spec("quiet"))
    served = [login(node, "greedy") for _ in range(2)]
    strangers = [Wire(node) for _ in range(18)]
    assert all("for this user" in wire.call("AUTH", "greedy", "pw") for wire in strangers)
    served += [login(node, "quiet") for _ in range(18)]
    assert all(is_closed(wire) for wire in strangers)
    assert Wire(node).read() == "ERR max number of clients reached"
    assert {wire.call("PING") for wire in served} == {"PONG"}
