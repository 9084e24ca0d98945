"""A whole cluster on DPDK ports, with real etcd, while its parts are killed and cut off."""

import os
import signal
import subprocess
import sys

import pytest
import redis

from harness import BUILD, PATIENCE, ROOT, run
from history import History, Timeline

sys.path.append(str(ROOT / "scripts"))
from local_cluster.cluster import DAEMON, PORT, Cluster  # noqa: E402

pytestmark = [pytest.mark.unsanitized, pytest.mark.xdist_group("cluster")]


def script(*words):
    return [sys.executable, "-B", "-m", "local_cluster", *words]


def act(*words):
    """As scripts/cluster does, once it has built."""
    return run(*script(*words), cwd=ROOT / "scripts")


class Running(Cluster):
    def __init__(self, *options):
        super().__init__(BUILD)
        self.ready_lines = act("up", "--memory", "128mb", *options).splitlines()
        self.proxies = [(box.address, PORT) for box in self.boxes("proxy")]

    def client(self, proxy=0):
        return redis.Redis(*self.proxies[proxy], socket_timeout=PATIENCE)


@pytest.fixture(scope="module")
def shared():
    cluster = Running()
    yield cluster
    pids = [program.pid for program in cluster.programs()]
    act("down")
    assert not cluster.folder.exists() and "shrike-cluster" not in run("ip", "link")
    assert not any(pid and os.path.exists(f"/proc/{pid}/ns/net") for pid in pids)


@pytest.fixture
def cluster(shared):
    shared.mend()
    shared.client().flushall()
    yield shared
    ended = [program for program in shared.programs() if program.pid is None]
    assert not ended, ended[0].log.read_text()


@pytest.mark.parametrize("ids, fault", [
    ([0, 1, 2, 4], None), ([0, 1, 2, 4, 5], None), ([0, 1, 2, 2, 4], "twice"),
    ([0, 1, 2, 4, 6], "never sent"), ([0, 1, 2, 3, 4], "refused"), ([0, 1, 2], "lacks"),
    ([2, 4], "lacks"), ([0, 1, 4, 2], "out of order"), ([0, 2, 4], "back in time")])
def test_the_checker_finds_each_kind_of_fault(ids, fault):
    verdict = Timeline("key", sent=5, refused={3}).judge(ids, [0, 2, 4], [0, 1])
    assert fault in verdict if fault else verdict is None


def test_either_proxy_is_one_server(cluster):
    assert cluster.ready_lines == [f"ready on {host}:{port}" for host, port in cluster.proxies]
    values = {f"key{number}".encode(): b"%d" % number for number in range(300)}
    assert cluster.client(0).mset(values)
    other = cluster.client(1)
    assert other.mget(values) == list(values.values())
    assert other.dbsize() == len(values) and set(other.scan_iter()) == set(values)
    assert "node3" in act("status")
    refused = subprocess.run(script("kill", "node9"), cwd=ROOT / "scripts", capture_output=True)
    assert refused.returncode == 1 and b"the boxes are node1" in refused.stderr


def test_crashes_lose_no_acknowledged_write(cluster):
    with History(cluster.proxies, "crash") as history:
        history.await_progress()
        act("kill", "node1")
        history.await_progress()
        cluster.kill("proxy1")
        cluster.mend()
        history.await_progress()


def test_a_silent_leader_is_replaced_and_its_old_data_never_served(cluster):
    with History(cluster.proxies, "silent") as history:
        leader = cluster.status()["leader"]
        history.await_progress()
        if not leader.startswith("node"):
            cluster.kill(leader + DAEMON)
            leader = "node3"
        act("cut", leader)
        history.await_progress()
        act("heal", leader)
        cluster.mend()
        history.await_progress()


def test_traffic_goes_on_without_etcd_and_daemons(cluster):
    with History(cluster.proxies, "alone") as history:
        for name in ["etcd", *(box.name + DAEMON for box in cluster.boxes())]:
            cluster.kill(name)
        for _ in range(30):
            history.await_progress()
        cluster.mend()
        history.await_progress()
    assert history.errors == []


def test_lists_are_whole_or_absent_under_eviction(cluster):
    client = cluster.client()
    with History(cluster.proxies, "evicted", lists=30, may_lose=True) as history:
        history.await_progress()
        # Reads do not reach a replica, so only there is a list cold that is still read.
        idle, only_read = history.timelines[0::3], history.timelines[1::3]
        for timeline in idle + only_read:
            timeline.is_written, timeline.is_read = False, timeline in only_read
        for batch in range(1000):
            client.mset({f"ballast:{batch}:{number}": bytes(16_000) for number in range(80)})
            if client.exists(*(timeline.key for timeline in idle)) <= len(idle) // 4:
                break
        for timeline in idle + only_read:
            timeline.is_written = timeline.is_read = True
        history.await_progress()
        lost_by_primaries = len(history.lost)
        cluster.kill("node2")
        history.await_progress()
    cluster.start("node2")
    assert 0 < lost_by_primaries < len(history.lost) < len(history.timelines)


def test_resharding_and_a_rolling_restart_give_no_errors(cluster):
    """In the end, only a new node and a restarted one have slots."""
    client = cluster.client()
    for first in range(0, 1_000_000, 20_000):
        client.rpush("million", *range(first, first + 20_000))
    client.set("fleeting", "value", ex=1000)
    with History(cluster.proxies, "moved") as history:
        assert act("add") == "added node4\n"
        cluster.ctl("cluster", "drain", "node1")
        cluster.kill("node1", signal.SIGTERM)
        cluster.start("node1")
        history.await_progress()
        cluster.ctl("cluster", "add", "node1", "--no-wait")
        cluster.ctl("cluster", "drain", "node2", "node3")
    assert history.errors == []
    assert client.llen("million") == 1_000_000 and client.lindex("million", 765_432) == b"765432"
    assert 900 < client.ttl("fleeting") <= 1000
