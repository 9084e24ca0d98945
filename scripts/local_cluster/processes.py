"""Programs that outlive the command that started them."""

import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Callable, Optional

PATIENCE_SECONDS = 60


class ClusterError(Exception):
    """The text says what went wrong."""


def run(*command: str, given: Optional[str] = None, may_fail: bool = False) -> str:
    """With `may_fail`, it only has to print something."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", input=given)
    if done.returncode != 0 and not (may_fail and done.stdout):
        raise ClusterError((done.stderr or done.stdout).strip() or f"{command[0]} failed")
    return done.stdout


def wait_for(condition: Callable[[], bool], seconds: float = PATIENCE_SECONDS,
             pause: float = 0.01) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def start_time(pid: int) -> Optional[str]:
    """With its id, this tells a process from any later one. None once it has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        # A leader is a zombie while its other threads still hold the process's sockets.
        return None if fields[0] == "Z" and fields[17] == "1" else fields[19]
    except OSError:
        return None


class Program:
    """Known by the files `folder`/`name`.pid and .log."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self.log = folder / f"{name}.log"
        self._record = folder / f"{name}.pid"
        self._log_start = 0

    @property
    def pid(self) -> Optional[int]:
        """None unless it runs."""
        try:
            pid, started = self._record.read_text().split()
        except FileNotFoundError:
            return None
        return int(pid) if start_time(int(pid)) == started else None

    def start(self, command: list[str]) -> None:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            pid = os.posix_spawnp(command[0], command, os.environ, setsid=True, file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                (os.POSIX_SPAWN_DUP2, log.fileno(), 1), (os.POSIX_SPAWN_DUP2, log.fileno(), 2)])
        self._record.write_text(f"{pid} {start_time(pid)}")

    def _output(self) -> str:
        return self.log.read_bytes()[self._log_start:].decode(errors="replace")

    def await_output(self, words: str) -> None:
        wait_for(lambda: words in self._output() or self.pid is None)
        if words not in self._output():
            last_line = self._output().strip().rpartition("\n")[2]
            raise ClusterError(f"{self.name} did not start: {last_line}")

    def signal(self, number: signal.Signals) -> None:
        if (pid := self.pid) is not None:
            os.kill(pid, number)

    def await_end(self) -> None:
        if not wait_for(lambda: self.pid is None, 10):
            self.signal(signal.SIGKILL)
            wait_for(lambda: self.pid is None)
