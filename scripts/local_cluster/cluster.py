"""The cluster's hosts and their programs. All that it knows is in one folder under /run."""

import json
import os
import re
import secrets
import shutil
import signal
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Sequence

from .network import NETWORK, Network
from .processes import ClusterError, Program, run, wait_for

PORT = 6379
ETCD_ADDRESS = f"{NETWORK}.2"
ETCD_URL = f"http://{ETCD_ADDRESS}:2379"
MOST_OF_A_ROLE = 49
FIRST_HOST_NUMBER = {"node": 50, "proxy": 100}
ADMIN_OFFSET = 100
DAEMON = "-control"
ETCD_READY = "ready to serve"


def etcd_command(folder: Path, url: str) -> list[str]:
    return ["etcd", "--data-dir", str(folder / "etcd"), "--listen-client-urls", url,
            "--advertise-client-urls", url, "--heartbeat-interval", "20",
            "--election-timeout", "200"]


@dataclass
class Options:
    memory: str = "256mb"
    cores: int = 1
    flags: list[str] = field(default_factory=list)  # for every box


@dataclass(frozen=True)
class Box:
    role: str
    number: int

    @property
    def name(self) -> str:
        return f"{self.role}{self.number}"

    @property
    def address(self) -> str:
        return f"{NETWORK}.{FIRST_HOST_NUMBER[self.role] + self.number}"

    @property
    def admin_address(self) -> str:
        return f"{NETWORK}.{FIRST_HOST_NUMBER[self.role] + self.number + ADMIN_OFFSET}"


