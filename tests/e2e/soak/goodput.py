"""Goodput at 1% loss each way, beside Redis. Each has the same path to itself: a veth pair, a
router that drops, and another pair to the kernel's client."""

import contextlib
import json
import os
import statistics
import subprocess

import links
from harness import BUILD, CPUS, Node, run
from links import AF_XDP, FAR, NEAR, ON_CABLE, ip

SECONDS = 0.6
RUNS = 3
LOADS = {
    "GET of 1 MB, 1 connection": ("get", 1_000_000, 1),
    "SET of 1 MB, 1 connection": ("set", 1_000_000, 1),
    "GET of 32 bytes, 64 connections": ("get", 32, 64),
}


@contextlib.contextmanager
def redis_on_cable():
    with links.Host() as host:
        ip(f"link set far netns {host.pid}")
        with host.inside():
            ip("link set far arp on")
            links.raise_link("far", FAR)
            ip(f"route add 10.0.1.0/24 via {NEAR}")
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
                with host.inside():
                    ip(f"link set far netns {os.getpid()}")


def measure(host, workload, size, connections):
    """Megabytes of values a second."""
    def generate(*flags):
        with host.inside():
            return run(BUILD / "shrike-gen", "--server", f"{FAR}:6379", "--workload", workload,
                       "--value-size", size, "--keys", 4, "--json", "--cores", CPUS[-1], *flags)

    generate("--preload-only")
    # A lost SYN would stall the start of a run for a second, whatever the server.
    with links.firewall("forward", "tcp flags & syn == 0 numgen random mod 100 0 drop"):
        reports = [json.loads(generate("--connections", connections, "--seconds", SECONDS))
                   for _ in range(RUNS)]
    return statistics.median(report["requests_per_second"] for report in reports) * size / 1e6


def test_goodput_beside_redis():
    rates = []
    for start in [lambda: Node("--device", AF_XDP, *ON_CABLE), redis_on_cable]:
        with links.cable(), links.distant_host() as host, start():
            rates.append([measure(host, *load) for load in LOADS.values()])
    for name, own, peer in zip(LOADS, *rates):
        print(f"\n{name}: Shrike {own:.3g} MB/s, Redis {peer:.3g} MB/s ({own / peer:.2f}x)", end="")
