"""What the process takes from its machine, as the kernel counts it."""

import re
import time
from pathlib import Path

import pytest

from harness import WITHOUT_XDP, run

pytestmark = pytest.mark.unsanitized
MB = 1 << 20


def peak_resident(node):
    status = Path(f"/proc/{node.pid}/status").read_text()
    peak, now, huge = (1024 * int(re.search(rf"{name}:\s+(\d+)", status)[1])
                       for name in ["VmHWM", "VmRSS", "HugetlbPages"])
    return max(peak, now + huge)


def cpu_share(node, seconds=1.0):
    def used():
        tasks = Path(f"/proc/{node.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    before, start = used(), time.monotonic()
    time.sleep(seconds)
    return (used() - before) / (time.monotonic() - start)


@pytest.mark.parametrize("transport, cores, megabytes", [
    ("dpdk", 1, 128), ("dpdk", 2, 128), ("dpdk", 4, 192), ("listen", 1, 64), ("listen", 2, 64),
])
def test_resident_memory_stays_within_the_bound(start_node, transport, cores, megabytes):
    node = start_node(transport=transport, cores=cores, memory=f"{megabytes}mb")
    for size, count in [(40, 400_000), (1000, 100_000), (30_000, 4000), (1_000_000, 100),
                        (300, 200_000)]:
        run("redis-benchmark", "-h", node.host, "-p", node.port, "-t", "set", "-r", 1 << 30,
            "-d", size, "-n", count, "-c", 4, "-P", max(1, min(200, 100_000 // size)), "-q")
    info = node.client().info("all")
    assert info["evicted_keys"] > 0
    assert peak_resident(node) <= megabytes * MB


def test_most_of_a_large_node_is_for_data(start_node):
    node = start_node(memory="2gb")
    assert node.client().info("memory")["arena_memory"] > 0.9 * 2048 * MB
    assert peak_resident(node) <= 2048 * MB


@pytest.mark.parametrize("transport", ["dpdk", "listen"])
def test_an_idle_node_sleeps(start_node, transport):
    node = start_node(transport=transport, cores=4)
    client = node.client()
    client.set("key", "value", ex=100)
    assert cpu_share(node) < 0.05
    assert client.get("key") == b"value"


def test_an_idle_port_without_interrupts_naps(start_node):
    node = start_node("--device", "net_null0,no-rx=1", "--address", "10.0.0.2/24", "--no-auth",
                      cores=4)
    time.sleep(0.2)
    assert cpu_share(node) < 0.05


@pytest.mark.parametrize("prefix", [[], WITHOUT_XDP], ids=["af_xdp", "af_packet"])
def test_a_node_that_loses_its_link_sleeps(start_node, prefix):
    node = start_node(prefix=prefix)
    run("ip", "link", "del", "shrike0")
    assert cpu_share(node, 0.5) < 0.05


def test_busy_poll_never_sleeps(start_node):
    node = start_node("--busy-poll")
    assert node.client().ping()
    worker = next(task for task in Path(f"/proc/{node.pid}/task").iterdir()
                  if (task / "comm").read_text() == "shrike-core0\n")

    def sleeps():
        return re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", (worker / "status").read_text())[1]

    before = sleeps()
    time.sleep(0.3)
    assert sleeps() == before
