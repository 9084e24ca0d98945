"""Debian's etcd, and clusters of --listen boxes with their daemons, all on loopback."""

import base64
import contextlib
import json
import shutil
import socket
import subprocess
import urllib.request

from cluster_maps import cluster_flags
from harness import PATIENCE, Node, wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def encoded(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


class Etcd:
    """One member. `tls` is the SSLContext for the test's own requests, if `flags` turn TLS on."""

    def __init__(self, folder, *flags, tls=None):
        self.folder = folder
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                                   urllib.request.HTTPSHandler(context=tls))
        self._flags = [str(flag) for flag in flags]
        self.start()

    def start(self):
        with open(self.folder.with_suffix(".log"), "a") as log:
            self.process = subprocess.Popen(
                ["etcd", "--data-dir", self.folder, "--listen-client-urls", self.url,
                 "--advertise-client-urls", self.url, "--listen-peer-urls", "http://127.0.0.1:0",
                 "--heartbeat-interval", "10", "--election-timeout", "50", "--unsafe-no-fsync",
                 *self._flags], stdout=log, stderr=log)
        wait_until(self._answers, PATIENCE)

    def _answers(self):
        assert self.process.poll() is None, self.folder.with_suffix(".log").read_text()
        with contextlib.suppress(OSError):
            return self.ask("kv/range", key=encoded("/"))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart_from(self, backup=None):
        """Comes back from a copy of its folder, or empty."""
        self.kill()
        shutil.rmtree(self.folder)
        if backup:
            shutil.copytree(backup, self.folder)
        self.start()

    def ask(self, method, token=None, **request):
        url = urllib.request.Request(f"{self.url}/v3/{method}",
                                     headers={"Authorization": token} if token else {})
        with self._opener.open(url, json.dumps(request).encode(), PATIENCE) as reply:
            return json.load(reply)

    def put(self, key, value, **options):
        return self.ask("kv/put", key=encoded(key), value=encoded(value), **options)

    def entries(self, prefix):
        """etcd's entry for each key, with the value decoded."""
        reply = self.ask("kv/range", key=encoded(prefix), range_end=encoded(prefix + "\x7f"))
        return {base64.b64decode(entry["key"]).decode()[len(prefix):]:
                entry | {"value": base64.b64decode(entry.get("value", ""))}
                for entry in reply.get("kvs", [])}


class Cluster(contextlib.ExitStack):
    """Boxes by name. Each node is a failure domain of its own."""

    def __init__(self, folder, etcd, *flags, name="main"):
        super().__init__()
        self.etcd = etcd
        self.prefix = f"/shrike/{name}/"
        self.boxes = {}
        self._folder = folder
        self._flags = [*cluster_flags(folder, etcd.url), "--cluster", name, *flags]

    def start(self, name, *flags):
        """Starts a box and its daemon. One that was killed starts again in the same folder."""
        if name in self.boxes:
            self.boxes[name].daemon.stop()
        runtime = self._folder / name
        runtime.mkdir(0o700, exist_ok=True)
        role = "proxy" if name.startswith("proxy") else "node"
        self.boxes[name] = self.enter_context(
            Node(*self._flags, "--name", name, "--domain", name, "--role", role, *flags,
                 transport="listen", memory="128mb", control=True, runtime=runtime))
        return self.boxes[name]

    def form(self, *names):
        """Starts the boxes, adds the nodes among them, and returns the boxes."""
        boxes = [self.start(name) for name in names]
        boxes[0].ctl("cluster", "add", *(name for name in names if not name.startswith("proxy")))
        wait_until(lambda: set(names) <= set(states(boxes[0])), PATIENCE)
        return boxes

    def entries(self):
        return self.etcd.entries(self.prefix)


def status(box):
    return box.ask("cluster-status", to="control")[0]


def states(box):
    return {other["name"]: other["state"] for other in status(box).get("boxes", [])}


def slots(box):
    return {other["name"]: other["slots"] for other in status(box)["boxes"] if other["slots"]}


def wait_healthy(box, **wanted):
    """Until the cluster has settled, with the named boxes in the given states."""
    def is_healthy():
        now = status(box)
        found = {other["name"]: other["state"] for other in now.get("boxes", [])}
        return now.get("settled") and now["health"] == "ok" and wanted.items() <= found.items()
    try:
        wait_until(is_healthy, PATIENCE)
    except AssertionError:
        raise AssertionError(f"{status(box)}\n{box.daemon.log()}") from None
