"""Table D's rows on a quiet tenant beside one that floods."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Iterator

from .experiment import Experiment
from .model import MB, Link, Row, Target, depth
from .servers import PORT, PRIVATE_LINK_HOST, Lab, Server
from .system import BenchError, run

LIMIT = 10_000
QUIET_RATE = 5_000
GETS = "--workload", "get", "--keys", "1000"
WARMUP_SECONDS = 0.5  # outlasts the neighbour's login and its saved-up requests


def generator(server: Server, user: str, secret: Path, *flags: str) -> list[str]:
    return server.process.beside([
        str(server.setup.build / "shrike-gen"), "--server", f"{PRIVATE_LINK_HOST}:{PORT}", "--json",
        "--quiet", "--cores", str(server.setup.load_cpu), "--user", user, "--password-file",
        str(secret), *GETS, *flags])


@contextmanager
def neighbour(server: Server, secret: Path, rate: int) -> Iterator[None]:
    """It shares the quiet tenant's CPU, and gives way to it."""
    load = generator(server, "noisy", secret, "--rate", str(rate), *depth(16, 65536),
                     "--seconds", str(4 * server.setup.seconds + 10))
    with subprocess.Popen(["chrt", "--idle", "0", *load], stdout=subprocess.DEVNULL) as sender:
        try:
            yield
            if sender.poll() is not None:
                raise BenchError("the neighbour's load ended early")
        finally:
            sender.kill()


def quiet_p99(server: Server, secret: Path) -> float:
    flags = "--rate", str(QUIET_RATE), *depth(8, 1), "--no-spin", "--warmup", str(WARMUP_SECONDS)
    command = generator(server, "quiet", secret, *flags, "--seconds", str(2 * server.setup.seconds))
    # An ordinary process's timers are late by 50 µs, which would hide a difference.
    result = run(["chrt", "--fifo", "1", *command], 60 + 2 * server.setup.seconds)
    return float(json.loads(result)["p99_us"])


def neighbours(lab: Lab) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="shrike-bench-") as folder:
        config, secret = Path(folder, "shrike.conf"), Path(folder, "password")
        config.touch()
        secret.write_text("benchmark\n")
        for name, rate in ("quiet", 0), ("noisy", LIMIT):
            run([str(lab.setup.build / "shrikectl"), "tenant", "add", name, "--config", str(config),
                 "--password-file", str(secret), "--rate", str(rate)])
        server = lab.start_shrike(Link.VETH, 256 * MB, "--config", str(config))
        calm, beside = [], []
        with server.running():
            for name in "quiet", "noisy":
                run(generator(server, name, secret, "--preload-only"))
            for _ in range(lab.setup.runs):
                # With no neighbour, the load's CPU would sleep, and its waking would be timed.
                with neighbour(server, secret, LIMIT // 10):
                    calm.append(quiet_p99(server, secret))
                with neighbour(server, secret, LIMIT * 10):
                    beside.append(quiet_p99(server, secret))
    return [Row("D.tenants.calm", "p99 of GETs beside a tenant at a tenth of its limit", "µs",
                median(calm)),
            Row("D.tenants.flood", "The same beside a tenant that sends ten times its limit", "µs",
                median(beside)),
            Row("D.tenants.ratio", "The second against the first", "x",
                median(beside) / median(calm), target=Target(2, at_most=True, on_ratio=False))]


def experiments() -> list[Experiment]:
    return [Experiment("D.tenants", "A quiet tenant beside one that floods", neighbours)]
