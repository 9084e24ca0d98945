"""The daemon's HTTP server: its API, metrics, health check and guards."""

import base64
import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import CONTROL, PATIENCE, SHRIKE, Node, run, wait_until
from monitored import (AWKWARD_KEY, AWKWARD_KEY_TEXT, AWKWARD_NAME, Site, add_tenant,
                       alerted_metrics, hammer)

TOKEN = "a token of some length"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


@pytest.fixture(scope="module")
def node():
    with Node("--no-auth", cores=2, control=True) as shared:
        hammer(add_tenant(shared, "ads"), AWKWARD_KEY, 1000)
        yield shared


@pytest.fixture(scope="module")
def site(node):
    site = Site(node)
    wait_until(lambda: site.json("/api/insight?tenant=ads")["misses"] == 1000, PATIENCE)
    return site


def test_the_api_names_the_key_the_client_and_the_tenant(site):
    [top] = site.json("/api/insight?seconds=600&top=1")["top_keys"]
    assert (top["key"], top["tenant"], top["client"]["name"]) == (
        AWKWARD_KEY_TEXT, "ads", AWKWARD_NAME)
    assert sum(point["misses"] for point in site.json("/api/history")["points"]) == 1000
    assert site.json("/api/totals")["misses"] == 1000
    assert site.json("/api/status")["http"] == site.url
    assert len(site.json("/api/counters")["cores"]) == 2


@pytest.mark.parametrize("path, status, cause", [
    ("/api/insight?seconds=0", 400, "seconds"), ("/api/insight?top=many", 400, "top"),
    ("/api/history?seconds", 400, "name=value"), ("/api/insight?tenant=%ff%22", 400, "tenant"),
    ("/api/cluster/insight", 503, "cluster"), ("/index.php", 404, "no such path")])
def test_a_bad_request_gets_its_cause(site, path, status, cause):
    assert cause in site.json(path, status)["error"]


def test_metrics_pass_promtool_and_agree_with_the_node(node, site):
    text = site.get("/metrics").text
    run("promtool", "check", "metrics", input=text)
    assert "img" not in text and "feed" not in text
    client = node.client()
    client.set("one", 1)
    metrics, info = site.metrics(), client.info()
    assert metrics["shrike_up"] == metrics["shrike_keys"] == 1
    assert metrics["shrike_memory_limit_bytes"] == info["maxmemory"]
    assert 1000 < metrics["shrike_commands_total"] <= info["total_commands_processed"]
    assert metrics["shrike_tcp_connections"] == metrics["shrike_connections"] == 2
    assert metrics["shrike_port_rx_missed_total"] == 0
    assert metrics['shrike_net_drops_total{reason="tcp_checksum"}'] == 0
    assert metrics['shrike_tenant_misses_total{tenant="ads"}'] == 1000
    assert sum('tenant="ads"' in name for name in metrics) == 25
    buckets = [value for name, value in metrics.items() if "insight_latency_seconds_bucket" in name]
    assert buckets == sorted(buckets) and buckets[-2] > 0


def test_the_alert_rules_name_only_metrics_that_exist(site):
    """test_cluster_control.py checks the cluster's."""
    assert {name for name in alerted_metrics() if "cluster" not in name} <= site.metric_names()
    metrics = site.metrics()
    assert metrics["shrike_link_up"] == 1
    assert 'shrike_core_silent_seconds{core="1"}' in metrics
    assert 'shrike_insight_findings{kind="hot_key"}' in metrics


@contextlib.contextmanager
def core_frozen(node, core):
    """Holds one of the node's threads, as a debugger would."""
    [thread] = [int(task.name) for task in Path(f"/proc/{node.pid}/task").iterdir()
                if (task / "comm").read_text() == f"shrike-core{core}\n"]
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, thread, 0, 0) == ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, 0, 0)