class Cluster:
    """Its addresses are fixed, so each calling network namespace has one cluster at most."""

    def __init__(self, build: Path) -> None:
        prefix = f"shrike-{os.stat('/proc/thread-self/ns/net').st_ino}"
        self.build = build
        self.folder = Path("/run") / f"{prefix}-cluster"
        self.network = Network(prefix)

    def program(self, name: str) -> Program:
        return Program(self.folder, name)

    def programs(self) -> list[Program]:
        return [self.program(path.stem) for path in sorted(self.folder.glob("*.pid"))]

    def boxes(self, role: str = "") -> list[Box]:
        found = (re.fullmatch(r"(node|proxy)(\d+)", path.name) for path in self.folder.glob("*"))
        return sorted((Box(name[1], int(name[2])) for name in found
                       if name and role in ("", name[1])), key=lambda box: (box.role, box.number))

    def box(self, name: str) -> Box:
        for box in self.boxes():
            if box.name == name:
                return box
        names = ", ".join(box.name for box in self.boxes())
        raise ClusterError(f"there is no {name!r}; the boxes are {names}")

    def _options(self) -> Options:
        return Options(**json.loads((self.folder / "options.json").read_text()))

    def _flags(self, box: Box) -> list[str]:
        options = self._options()
        cpus = sorted(os.sched_getaffinity(0))
        first = self.boxes().index(box) * options.cores
        cores = ",".join(str(cpus[(first + i) % len(cpus)]) for i in range(options.cores))
        has_password = any(flag.startswith("--password-file") for flag in options.flags)
        return ["--role", box.role, "--name", box.name, "--domain", box.name, "--etcd", ETCD_URL,
                "--cluster-secret-file", str(self.folder / "secret"),
                "--config", str(self.folder / box.name / "shrike.conf"),
                "--runtime-dir", str(self.folder / box.name),
                "--device", "net_af_packet0,iface=data", "--address", f"{box.address}/24",
                "--memory", options.memory, "--cores", cores,
                *([] if has_password else ["--no-auth"]), *options.flags]

    def _recipe(self, name: str) -> tuple[list[str], str]:
        """A program's command, and what it prints once it is ready."""
        if name == "etcd":
            return [*self.network.enter(name), *etcd_command(self.folder, ETCD_URL)], ETCD_READY
        box = self.box(name.removesuffix(DAEMON))
        program = "shrike-control" if name.endswith(DAEMON) else "shrike"
        command = [*self.network.enter(box.name), str(self.build / program), *self._flags(box)]
        return command, "control ready in " if name.endswith(DAEMON) else f"ready on {box.address}"

    def _start_all(self, names: Sequence[str]) -> None:
        started = []
        for program in map(self.program, names):
            if program.pid is None:
                command, ready = self._recipe(program.name)
                program.start(command)
                started.append((program, ready))
        for program, ready in started:
            program.await_output(ready)

    def _create_box(self, role: str) -> Box:
        box = Box(role, len(self.boxes(role)) + 1)
        if box.number > MOST_OF_A_ROLE:
            raise ClusterError(f"there are addresses for {MOST_OF_A_ROLE} of role {role}")
        (self.folder / box.name).mkdir(mode=0o750)
        (self.folder / box.name / "shrike.conf").touch(mode=0o600)
        self.network.add_host(box.name, box.admin_address, has_dataplane=True)
        return box

    def up(self, nodes: int, proxies: int, options: Options) -> None:
        if any(program.pid for program in self.programs()):
            raise ClusterError("a cluster is up already; `scripts/cluster down` ends it")
        self.down()
        try:
            self.folder.mkdir(mode=0o700)
            (self.folder / "options.json").write_text(json.dumps(asdict(options)))
            (self.folder / "secret").touch(mode=0o600)
            (self.folder / "secret").write_text(secrets.token_hex(32))
            self.network.create()
            self.network.add_host("etcd", ETCD_ADDRESS, has_dataplane=False)
            names = [self._create_box(role).name for role in ["node"] * nodes + ["proxy"] * proxies]
            self._start_all(["etcd", *names])
            self._start_all([name + DAEMON for name in names])
            self.ctl("cluster", "add", *names[:nodes])
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        """Dataplanes go last, so that no daemon begins a failover."""
        for is_daemon in True, False:
            chosen = [each for each in self.programs() if each.name.endswith(DAEMON) == is_daemon]
            for program in chosen:
                program.signal(signal.SIGTERM)
            for program in chosen:
                program.await_end()
        self.network.destroy()
        shutil.rmtree(self.folder, ignore_errors=True)

    def ctl_command(self, *words: str) -> list[str]:
        """shrikectl, on a box whose daemon can reach etcd."""
        for box in reversed(self.boxes()):
            if self.program(box.name + DAEMON).pid and self.network.is_connected(box.name):
                node = str(self.folder / box.name)
                return [str(self.build / "shrikectl"), "--node", node, *words]
        raise ClusterError("every control daemon is down or cut off")

    def ctl(self, *words: str) -> str:
        return run(*self.ctl_command(*words))

    def status(self) -> Any:
        """What `shrikectl cluster status --json` says, healthy or not."""
        return json.loads(run(*self.ctl_command("cluster", "status", "--json"), may_fail=True))

    def add(self) -> Box:
        box = self._create_box("node")
        self.start(box.name)
        self.ctl("cluster", "add", box.name)
        return box

    def _known_program(self, name: str) -> Program:
        if name != "etcd":
            self.box(name.removesuffix(DAEMON))
        return self.program(name)

    def kill(self, name: str, how: signal.Signals = signal.SIGKILL) -> None:
        program = self._known_program(name)
        program.signal(how)
        program.await_end()

    def start(self, name: str) -> None:
        """A box's name stands for its daemon too."""
        self._start_all([self._known_program(name).name])
        if name != "etcd" and not name.endswith(DAEMON):
            self._start_all([name + DAEMON])

    def connect(self, name: str, is_connected: bool) -> None:
        host = name if name == "etcd" else self.box(name).name
        self.network.connect(host, host != "etcd", is_connected)

    def mend(self) -> None:
        """Starts and plugs in everything, and returns once all copies are in place."""
        self.start("etcd")
        for box in self.boxes():
            self.connect(box.name, True)
            self.start(box.name)

        def is_settled() -> bool:
            try:
                status = self.status()
            except ClusterError:
                return False
            return bool(status.get("health") == "ok" and status["settled"])

        if not wait_for(is_settled, pause=0.1):
            raise ClusterError(f"the cluster did not settle: {self.status()}")
