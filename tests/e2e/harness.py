"""Starts the shipped binary as a user would, and insists that it ends cleanly."""

import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import redis

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SHRIKE_BUILD", "build")
SHRIKE = BUILD / "shrike"
IS_SANITIZED = b"__asan_init" in SHRIKE.read_bytes()
CPUS = sorted(os.sched_getaffinity(0))[:2]
PATIENCE = 30
WITHOUT_XDP = ["setpriv", "--bounding-set", "-bpf,-sys_admin"]


def run(*command, **options):
    """Runs a tool that must succeed, and returns what it printed."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=options.pop("timeout", 120), **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def wait_until(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def core_list(workers):
    """Spreads the workers over two CPUs."""
    return ",".join(str(CPUS[i % len(CPUS)]) for i in range(workers))


class Node:
    """A running node. `transport` is "dpdk" (the private link, or a --device among the flags) or
    "listen". `prefix` is a command that runs the node in its own process, such as setpriv."""

    def __init__(self, *flags, transport="dpdk", cores=1, memory="256mb", prefix=()):
        self.transport = transport
        self.cores = cores
        command = [*prefix, SHRIKE, "--cores", core_list(cores), "--memory", memory]
        if transport == "listen":
            command += ["--listen", "127.0.0.1:0"]
        self._clients = []
        self._log = tempfile.TemporaryFile("w+", errors="replace")
        self.process = subprocess.Popen([str(word) for word in [*command, *flags]], text=True,
                                        stdout=subprocess.PIPE, stderr=self._log)
        self.pid = self.process.pid
        has_spoken = select.select([self.process.stdout], [], [], PATIENCE)[0]
        line = self.process.stdout.readline() if has_spoken else ""
        ready = re.fullmatch(r"ready on \[?(.+?)\]?:(\d+)\n", line)
        if not ready:
            raise AssertionError(f"the node did not start: {line}{self.kill()}")
        self.host, self.port = ready[1], int(ready[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def client(self, **options):
        """A redis-py client."""
        options.setdefault("socket_timeout", PATIENCE)
        self._clients.append(redis.Redis(self.host, self.port, **options))
        return self._clients[-1]

    def connect(self):
        """A plain TCP socket."""
        connection = socket.create_connection((self.host, self.port), timeout=PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._clients.append(connection)
        return connection

    def stop(self, how=signal.SIGTERM):
        """Fails unless the node exits with 0 and has printed no error."""
        if self._log.closed:
            return
        self._close_clients()
        self.process.send_signal(how)
        try:
            self.process.wait(PATIENCE)
        finally:
            log = self.kill()
        assert (self.process.returncode, log) == (0, ""), log

    def kill(self):
        """Ends the node with SIGKILL, and returns what it wrote to standard error."""
        self._close_clients()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        with self._log:
            self._log.seek(0)
            return self._log.read()

    def _close_clients(self):
        while self._clients:
            client = self._clients.pop()
            if isinstance(client, redis.Redis):
                client.connection_pool.disconnect()
            client.close()
