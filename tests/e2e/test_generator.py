"""shrike-gen against Shrike, Redis and its own responder, and the tools built on it."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import threading
from statistics import geometric_mean

import pytest
import redis
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from harness import BUILD, CPUS, PATIENCE, ROOT, run, wait_until

GEN = BUILD / "shrike-gen"
REDIS = "127.0.0.1:16400"
SMALL = ["--keys", 50, "--connections", 4, "--pipeline", 8]
MEMIF_SERVER = ["--device", "net_memif0,role=server,socket=/gen,mac=02:00:00:00:00:02",
                "--address", "10.77.0.2/24", "--udp-allow", "10.77.0.1"]
MEMIF_CLIENT = ["--device", "net_memif0,role=client,socket=/gen", "--address", "10.77.0.1/24"]


def attempt(*flags):
    return subprocess.run([str(word) for word in [GEN, *flags]], capture_output=True, text=True,
                          timeout=PATIENCE)


def generate(server, *flags):
    return json.loads(run(GEN, "--server", server, "--json", *flags))


@contextlib.contextmanager
def started(*command):
    """Runs a program, which must end cleanly when asked to."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                          stdin=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        assert process.returncode == 0


@contextlib.contextmanager
def responder(*flags):
    with started(GEN, "--respond", *flags) as process:
        yield process.stdout.readline().removeprefix("ready on ").strip()


@pytest.fixture
def peer():
    host, port = REDIS.split(":")
    with started("redis-server", "--bind", host, "--port", port, "--save", "",
                 "--enable-debug-command", "local") as process:
        assert any("Ready to accept" in line for line in process.stdout)
        with redis.Redis(host, int(port)) as client:
            yield client


@contextlib.contextmanager
def scripted_server(reply):
    """Answers a connection's first request with `reply`, and then says nothing."""
    def serve():
        with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
            connection.recv(1000)
            connection.sendall(reply)
            while connection.recv(1000):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        thread = threading.Thread(target=serve)
        thread.start()
        yield "127.0.0.1:%d" % listener.getsockname()[1]
        thread.join()


@pytest.mark.parametrize("side", [[], ["--right"]])
def test_timelines_keep_their_length_and_order(peer, side):
    flags = ["--keys", 5, "--length", 450, "--connections", 1, "--pipeline", 8, *side]
    first = generate(REDIS, *flags, "--preload", "--requests", 300)
    generate(REDIS, *flags, "--requests", 300, "--clock-ms", first["clock_ms"])
    assert peer.dbsize() == 5
    for key in peer.keys():
        ids = [int(entry) for entry in peer.lrange(key, 0, -1)]
        assert len(ids) == 450
        assert ids == sorted(ids, reverse=not side)
        assert 85_000 < ((max(ids) - min(ids)) >> 22) / 450 < 115_000


def test_timeline_variants(peer):
    flags = ["--keys", 1, "--length", 500, "--preload-only"]
    generate(REDIS, *flags, "--late", 10, "--gap-ms", 1000)
    ids = [int(entry) for entry in peer.lrange("timeline:00000000", 0, -1)]
    assert 20 < sum(newer < older for newer, older in zip(ids, ids[1:])) < 80
    assert 490_000 < (max(ids) - min(ids)) >> 22 < 510_000
    generate(REDIS, *flags, "--records")
    assert [len(entry) for entry in peer.lrange("timeline:00000000", 0, -1)] == [20] * 500


@pytest.mark.parametrize("name, key_size, value_size, reads", [
    ("cluster52", 20, 273, 0.91), ("cluster18", 18, 37, 0.96), ("cluster12", 44, 1030, 0.2),
    ("get", 16, 32, 1)])
def test_string_shapes(peer, name, key_size, value_size, reads):
    result = generate(REDIS, *SMALL, "--workload", name, "--preload", "--requests", 5000)
    assert result["requests"] == 5000
    assert peer.info("commandstats")["cmdstat_get"]["calls"] == pytest.approx(5000 * reads, abs=120)
    assert {(len(key), peer.strlen(key)) for key in peer.keys()} == {(key_size, value_size)}


def test_templates_and_large_values(peer):
    generate(REDIS, "--keys", 2, "--length", 201, "--preload", "--requests", 20, "--connections", 2,
             "--load", "HSET h:<key> <each> f<item> <key> <end>",
             "--command", "HGET h:<key> f<item> => $8<key>; SET big <value:300000>; GET big")
    assert peer.hgetall("h:00000001") == {b"f%08d" % item: b"00000001" for item in range(201)}
    assert peer.strlen("big") == 300000


def test_a_wrong_reply_fails_the_run(peer):
    flags = ["--server", REDIS, "--workload", "get", "--keys", 2, "--requests", 200]
    missing = attempt(*flags)
    assert missing.returncode == 1 and "got nil" in missing.stderr and "--preload" in missing.stderr

    assert attempt(*flags, "--command", "NOSUCH").returncode == 1
    assert attempt(*flags, "--command", "NOSUCH => ?").returncode == 0
    assert attempt(*flags, "--preload").returncode == 0
    first, second = sorted(peer.keys())
    peer.set(second, peer.get(first))
    swapped = attempt(*flags, "--json")
    assert swapped.returncode == 1 and "for key 1 got $32" in swapped.stderr
    assert 50 < json.loads(swapped.stdout)["wrong_replies"] < 150


