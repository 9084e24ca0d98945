"""Monitoring tools that know DPDK or Redis, but not Shrike."""

import json
import signal
import socket
import stat
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest

from harness import run, wait_until


@pytest.fixture
def runtime():
    """A folder whose name is short enough for a socket's."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def ask_telemetry(runtime, *commands, prefix="rte"):
    lines = run("env", f"RUNTIME_DIRECTORY={runtime}", "dpdk-telemetry.py", "-f", prefix,
                input="\n".join(commands) + "\n").splitlines()
    return [next(iter(json.loads(line).values())) for line in lines]


def test_dpdk_telemetry_reads_each_node_of_a_machine(start_node, runtime):
    prefix = ["env", f"RUNTIME_DIRECTORY={runtime}"]
    first = start_node(cores=2, prefix=prefix)
    second = start_node("--device", "net_null0,no-rx=1", "--address", "10.9.0.2/24", "--no-auth",
                        prefix=prefix)
    client = first.client()
    for _ in range(5):
        client.ping()

    port, network, total, *cores, nothing = ask_telemetry(
        runtime, "/ethdev/stats,0", "/shrike/network", "/shrike/stats", "/shrike/stats,0",
        "/shrike/stats,1", "/shrike/stats,2")
    assert port["ipackets"] >= 5 and network["tcp_connections"] == 1
    assert total["total_commands_processed"] == 5
    assert sum(core["total_commands_processed"] for core in cores) == 5 and nothing is None
    assert ask_telemetry(runtime, "/info", prefix="shrike1")[0]["pid"] == second.pid

    sockets = list(runtime.glob("dpdk/*/*"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in sockets} == {0o700}
    first.stop()
    second.stop()
    assert list(runtime.glob("dpdk/*/*")) == []


def test_a_stopped_node_does_not_hold_up_the_start_of_others(start_node, runtime):
    def start():
        return start_node("--device", "net_null0,no-rx=1", "--address", "10.9.0.2/24", "--no-auth",
                          prefix=["env", f"RUNTIME_DIRECTORY={runtime}"])

    stopped = start()
    stopped.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(3):  # one more than its socket's backlog takes
            start().stop()
    finally:
        stopped.process.send_signal(signal.SIGCONT)


def test_a_node_starts_where_telemetry_has_no_folder(start_node, runtime):
    (runtime / "dpdk").touch()
    assert start_node(prefix=["env", f"RUNTIME_DIRECTORY={runtime}"]).client().ping()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_redis_exporter_scrapes_a_node_without_an_error(start_node):
    node = start_node(transport="listen")
    client = node.client()
    client.set("a", 1, ex=100)
    client.rpush("b", 1)
    client.get("a")
    with subprocess.Popen(["prometheus-redis-exporter", "-web.listen-address", "127.0.0.1:9121",
                           "-redis.addr", f"{node.host}:{node.port}", "-export-client-list"],
                          stderr=subprocess.PIPE, text=True) as exporter:
        try:
            wait_until(lambda: is_listening(9121))
            with urllib.request.urlopen("http://127.0.0.1:9121/metrics") as reply:
                lines = reply.read().decode().splitlines()
        finally:
            exporter.terminate()
        assert "level=error" not in exporter.stderr.read()
    assert {"redis_up 1", 'redis_db_keys{db="db0"} 2', 'redis_db_keys_expiring{db="db0"} 1',
            "redis_keyspace_hits_total 1", "redis_connected_clients 2"} <= set(lines)
    assert client.info()["total_error_replies"] == 0
