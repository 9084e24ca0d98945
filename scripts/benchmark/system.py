"""Processes and network namespaces.

A namespace has no name: it lasts as long as the processes in it, and those die with this one. So
nothing is left behind, however a run ends.
"""

import json
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Optional, Sequence

START_SECONDS = 60
DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]


class BenchError(Exception):
    """A measurement could not be made. The text says why."""


def run(command: Sequence[str], timeout: float = 60, given: str = "") -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace",
                              input=given, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise BenchError(f"no end after {timeout:.0f} s: {' '.join(command)}") from None
    if done.returncode != 0:
        lines = (done.stderr or done.stdout).strip().splitlines()
        raise BenchError(lines[-1] if lines else f"status {done.returncode}: {' '.join(command)}")
    return done.stdout


class Process:
    """A program in a new network namespace, or in `host`'s, running once it has printed `ready`."""

    def __init__(self, command: Sequence[str], ready: str,
                 host: Optional["Process"] = None) -> None:
        self._log = tempfile.NamedTemporaryFile()
        self._child = subprocess.Popen(
            host.beside(command) if host else
            [*DIE_WITH_PARENT, "unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"',
             "sh", *command],
            stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, start_new_session=True)
        self.pid = self._child.pid
        deadline = time.monotonic() + START_SECONDS
        while ready not in self._output():
            if self._child.poll() is not None or time.monotonic() > deadline:
                last_line = self._output().strip().rpartition("\n")[2]
                self.close()
                raise BenchError(f"{' '.join(command)} did not start: {last_line}")
            time.sleep(0.005)

    def _output(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def beside(self, command: Sequence[str]) -> list[str]:
        """The command line that runs `command` in this process's namespace."""
        return ["nsenter", f"--net=/proc/{self.pid}/ns/net", *DIE_WITH_PARENT, *command]

    def death(self) -> Optional[str]:
        status = self._child.poll()
        return None if status is None else f"status {status}: {self._output().strip()[-300:]}"

    def put_first(self) -> None:
        """Keeps ordinary processes from taking the CPU from this one's threads."""
        run(["chrt", "--all-tasks", "--fifo", "--pid", "1", str(self.pid)])

    def pause(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def close(self) -> None:
        self._child.terminate()
        self.resume()
        try:
            self._child.wait(5)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._log.close()

    def peak_resident_bytes(self) -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return 1024 * sum(int(line.split()[1]) for line in lines
                          if line.startswith(("VmHWM:", "HugetlbPages:")))

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    def veth_mtu(self) -> int:
        links = json.loads(run(self.beside(["ip", "-json", "link", "show", "type", "veth"])))
        return min(int(link["mtu"]) for link in links if link)


def link_to(server: Process, address: str, client_address: str, mtu: int) -> Process:
    """A namespace for clients, joined to the server's by a veth pair with its default offloads."""
    clients = Process(["sh", "-c", "echo ready && exec sleep infinity"], "ready")
    run(clients.beside(["ip", "link", "add", "bench", "mtu", str(mtu), "type", "veth", "peer",
                        "name", "bench", "mtu", str(mtu), "netns", str(server.pid)]))
    for end, own in (server, address), (clients, client_address):
        run(end.beside(["ip", "address", "add", f"{own}/24", "dev", "bench"]))
        run(end.beside(["ip", "link", "set", "bench", "up"]))
    return clients