@pytest.mark.parametrize("reply, message", [
    (b"HTTP/1.1 400 Bad Request\r\n", "not RESP"), (b"", "no reply for 1 s"),
    (b"+OK\r\n+OK\r\n", "no request asked for"), (b"-ERR \x1b[2J\r\n", "got -ERR ?[2J")])
def test_a_strange_server_is_named(reply, message):
    with scripted_server(reply) as server:
        done = attempt("--server", server, "--command", "PING", "--connections", 1, "--requests", 1,
                       "--timeout", 1)
    assert done.returncode == 1 and message in done.stderr


def test_open_loop_counts_the_wait_behind_a_stall(peer):
    result = generate(REDIS, "--command", "DEBUG SLEEP 0.01", "--connections", 1, "--rate", 1000,
                      "--requests", 30)
    assert result["p99_us"] > 30 * 10_000 - 30 * 1000
    paced = generate(REDIS, "--command", "PING", "--rate", 100, "--requests", 21)
    assert paced["seconds"] >= 0.2


def test_an_interrupted_run_reports(peer):
    with started(GEN, "--server", REDIS, "--command", "INCR n", "--seconds", 60, "--json") as gen:
        wait_until(lambda: peer.exists("n"))
        gen.send_signal(signal.SIGINT)
        assert json.loads(gen.stdout.readline())["requests"] == int(peer.get("n"))
        gen.wait(PATIENCE)


def test_password(peer, tmp_path):
    peer.config_set("requirepass", "right")
    flags = ["--server", REDIS, "--command", "PING", "--requests", 100]
    for password, status in ("wrong", 1), ("right", 0):
        (tmp_path / "password").write_text(password + "\r\n")
        done = attempt(*flags, "--password-file", tmp_path / "password")
        assert (done.returncode, "WRONGPASS" in done.stderr) == (status, status == 1)


@pytest.mark.parametrize("flags, status, message", [
    ([], 1, "Connection refused"),
    (["--workload", "nope"], 2, "no workload"),
    (["--connections", "1.5"], 2, "whole number"),
    (["--rate", "nan"], 2, "--rate takes"),
    (["--udp"], 2, "--device"),
    (["--command", "GET <kee>"], 2, "placeholder"),
    (["--command", "GET a;"], 2, "empty command"),
    (["--command", "GET a => OK"], 2, "is not a reply"),
    (["--command", "MGET <repeat:3> a"], 2, "<end>"),
    (["--command", "X <repeat:99> <value:9999999> <end>"], 2, "64 MB"),
    (["--command", "PING", "--preload"], 2, "what to preload"),
    (["--write-pcap", "/dev/full", "--source", "10.0.0.1", "--server-mac", "2:0:0:0:0:2"], 1,
     "No space left"),
])
def test_bad_input_gets_one_line(flags, status, message):
    done = attempt("--server", REDIS, *flags)
    assert done.returncode == status and message in done.stderr and done.stderr.count("\n") == 1


def test_shrike_on_each_transport(node):
    server = f"{node.host}:{node.port}"
    generate(server, *SMALL, "--preload", "--requests", 2000)
    fanout = generate(server, *SMALL, "--workload", "lfanout", "--fanout", 500, "--requests", 50)
    assert fanout["keys_per_second"] == pytest.approx(500 * fanout["requests_per_second"])
    assert node.client().llen("timeline:00000049") == 800
    generate(server, *SMALL, "--workload", "btree", "--length", 300, "--preload", "--requests", 500)
    assert node.client().execute_command("BCARD", "series:00000000") > 300


def test_shrike_over_memif(start_node):
    start_node(*MEMIF_SERVER, "--no-auth")
    flags = [*MEMIF_CLIENT, *SMALL, "--workload", "cluster52", "--requests", 5000]
    assert generate("10.77.0.2", *flags, "--preload")["requests"] == 5000
    datagrams = generate("10.77.0.2", *flags, "--udp")
    assert datagrams["requests"] + datagrams["lost"] == 5000 and datagrams["lost"] < 500


def test_memif_clients_may_die_in_mid_burst(start_node):
    node = start_node(*MEMIF_SERVER, "--no-auth", "--busy-poll")
    # On one CPU, DPDK's thread that unmaps the rings interrupts the core that is using them.
    for thread in os.listdir(f"/proc/{node.pid}/task"):
        os.sched_setaffinity(int(thread), CPUS[:1])
    flags = [*MEMIF_CLIENT, "--keys", "50", "--connections", "512",
             "--command", "SET k<key> <value:1000>"]
    for _ in range(10):
        with subprocess.Popen([GEN, "--server", "10.77.0.2", *flags]) as client:
            time.sleep(0.3)
            client.kill()
    assert generate("10.77.0.2", *flags, "--requests", 100)["requests"] == 100


