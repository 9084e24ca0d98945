"""Large requests and replies, back-pressure, and a full store."""

import contextlib
import random
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from wire import Error, Wire, encode

MB = 1 << 20


def test_a_client_that_does_not_read_is_held_back_and_then_gets_every_reply_in_order(node):
    slow, other = Wire(node), Wire(node)
    values = {f"big{i}": bytes([65 + i]) * 300_000 for i in range(6)}
    for key, value in values.items():
        other.call("SET", key, value)
    rounds = [(f"big{i % 6}", f"count{i % 7}") for i in range(420)]
    slow.send(*(command for big, count in rounds for command in [("GET", big), ("INCR", count)]))

    wait_until(lambda: other.call("GET", "count0"))
    assert int(other.call("GET", "count0")) < 40
    for i, (big, _) in enumerate(rounds):
        assert (slow.read() == values[big], slow.read()) == (True, i // 7 + 1)


def test_a_whole_pipeline_can_be_sent_before_any_reply_is_read(node):
    wire = Wire(node)
    key = "k" * 200
    wire.call("SET", key, "v" * 200)
    wire.socket.sendall(encode("GET", key) * 50_000)
    expected = b"$200\r\n" + b"v" * 200 + b"\r\n"
    assert wire.stream.read(len(expected) * 50_000) == expected * 50_000


def test_many_large_transfers_take_turns(node):
    value = random.Random(1).randbytes(4 * MB)

    def set_and_get(wire):
        return wire.call("SET", "shared", value), wire.call("GET", "shared") == value

    wires = [Wire(node) for _ in range(40)]
    with ThreadPoolExecutor(len(wires)) as pool:
        assert set(pool.map(set_and_get, wires)) == {("OK", True)}


def test_an_oversized_request_is_refused_at_once_and_the_connection_lives_on(node):
    wire = Wire(node)
    request = encode("SET", "key", bytes(20 * MB))
    wire.socket.sendall(encode("SET", "key", "old") + request[:100])
    assert wire.read() == "OK"
    assert "larger than max-request" in wire.read()
    wire.socket.sendall(request[100:])
    assert wire.call("GET", "key") == b"old"


def test_a_transaction_may_hold_large_commands_up_to_the_limit(node):
    wire = Wire(node)
    big = b"x" * (3 * MB)
    replies = wire.pipeline(["MULTI"], ["SET", "a", big], ["GET", "a"], ["EXEC"])
    assert replies[-1] == ["OK", big]
    replies = wire.pipeline(["MULTI"], *[["SET", "b", big]] * 7, ["EXEC"], ["EXISTS", "b"])
    assert any(isinstance(reply, Error) for reply in replies[:-2])
    assert (replies[-2].split()[0], replies[-1]) == ("EXECABORT", 0)


def test_requests_are_answered_after_the_client_has_finished_sending(node):
    wire = Wire(node)
    wire.send(*[("INCR", f"n{i % 3}") for i in range(3000)])
    wire.socket.shutdown(socket.SHUT_WR)
    assert [wire.read() for _ in range(3000)] == [i // 3 + 1 for i in range(3000)]
    assert wire.stream.read() == b""


def test_a_web_page_cannot_run_commands(node):
    wire = Wire(node)
    wire.socket.sendall(b"POST / HTTP/1.1\r\nHost: cache\r\n\r\nSET stolen 1\r\n")
    assert wire.stream.read() == b""
    assert Wire(node).call("EXISTS", "stolen") == 0


def test_connections_past_the_limit_are_told_so(start_node):
    node = start_node("--maxclients", 2, cores=2)
    wires = [Wire(node) for _ in range(2)]
    assert [wire.call("PING") for wire in wires] == ["PONG", "PONG"]
    assert Wire(node).read() == "ERR max number of clients reached"
    wires[0].close()
    wait_until(lambda: b"connected_clients:1\r" in wires[1].call("INFO", "clients"))
    assert Wire(node).call("PING") == "PONG"


def test_idle_clients_time_out(start_node):
    wire = Wire(start_node("--timeout", 1))
    assert wire.call("PING") == "PONG"
    assert wire.stream.read() == b""


@pytest.mark.unsanitized
def test_stalled_uploads_give_way_to_one_that_moves(start_node):
    node = start_node(memory="128mb")
    request = encode("SET", "key", bytes(7 * MB))
    for _ in range(2):
        stalled = node.connect()
        stalled.settimeout(0.5)
        with contextlib.suppress(TimeoutError):
            stalled.sendall(request[:-100])
    wire = Wire(node)
    assert wire.call("PING") == "PONG"
    wire.socket.sendall(request)
    assert wire.read() == "OK"


def fill(wire, size, count):
    value = b"v" * size
    return wire.pipeline(*[("SET", f"fill:{size}:{i}", value) for i in range(count)])


def test_a_full_store_evicts_and_keeps_lists_whole(start_node):
    node = start_node(transport="listen", memory="96mb", cores=2)
    wire = Wire(node)
    ids = [str(i * i).encode() for i in range(3000)]
    for size in (20_000, 900, 100_000):
        wire.pipeline(*[("RPUSH", f"list{i}", *ids) for i in range(20)])
        assert set(fill(wire, size, 40 * MB // size)) == {"OK"}
        for i in range(20):
            items = wire.call("LRANGE", f"list{i}", 0, -1)
            assert items == ids * (len(items) // len(ids))
    assert node.client().info()["evicted_keys"] > 0


@pytest.mark.unsanitized
def test_a_write_that_cannot_fit_changes_nothing(start_node):
    wire = Wire(start_node(transport="listen", memory="96mb"))
    fill(wire, 1000, 1000)
    half = wire.call("SETRANGE", "half", 35 * MB, "x")
    assert wire.call("SETRANGE", "half", 200 * MB, "x").startswith("OOM")
    assert wire.call("COPY", "half", "other").startswith("OOM")
    assert wire.pipeline(["DBSIZE"], ["STRLEN", "half"]) == [1001, half]


def test_a_full_store_that_may_not_evict_still_reads_and_deletes(start_node):
    wire = Wire(start_node("--maxmemory-policy", "noeviction", transport="listen", memory="64mb"))
    wire.call("RPUSH", "list", *range(1000))
    stored = fill(wire, 20_000, 3200).count("OK") + fill(wire, 100, 20_000).count("OK")
    assert wire.call("DBSIZE") == stored + 1 and stored < 23_200
    for write in (["RPUSH", "list", 1], ["LFANOUT", "LEFT", 0, 1, "list"],
                  ["MSET", "a", 1, "b", 2],
                  ["SET", "a", bytes(3 * MB)]):
        assert isinstance(wire.call(*write), Error)
    assert wire.pipeline(["LPOP", "list"], ["LREM", "list", 0, 500], ["LLEN", "list"],
                         ["EXISTS", "a", "b"]) == [b"0", 1, 998, 0]
    wire.call("DEL", *[f"fill:20000:{i}" for i in range(100)])
    assert wire.call("RPUSH", "list", 1) == 999


@pytest.fixture
def full_node(start_node):
    """May not evict, so its buffers cannot grow. Has a string of 20 KB at fill:20000:0."""
    node = start_node("--maxmemory-policy", "noeviction", transport="listen", memory="64mb")
    assert isinstance(fill(Wire(node), 20_000, 3200)[-1], Error)
    return node


def test_a_full_node_refuses_a_transaction_that_it_cannot_queue(full_node):
    wire = Wire(full_node)
    replies = wire.pipeline(["MULTI"], *[["DEL", "fill:20000:0", "k" * 1000]] * 4000, ["EXEC"])
    assert [reply.split()[0] for reply in replies if isinstance(reply, Error)] == [
        "OOM", "EXECABORT"]
    assert wire.call("STRLEN", "fill:20000:0") == 20_000


def test_a_full_node_holds_back_a_client_that_reads_late(full_node):
    wire = Wire(full_node)
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(wire.send, *[["MGET", "fill:20000:0", "k" * 4000]] * 1000)
        time.sleep(0.3)
        assert all(wire.read() == [b"v" * 20_000, None] for _ in range(1000))
        sending.result()


@pytest.mark.unsanitized
def test_open_transactions_cannot_keep_a_full_node_from_replying(full_node):
    holders = [Wire(full_node) for _ in range(100)]
    for holder in holders:
        holder.pipeline(["MULTI"], ["PING"])
    for holder in holders:
        holder.send(["ECHO", "x" * 1000])
        time.sleep(0.002)
    assert Wire(full_node).call("GET", "fill:20000:0") == b"v" * 20_000


def test_a_large_transaction_runs_with_a_large_request_waiting_behind_it(start_node):
    wire, big = Wire(start_node(transport="listen")), b"x" * (2 * MB)
    wire.call("SET", "a", big)
    wire.send(*[["GET", "a"]] * 12, ["MULTI"], ["SET", "b", big], ["EXEC"], ["SET", "c", big])
    time.sleep(0.2)
    assert [wire.read() for _ in range(16)][12:] == ["OK", "QUEUED", ["OK"], "OK"]


@pytest.mark.parametrize("transport", ["dpdk", "listen"])
def test_writes_sent_before_any_reply_is_read_may_outgrow_max_request(start_node, transport):
    wire = Wire(start_node("--max-request", "8mb", transport=transport, memory="512mb"))
    value = b"v" * 40
    wire.call("SET", "key", value)
    wire.socket.sendall(encode("GETSET", "key", value) * 140_000
                        + encode("SET", "key", bytes(1000)) * 20_000)
    expected = b"$40\r\n%s\r\n" % value * 140_000 + b"+OK\r\n" * 20_000
    assert wire.stream.read(len(expected)) == expected


def test_a_client_without_the_password_cannot_pile_up_buffers(start_node, tmp_path):
    (tmp_path / "password").write_text("secret\n")
    node = start_node("--password-file", tmp_path / "password", cores=2)
    wire = Wire(node)
    wire.socket.sendall(b"LFANOUT LEFT 0 1" + b"".join(b" %d" % i for i in range(999)) + b"\n")
    assert wire.read().startswith("NOAUTH")
    wire.socket.sendall(b"PING\n" * 400_000)
    admin = node.client(password="secret")
    wait_until(lambda: admin.info()["connected_clients"] == 1)


@pytest.mark.parametrize("transport, memory", [("dpdk", "128mb"), ("listen", "96mb")])
def test_a_full_node_answers_many_large_writes_at_once_with_errors(start_node, transport, memory):
    node = start_node("--maxmemory-policy", "noeviction", transport=transport, memory=memory)
    assert isinstance(fill(Wire(node), 20_000, 5000)[-1], Error)
    wires = [Wire(node) for _ in range(60)]
    request = encode("SET", "key", bytes(300_000))
    node.process.send_signal(signal.SIGSTOP)  # so that they all come in one burst
    for wire in wires:
        wire.socket.sendall(request[:30_000])
    node.process.send_signal(signal.SIGCONT)
    for first in range(30_000, len(request), 30_000):
        for wire in wires:
            wire.socket.sendall(request[first:first + 30_000])
    assert {(wire.read()[:3], wire.call("STRLEN", "fill:20000:0")) for wire in wires} == {
        ("OOM", 20_000)}