def test_health_fails_for_a_stuck_core_and_a_hung_or_dead_dataplane(node, site, start_node):
    other = start_node(transport="listen", control=True)
    other_site = Site(other)  # the default port is taken
    assert site.json("/health") == other_site.json("/health") == {"healthy": True}
    with core_frozen(node, 1):
        other.process.send_signal(signal.SIGSTOP)
        other_site.connect().request("GET", "/metrics")  # and leaves without the answer
        assert "does not answer" in other_site.json("/health", 503)["error"]
        assert site.get("/health").status == 503
    wait_until(lambda: site.get("/health").status == 200, PATIENCE)

    other.kill()
    assert other_site.json("/health", 503)["healthy"] is False
    assert other_site.metrics()["shrike_up"] == 0
    run("promtool", "check", "metrics", input=other_site.get("/metrics").text)


def test_other_sites_can_neither_read_nor_change(site):
    for host in "rebound.test", "127.0.0.1.rebound.test", "localhost.rebound.test:80", "10.0.0.1":
        assert site.get("/api/insight", Host=host).status == 403
    for host in "localhost:1234", "LOCALHOST", "127.0.0.1", "[::1]:80":
        assert site.get("/api/insight", Host=host).status == 200
    assert site.get("/api/insight", Sec_Fetch_Site="same-site").status == 403
    assert site.get("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe").status == 403
    assert site.get("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200
    for method in "POST", "PUT", "DELETE", "OPTIONS":
        assert site.get("/api/status", method).status == 501
    assert "tenants" in site.json("/api/insight?op=status")

    response = site.get("/", Origin="http://other.test")
    assert not any(name.lower().startswith("access-control") for name in response.headers)
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_requests_and_connections_are_bounded(node, site):
    with contextlib.suppress(ConnectionError):
        assert site.get("/health", Padding="x" * 20_000).status in (400, 413)
    with contextlib.suppress(ConnectionError):
        assert site.get("/health", body="x").status == 413
    with contextlib.ExitStack() as stack:
        idle = []
        for _ in range(200):
            idle.append(stack.enter_context(socket.create_connection(("127.0.0.1", site.port))))
        assert site.get("/health").status == 200
        wait_until(lambda: len(select.select(idle, [], [], 0)[0]) >= 200 - 64, PATIENCE)
        wait_until(lambda: len(os.listdir(f"/proc/{node.daemon.process.pid}/fd")) < 100, PATIENCE)


def test_a_connection_outlives_a_head_request(site):
    with contextlib.closing(site.connect()) as connection:
        for method, is_empty in ("HEAD", True), ("GET", False):
            connection.request(method, "/health")
            response = connection.getresponse()
            assert (response.status, response.read() == b"") == (200, is_empty)


def test_any_other_address_needs_a_token(start_node, tmp_path):
    token = tmp_path / "token"
    token.write_text("short\n")
    for flags, cause in [([], "--http-token-file"), (["--http-token-file", token], "16 bytes")]:
        done = subprocess.run([SHRIKE, "--listen", "127.0.0.1:0", "--http", "0.0.0.0:0", *flags],
                              capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 2 and cause in done.stderr

    token.write_text(TOKEN + "\r\n")
    node = start_node("--http", "0.0.0.0:0", "--http-token-file", token, transport="listen",
                      control=True)
    site = Site(node)
    for path in "/", "/health", "/metrics", "/api/insight", "/none":
        assert site.get(path).status == 401

    def basic(pair):
        return "Basic " + base64.b64encode(pair.encode()).decode()

    for wrong in ("Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", TOKEN, basic(TOKEN),
                  basic("me:"), basic("me:" + "x" * 2000), "Basic !"):
        assert site.get("/health", Authorization=wrong).status == 401
    for right in f"Bearer {TOKEN}", f"bearer  {TOKEN}", basic(f"me:{TOKEN}"):
        assert site.get("/health", Authorization=right, Host="cache7.test").status == 200
    assert TOKEN not in str(node.client().config_get()) + node.ctl("status")


def test_a_named_port_must_be_free_and_the_server_can_be_off(site, start_node):
    node = start_node("--http", "off", transport="listen", control=True)
    assert node.ctl_json("status")["http"] is None
    node.daemon.stop()
    done = subprocess.run([CONTROL, "--node", node.runtime, "--http", f"127.0.0.1:{site.port}"],
                          capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1 and "Address already in use" in done.stderr
