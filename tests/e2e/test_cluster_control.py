"""Daemons, etcd and shrikectl cluster, with real nodes and proxies."""

import base64
import gzip
import json
import re
import shutil

import pytest
import redis

from etcd_cluster import Cluster, Etcd, slots, states, status, wait_healthy
from harness import PATIENCE, ROOT, wait_until
from monitored import Site, alerted_metrics

KEYS = {f"key:{i}".encode(): str(i).encode() for i in range(500)}


@pytest.fixture
def etcd(tmp_path):
    server = Etcd(tmp_path / "etcd")
    yield server
    server.kill()


@pytest.fixture
def cluster(tmp_path, etcd):
    with Cluster(tmp_path, etcd) as boxes:
        yield boxes


def assert_keys(proxy, **login):
    def are_there():
        try:
            return proxy.client(**login).mget(KEYS) == list(KEYS.values())
        except redis.RedisError:
            return False
    wait_until(are_there, PATIENCE)


def refusal(box, *words):
    done = box.try_ctl("cluster", *words)
    assert done.returncode == 1, done
    return done.stderr


def test_a_drain_outlives_its_leader_and_a_rolling_restart_keeps_the_keys(cluster):
    proxy = cluster.start("proxy")
    wait_until(lambda: status(proxy).get("leader") == "proxy", PATIENCE)
    assert proxy.try_ctl("cluster", "status").returncode == 1
    a, b, c = cluster.form("a", "b", "c")
    proxy.client().mset(KEYS)
    assert "1 working node for 2 copies" in refusal(a, "drain", "b", "c")
    assert "no box is named 'd'" in refusal(a, "drain", "d")
    assert "is a proxy" in refusal(a, "remove", "proxy")
    assert a.try_ctl("cluster", "drain").returncode == 2
    before = slots(a)
    assert a.ctl_json("cluster", "drain", "c", "--dry-run")["copies_to_make"] == before["c"]
    assert slots(a) == before

    a.ctl("cluster", "drain", "c", "--no-wait")
    proxy.daemon.kill()
    proxy.start_daemon()
    b.ctl("cluster", "rebalance")
    assert slots(a) == {"a": 16384, "b": 16384}
    c.stop()
    c = cluster.start("c")
    wait_healthy(c, c="drained")
    assert not any(c.client().info("keyspace"))
    assert_keys(proxy)
    assert re.search(r"^c +node +drained ", c.ctl("cluster", "status"), re.MULTILINE)


def test_a_crashed_node_is_replaced_and_rejoins_by_itself(cluster):
    a, b, proxy = cluster.form("a", "b", "proxy")
    proxy.client().mset(KEYS)
    b.kill()
    wait_until(lambda: slots(a) == {"a": 16384}, PATIENCE)
    assert_keys(proxy)
    assert "fewer than 2 copies" in a.try_ctl("cluster", "status").stdout
    b = cluster.start("b")
    wait_until(lambda: slots(b) == {"a": 16384, "b": 16384}, PATIENCE)

    # The whole host falls silent.
    a.daemon.kill()
    a.kill()
    wait_until(lambda: slots(b) == {"b": 16384}, PATIENCE)
    assert_keys(proxy)
    b.ctl("cluster", "remove", "a")
    wait_until(lambda: "a" not in states(b), PATIENCE)


def test_daemons_come_and_go_and_etcd_loses_its_state(cluster, etcd, tmp_path):
    a, b, proxy = cluster.form("a", "b", "proxy")
    shutil.copytree(etcd.folder, tmp_path / "backup")
    b.ctl("tenant", "add", "feed", "--password-file", "-", input="feed's password")
    wait_healthy(a)
    login = {"username": "feed", "password": "feed's password"}
    proxy.client(**login).mset(KEYS)
    epoch = status(a)["epoch"]
    b.daemon.stop()
    wait_until(lambda: states(a).get("b") == "unattended", PATIENCE)
    b.start_daemon()
    wait_healthy(a)
    assert status(a)["epoch"] == epoch

    etcd.restart_from(tmp_path / "backup")
    wait_until(lambda: b"feed" in cluster.entries()["state/shared"]["value"], PATIENCE)

    for box in (a, b, proxy):
        box.daemon.kill()
    etcd.restart_from(None)
    assert_keys(proxy, **login)
    for box in (proxy, b, a):
        box.start_daemon()
    wait_healthy(a, a="serving", b="serving")
    assert status(a)["epoch"] > epoch
    assert_keys(proxy, **login)

    etcd.kill()
    assert "traffic goes on" in refusal(a, "status")
    assert_keys(proxy, **login)


