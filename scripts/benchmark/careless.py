"""Table D's rows on the latency of a well-behaved client beside careless ones."""

import json
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Iterator

from . import careless_client
from .experiment import Experiment
from .model import GB, Link, Row, Target, depth
from .servers import PORT, PRIVATE_LINK_HOST, Lab, Server
from .system import BenchError, run

RATE = 5_000
GETS = "--workload", "get", "--keys", "1000"
WARMUP_SECONDS = 0.25


@contextmanager
def in_background(server: Server, *command: str) -> Iterator[None]:
    """It shares the measuring client's CPU, and gives way to it."""
    wrapped = ["chrt", "--idle", "0", "taskset", "--cpu-list", str(server.setup.load_cpu),
               *server.process.beside(command)]
    with subprocess.Popen(wrapped) as process:
        try:
            yield
            if process.poll() is not None:
                raise BenchError(f"this ended early: {' '.join(command)}")
        finally:
            process.kill()


def p99(server: Server) -> float:
    setup = server.setup
    command = server.process.beside([
        str(setup.build / "shrike-gen"), "--server", f"{PRIVATE_LINK_HOST}:{PORT}", "--json",
        "--quiet", "--cores", str(setup.load_cpu), *GETS, "--rate", str(RATE), *depth(8, 1),
        "--no-spin", "--warmup", str(WARMUP_SECONDS), "--seconds", str(2 * setup.seconds)])
    # An ordinary process's timers are late by 50 µs, which would hide a difference.
    result = run(["chrt", "--fifo", "1", *command], 60 + 2 * setup.seconds)
    return float(json.loads(result)["p99_us"])


def beside(name: str, habit: str, lab: Lab) -> list[Row]:
    server = lab.start_shrike(Link.VETH, lab.setup.scaled_memory(GB))
    server.generate([*GETS, "--preload-only"])
    server.generate(["--preload-only", "--keys", "1", "--length", "1000000", "--load",
                     "RPUSH huge <each> <id> <end>"])
    alone, troubled = [], []
    # If the load's CPU slept, its waking would be timed.
    with server.running(), in_background(server, "sh", "-c", "while :; do :; done"):
        for _ in range(lab.setup.runs):
            alone.append(p99(server))
            with in_background(server, sys.executable, careless_client.__file__, PRIVATE_LINK_HOST,
                               str(PORT), habit):
                troubled.append(p99(server))
    return [Row(f"{name}.alone", "p99 of GETs alone", "µs", median(alone)),
            Row(f"{name}.beside", f"The same beside {careless_client.HABITS[habit][0]}", "µs",
                median(troubled)),
            Row(f"{name}.ratio", "The second against the first", "x",
                median(troubled) / median(alone), target=Target(2, at_most=True, on_ratio=False))]


def experiments() -> list[Experiment]:
    return [Experiment(f"D.careless.{habit}", f"p99 beside {title}",
                       partial(beside, f"D.careless.{habit}", habit))
            for habit, (title, _) in careless_client.HABITS.items()]
