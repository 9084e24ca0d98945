"""Goodput at 1% loss each way, beside Redis. Each has the same path to itself: a veth pair, a
router that drops, and another pair to the kernel's client."""

import contextlib
import json
import os
import statistics
import subprocess
from pathlib import Path

import pytest

import links
from harness import BUILD, CPUS, Node, run
from links import AF_XDP, FAR, NEAR, ON_CABLE, ip

# A few timeouts of 200 ms decide a short run, so the servers take turns, and all runs count.
SECONDS = 3
RUNS = 4
# The workload, the size of a value, and the number of connections.
LOADS = {
    "get-1MB": ("get", 1_000_000, 1),
    "set-1MB": ("set", 1_000_000, 1),
    "get-32B": ("get", 32, 64),
}


@contextlib.contextmanager
def redis_on_cable(control):
    with links.Host() as host:
        ip(f"link set far netns {host.pid}")
        with host.inside():
            ip("link set far arp on")
            links.raise_link("far", FAR)
            ip(f"route add 10.0.1.0/24 via {NEAR} congctl {control}")
            server = subprocess.Popen(
                ["taskset", "-c", str(CPUS[0]), os.environ.get("SHRIKE_PEER", "redis-server"),
                 "--bind", FAR, "--protected-mode", "no", "--save", ""],
                stdout=subprocess.PIPE, text=True)
        with server:
            try:
                assert any("Ready to accept" in line for line in server.stdout)
                yield
            finally:
                server.terminate()
                run("nsenter", "--net", "--target", host.pid, "ip", "link", "set", "far", "netns",
                    os.getpid())


def measure(host, workload, size, connections):
    """Megabytes of values a second."""
    def generate(*flags):
        with host.inside():
            return run(BUILD / "shrike-gen", "--server", f"{FAR}:6379", "--workload", workload,
                       "--value-size", size, "--keys", 4, "--json", "--cores", CPUS[-1], *flags)

    generate("--preload-only")
    # A lost SYN would stall the start of a run for a second, whatever the server.
    with links.firewall("forward", "tcp flags & syn == 0 numgen random mod 100 0 drop"):
        report = json.loads(generate("--connections", connections, "--seconds", SECONDS))
    return report["requests_per_second"] * size / 1e6


@pytest.mark.parametrize("control", ["cubic", "bbr"])
@pytest.mark.parametrize("load", LOADS)
def test_goodput_beside_redis(load, control):
    """`control` is the kernel's congestion control, for the client and for Redis."""
    if control not in Path("/proc/sys/net/ipv4/tcp_available_congestion_control").read_text():
        pytest.skip(f"the kernel has no {control}")
    rates = []
    starts = [lambda: Node("--device", AF_XDP, *ON_CABLE), lambda: redis_on_cable(control)]
    for start in starts * RUNS:
        with links.cable(), links.distant_host() as host, start():
            with host.inside():
                ip(f"route change 10.0.0.0/24 via 10.0.1.1 congctl {control}")
            rates.append(measure(host, *LOADS[load]))
    own, peer = statistics.mean(rates[0::2]), statistics.mean(rates[1::2])
    print(f"\n{load}, {control}: Shrike {own:.3g} MB/s, Redis {peer:.3g} MB/s ({own / peer:.2f}x)")
