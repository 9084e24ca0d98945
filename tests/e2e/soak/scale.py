"""Many connections, many short ones, and many keys."""

import contextlib
import multiprocessing
import resource
import socket
import time

import links
from harness import BUILD, PATIENCE, Node, run, wait_until
from links import AF_XDP, ON_CABLE, ip, sysctl
from wire import encode

SOCKETS_EACH = 10_000
GREETING = (encode("CLIENT", "SETINFO", "lib-name", "redis-py") +
            encode("CLIENT", "SETNAME", "timeline-service"))


def ask_all(connections, request, reply):
    for at in range(0, len(connections), 100):
        for connection in connections[at:at + 100]:
            connection.sendall(request)
        for connection in connections[at:at + 100]:
            assert connection.recv(len(reply), socket.MSG_WAITALL) == reply


def hold_connections(node, source, barrier):
    """Runs in a process of its own, since each may have only so many files."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (SOCKETS_EACH + 100,) * 2)
    connections = [socket.socket() for _ in range(SOCKETS_EACH)]
    for port, connection in enumerate(connections, 2000):
        connection.bind((source, port))
        connection.connect((node.host, node.port))
    ask_all(connections, GREETING, b"+OK\r\n" * 2)
    barrier.wait()
    barrier.wait()
    ask_all(connections, encode("PING"), b"+PONG\r\n")
    for connection in connections:
        links.reset(connection)


def overhead_with(holders):
    """All that the process holds outside the room for data, with its connections open and idle."""
    count = holders * SOCKETS_EACH
    flags = ["--device", AF_XDP, *ON_CABLE, "--maxclients", count + 1]
    with links.cable(), Node(*flags, memory="1gb") as node:
        client = node.client()
        barrier = multiprocessing.Barrier(holders + 1, timeout=10 * PATIENCE)
        with contextlib.ExitStack() as stack:
            processes = []
            for number in range(holders):
                source = f"10.0.0.{10 + number}"
                ip(f"address add {source}/24 dev near")
                processes.append(multiprocessing.Process(target=hold_connections,
                                                         args=(node, source, barrier)))
                processes[-1].start()
                stack.callback(processes[-1].kill)
            barrier.wait()
            wait_until(lambda: client.info()["mem_clients_normal"] < 50_000)
            info = client.info()
            assert info["connected_clients"] == count + 1
            barrier.wait()
            for process in processes:
                process.join(10 * PATIENCE)
                assert process.exitcode == 0
    return info["used_memory_rss"] - info["arena_memory"]


def test_a_hundred_thousand_idle_connections():
    each = (overhead_with(11) - overhead_with(1)) / (10 * SOCKETS_EACH)
    print(f"\n110,000 connections: {each:.0f} bytes for each of the last 100,000")
    assert each <= 1024


def test_a_million_connects_and_closes(start_node):
    node = start_node()
    client = node.client()
    before, start = client.info("all"), time.monotonic()
    sysctl("tcp_max_tw_buckets", 1000)  # or the kernel runs out of ports
    for command in ["PING", "QUIT"]:  # the client closes first, and then the node does
        run("redis-benchmark", "-h", node.host, "-k", 0, "-n", 500_000, "-q", command, timeout=600)
    wait_until(lambda: client.info("all")["tcp_connections"] == 1)
    after = client.info("all")
    print(f"\n{after['tcp_accepted']} connections in {time.monotonic() - start:.0f} s; the room "
          f"for data fell by {before['arena_memory'] - after['arena_memory']} bytes")
    assert after["tcp_accepted"] > 1_000_000
    assert after["net_mbuf_shortages"] == after["rejected_connections"] == 0
    assert before["arena_memory"] - after["arena_memory"] < 1 << 20


def test_fifty_million_keys(start_node):
    node = start_node(memory="4gb")
    generate = [BUILD / "shrike-gen", "--server", f"{node.host}:{node.port}", "--workload", "get",
                "--keys", 50_000_000, "--pipeline", 64, "--quiet", "--no-spin"]
    start = time.monotonic()
    run(*generate, "--preload-only", timeout=600)
    seconds = time.monotonic() - start
    run(*generate, "--requests", 2_000_000)  # it fails at a wrong value
    client = node.client()
    info = client.info("all")
    print(f"\n50 million keys in {seconds:.0f} s, {info['used_memory'] / 50e6:.1f} bytes each")
    assert (client.dbsize(), info["keyspace_misses"]) == (50_000_000, 0)
    assert info["used_memory_rss"] <= info["maxmemory"]