def test_moves_evict_nothing_of_a_tenant_within_its_quota_and_scrapes_spare_etcd(cluster, etcd):
    a, b, proxy = cluster.form("a", "b", "proxy")
    a.ctl("tenant", "add", "feed", "--password-file", "-", "--memory", "4mb", input="its password")
    wait_healthy(a)
    client = proxy.client(username="feed", password="its password")
    client.mset({f"key:{i}": bytes(1000) for i in range(3000)})
    a.ctl("cluster", "copies", "1")
    assert client.dbsize() == 3000
    a.ctl("cluster", "drain", "b")
    assert client.dbsize() == 3000

    leader = cluster.boxes[status(a)["leader"]]
    other = a if leader is not a else b
    assert Site(leader).metrics()["shrike_cluster_healthy"] == 1
    assert {name for name in alerted_metrics() if "cluster" in name} <= Site(leader).metric_names()
    assert Site(other).metrics()["shrike_cluster_has_leader"] == 1
    etcd.kill()
    wait_until(lambda: Site(other).metrics().get("shrike_cluster_healthy") == 0, PATIENCE)


def test_a_node_that_its_peers_do_not_hear_is_a_problem_until_it_has_slots(cluster, tmp_path):
    a, b = cluster.form("a", "b")
    (tmp_path / "secret").write_text("not the secret of the others")
    c = cluster.start("c", "--cluster-secret-file", tmp_path / "secret")
    wait_until(lambda: "c" in states(a), PATIENCE)
    a.ctl("cluster", "add", "c", "--no-wait")
    wait_until(lambda: "c has no slots, as its peers" in str(status(b)["problems"]), PATIENCE)
    assert slots(b) == {"a": 16384, "b": 16384}
    c.stop()
    cluster.start("c")
    wait_until(lambda: "state/unheard/c" not in cluster.entries(), PATIENCE)


def test_a_name_passes_to_another_box_only_when_the_first_is_given_up(cluster):
    a, = cluster.form("a")
    twin = cluster.start("twin", "--name", "a")
    complaint = f"the name a belongs to the box at 127.0.0.1:{a.port}"
    wait_until(lambda: complaint in twin.daemon.log(), PATIENCE)
    assert complaint in twin.try_ctl("cluster", "status").stdout
    a.daemon.stop()
    wait_until(lambda: "it still has slots" in twin.daemon.log(), PATIENCE)

    a.kill()
    assert "--force" in refusal(twin, "remove", "a")
    assert twin.ctl_json("cluster", "remove", "a", "--force", "--dry-run")["nodes"]
    twin.ctl("cluster", "remove", "a", "--force", "--no-wait")
    wait_until(lambda: "left out" not in str(status(twin)), PATIENCE)
    twin.ctl("cluster", "add", "a")
    assert twin.client().set("key", "value")


@pytest.mark.parametrize("sample", sorted((ROOT / "tests/e2e/etcd_states").glob("*.json.gz")),
                         ids=lambda path: path.name)
def test_the_state_of_every_release_opens_and_a_later_format_does_not(cluster, etcd, sample):
    """A sample is never changed. It has three nodes, of which `c` is half drained."""
    for key, value in json.loads(gzip.decompress(sample.read_bytes())).items():
        etcd.put(cluster.prefix + key, base64.b64decode(value))
    proxy = cluster.start("proxy")
    wait_until(lambda: status(proxy).get("leader"), PATIENCE)
    assert states(proxy) == {"a": "unattended", "b": "unattended", "c": "unattended",
                             "proxy": "serving"}
    assert status(proxy)["slots"]["moving"] > 0
    assert proxy.client(username="feed", password="feed's password").ping()

    later = json.dumps({"format": 1000, "serial": 1}).encode()
    etcd.put(cluster.prefix + "state/shared", later)
    wait_until(lambda: "state/leader" not in cluster.entries(), PATIENCE)
    assert "upgrade Shrike" in refusal(proxy, "copies", "1")
    assert cluster.entries()["state/shared"]["value"] == later