@pytest.mark.parametrize("server_flags, client_flags", [
    (["--listen", "127.0.0.1:0"], []), ([], []), (MEMIF_SERVER, MEMIF_CLIENT),
    (MEMIF_SERVER, [*MEMIF_CLIENT, "--udp"])], ids=["listen", "private", "memif", "memif-udp"])
def test_responder(server_flags, client_flags):
    with responder(*server_flags, "--reply-size", 300) as server:
        result = generate(server, *client_flags, *SMALL, "--requests", 2000,
                          "--command", "GET a => $300; SET b <value:500> => $300")
    assert result["requests"] > 1800
    assert result["reply_bytes"] == result["requests"] * 2 * len(b"$300\r\n\r\n" + bytes(300))


def test_the_responder_takes_many_connections_on_dpdk():
    with responder() as server:
        result = generate(server, "--connections", 900, "--requests", 3000, "--command", "PING")
    assert result["requests"] > 2000


def datagrams_in(path):
    with contextlib.closing(RawPcapReader(str(path))) as reader:
        frames = [Ether(frame) for frame, _ in reader]
    return [frame[UDP] for frame in frames if IP in frame]


@pytest.mark.unsanitized
def test_testpmd_replays_a_capture(start_node, tmp_path):
    requests, replies = tmp_path / "requests.pcap", tmp_path / "replies.pcap"
    run(GEN, "--write-pcap", requests, "--server", "10.77.0.2", "--source", "10.77.0.1",
        "--server-mac", "02:00:00:00:00:02", "--requests", 200, "--keys", 1000,
        "--command", "SET k:<key> v<key>; GET k:<key>")
    expected = {(udp.load[:8], udp.sport): b"+OK\r\n$9\r\nv%s\r\n" % udp.load[-10:-2]
                for udp in datagrams_in(requests)}
    assert len(expected) == 200 and len({port for _, port in expected}) == 64

    start_node(*MEMIF_SERVER, "--no-auth")
    reply_bytes = len(expected) * (16 + 42 + 8 + len(b"+OK\r\n$9\r\nv00000000\r\n"))
    with started("dpdk-testpmd", "--lcores", f"0@{CPUS[-1]},1@{CPUS[-1]}", "--no-pci", "--no-huge",
                 "-m", 256, "--no-shconf", "--no-telemetry", "--vdev", MEMIF_CLIENT[1], "--vdev",
                 f"net_pcap0,rx_pcap={requests},tx_pcap={replies}", "--", "--total-num-mbufs", 8192,
                 "--no-flush-rx", "--stats-period", 1):
        wait_until(lambda: replies.exists() and replies.stat().st_size > reply_bytes, PATIENCE)
    assert {(udp.load[:8], udp.dport): udp.load[8:] for udp in datagrams_in(replies)} == expected


def bench(*flags):
    return subprocess.run(
        [sys.executable, "-B", "-m", "benchmark", shutil.which("redis-server"), "--build", BUILD,
         "--seconds", "0.02", "--runs", "1", "--scale", "0.002", *flags], capture_output=True,
        text=True, env={**os.environ, "PYTHONPATH": ROOT / "scripts"}, timeout=120)


@pytest.mark.unsanitized
def test_bench_measures_beside_the_peer(tmp_path):
    done = bench("--only", "A.fanout,B.udp-get,c.lrange,C.b*,D.id,D.stall,X,L", "--json",
                 "--plot", tmp_path / "plot.svg")
    assert done.returncode == 0, done.stderr
    rows = {row["name"]: row for row in json.loads(done.stdout)["rows"]}
    for name in "A.fanout", "B.udp-get", "C.lrange":
        peer_rate, = rows[name]["peers"].values()
        assert rows[name]["ratio"] == rows[name]["shrike"] / peer_rate
    assert rows["A.fanout"]["limit"] > 0
    assert 10 < min(rows["D.id"]["peers"].values()) < 30
    assert "Shrike, memif" in (tmp_path / "plot.svg").read_text()


@pytest.mark.unsanitized
def test_bench_times_every_command(start_node):
    done = bench("--only", "W.listen.usual", "--json")
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["rows"]
    timed = [row for row in rows if row["peers"]]
    assert rows[0]["shrike"] == pytest.approx(geometric_mean(row["ratio"] for row in timed))
    names = {name for row in timed for name in row["title"].split(",")[0].lower().split(" + ")}
    known = start_node(transport="listen").client().command()
    assert set(known) - names == {"auth", "quit", "flushdb", "flushall"}


@pytest.mark.unsanitized
def test_bench_prints_markdown_and_refuses_unknown_rows():
    assert "| D.idle | Idle CPU, of one core |" in bench("--only", "D.idle", "--markdown").stdout
    unknown = bench("--only", "Z")
    assert unknown.returncode == 1 and "--list names them" in unknown.stderr
