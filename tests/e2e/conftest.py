"""The whole run is in a new network namespace: it cannot reach, or clash with, anything outside."""

import contextlib
import ctypes
import os

import pytest

from harness import Node, run

CLONE_NEWNET = 0x40000000
SHAPES = [("dpdk", 1), ("dpdk", 2), ("dpdk", 4), ("listen", 1), ("listen", 4)]


def pytest_configure():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise pytest.UsageError(f"cannot make a network namespace: {reason}; run as root")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    run("ip", "link", "set", "lo", "up")


@pytest.fixture
def start_node():
    """Starts nodes, with the arguments of `Node`, and stops them after the test."""
    with contextlib.ExitStack() as nodes:
        yield lambda *flags, **options: nodes.enter_context(Node(*flags, **options))


@pytest.fixture(params=SHAPES, ids=lambda shape: f"{shape[0]}{shape[1]}")
def node(request, start_node):
    """A new node on each transport, with 1 core, 2 cores, and 4 workers that share 2 CPUs."""
    transport, cores = request.param
    return start_node(transport=transport, cores=cores)
