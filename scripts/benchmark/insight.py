"""What insight costs in table B: Shrike with its daemon, against a build that observes nothing."""

import tempfile
from contextlib import closing
from functools import partial
from statistics import median

from .experiment import Experiment
from .model import Link, Row, Target
from .servers import Lab
from .speed import Race
from .speed_tables import table_b
from .system import Process

BLIND_PROGRAM = "without-insight/shrike"
# The difference is smaller than the machine's drift, so it takes many pairs of runs.
PAIRS_FOR_A_RUN = 3
# A run of a second, by default. The daemon collects once a second and as soon as the node is
# resumed, so a shorter run would pay for more than its share.
TIME_SHARE = 2


def measure(race: Race, lab: Lab) -> list[Row]:
    memory = lab.setup.scaled_memory(race.data.memory)
    with tempfile.TemporaryDirectory() as folder:
        observed = lab.start_shrike(Link.MEMIF, memory, "--runtime-dir", folder)
        blind = lab.start_shrike(Link.MEMIF, memory, program=BLIND_PROGRAM)
        with observed.running():
            daemon = Process([str(lab.setup.build / "shrike-control"), "--node", folder],
                             "control ready")
        with closing(daemon):
            for server in observed, blind:
                server.preload(race.data)
            pairs = [[float(server.time(race.flags, share=TIME_SHARE)["requests_per_second"])
                      for server in (observed, blind)]
                     for _ in range(lab.setup.runs * PAIRS_FOR_A_RUN)]
        lab.clear()
    return [Row(row_name(race), f"Rate lost to insight: {race.title}", "%",
                median(100 * (1 - seen / unseen) for seen, unseen in pairs),
                target=Target(10, at_most=True, on_ratio=False))]


def row_name(race: Race) -> str:
    return race.name.replace("B.", "D.insight.")


def experiments() -> list[Experiment]:
    return [Experiment(row_name(race), f"The cost of insight: {race.title}", partial(measure, race))
            for race in table_b()]
