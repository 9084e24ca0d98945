"""Starts the shipped binary as a user would, and insists that it ends cleanly."""

import json
import os
import re
import select
import signal
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import redis

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("SHRIKE_BUILD", "build")
SHRIKE = BUILD / "shrike"
CONTROL = BUILD / "shrike-control"
SHRIKECTL = BUILD / "shrikectl"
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


def frame(body, attachment=b""):
    """A message for either control socket."""
    text = json.dumps(body).encode()
    return b"SHK1" + struct.pack("=II", len(text), len(attachment)) + text + attachment


def read_frame(stream):
    """The next message's JSON and attachment."""
    _, text_size, attachment_size = struct.unpack("=4sII", stream.read(12))
    return json.loads(stream.read(text_size)), stream.read(attachment_size)


class Daemon:
    """A running shrike-control."""

    def __init__(self, *command):
        self._log = tempfile.TemporaryFile("a+", errors="replace")
        self.process = subprocess.Popen([str(word) for word in command], text=True,
                                        stdout=subprocess.PIPE, stderr=self._log)
        has_spoken = select.select([self.process.stdout], [], [], PATIENCE)[0]
        line = self.process.stdout.readline() if has_spoken else ""
        if not line.startswith("control ready"):
            raise AssertionError(f"the daemon did not start: {line}{self.kill()}")

    def log(self):
        self._log.seek(0)
        return self._log.read()

    def stop(self):
        """Fails unless the daemon exits with 0."""
        if self._log.closed:
            return
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            log = self.kill()
        assert self.process.returncode == 0, log

    def kill(self):
        """Ends the daemon with SIGKILL, and returns what it wrote to standard error."""
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        with self._log:
            return self.log()


class Node:
    """A running node. `transport` is "dpdk" (the private link, or a --device among the flags) or
    "listen". `prefix` is a command that runs the node in its own process, such as setpriv.
    `control` starts its daemon too, and gives it an empty `config` file if the flags name none.
    `runtime` is its runtime-dir, in place of a temporary one."""

    def __init__(self, *flags, transport="dpdk", cores=1, memory="256mb", prefix=(),
                 control=False, runtime=None):
        self.transport = transport
        self.cores = cores
        command = [*prefix, SHRIKE, "--cores", core_list(cores), "--memory", memory]
        if transport == "listen":
            command += ["--listen", "127.0.0.1:0"]
        self._folder = tempfile.TemporaryDirectory(prefix="shrike-")
        self.runtime = Path(runtime or self._folder.name)
        if control or runtime or "--reuid" not in str(prefix):
            command += ["--runtime-dir", self.runtime]
        if control and not any(str(flag).startswith("--config") for flag in flags):
            self.config = Path(self._folder.name) / "shrike.conf"
            self.config.touch()
            command += ["--config", self.config]
        self._daemon_command = [CONTROL if word is SHRIKE else word for word in [*command, *flags]]
        self.daemon = None
        self._clients = []
        # The peers of any other node may be in another namespace, or not the kernel's.
        self._can_count_peers = not any(str(word).startswith(("--device", "--etcd", "--config"))
                                        for word in flags)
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
        if control:
            try:
                self.start_daemon()
            except (AssertionError, OSError):
                self.kill()
                raise

    def start_daemon(self, *flags):
        """Starts the node's daemon, which stops when the node does."""
        self.daemon = Daemon(*self._daemon_command, *flags)
        return self.daemon

    def try_ctl(self, *words, **options):
        """Runs shrikectl against this node, and returns the finished process."""
        return subprocess.run([str(word) for word in [SHRIKECTL, "--node", self.runtime, *words]],
                              capture_output=True, text=True, timeout=120, **options)

    def ctl(self, *words, **options):
        """The same for a command that must succeed. Returns what it printed."""
        return run(SHRIKECTL, "--node", self.runtime, *words, **options)

    def ctl_json(self, *words, **options):
        return json.loads(self.ctl("--json", *words, **options))

    def open_socket(self, program):
        """A connection to the socket of "dataplane" or "control"."""
        connection = socket.socket(socket.AF_UNIX)
        self._clients.append(connection)
        connection.connect(str(self.runtime / f"{program}.sock"))
        connection.settimeout(PATIENCE)
        return connection

    def ask(self, op, attachment=b"", to="dataplane", **fields):
        """Sends one request, and returns the reply's JSON and attachment."""
        with self.open_socket(to) as connection, connection.makefile("rb") as stream:
            connection.sendall(frame({"op": op, **fields}, attachment))
            return read_frame(stream)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._folder:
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
        """Fails unless the node has let go of every closed connection, exits with 0, and has
        printed no error. As it exits, it reports any mbuf or buffer that it has lost."""
        if self._log.closed:
            if self.daemon:
                self.daemon.stop()
            return
        self._close_clients()
        try:
            if self.daemon:
                self.daemon.stop()
            if self._can_count_peers:
                wait_until(self._has_no_stray_connection)
            self.process.send_signal(how)
            self.process.wait(PATIENCE)
        finally:
            log = self.kill()
        errors = re.sub(r"shrike: only the tenants in .*\n", "", log)
        assert (self.process.returncode, errors) == (0, ""), log

    def kill(self):
        """Ends the node with SIGKILL, and returns what it wrote to standard error. Its daemon
        lives on, until `daemon.stop()` or the end of the `with` block."""
        self._close_clients()
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        with self._log:
            self._log.seek(0)
            return self._log.read()

    def _has_no_stray_connection(self):
        """Whether it has no more connections than the kernel has sockets that lead to it."""
        try:
            count = self.ask("counters")[0]["network"]["tcp_connections"]
        except (FileNotFoundError, ConnectionRefusedError):  # it has no admin socket
            return True
        return count == 0 or count <= len(run(
            "ss", "--tcp", "--no-header", "--numeric", "exclude", "time-wait", "exclude",
            "listening", "dport", "=", f":{self.port}").splitlines())

    def _close_clients(self):
        while self._clients:
            client = self._clients.pop()
            if isinstance(client, redis.Redis):
                client.connection_pool.disconnect()
            client.close()
