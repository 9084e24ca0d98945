"""How the daemon reaches etcd: TLS, logins, and endpoints that fail."""

import contextlib
import selectors
import signal
import socket
import ssl
import threading
import urllib.error

from etcd_cluster import Cluster, Etcd, encoded, free_port, states, status
from harness import PATIENCE, run, wait_until


class Relay(contextlib.ExitStack):
    """Passes connections on to a port of loopback. Those that are muted stay open, in silence."""

    def __init__(self, port):
        super().__init__()
        self._port = port
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = self.enter_context(selectors.DefaultSelector())
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._sockets = []
        self.watches = set()
        self.muted = set()
        self.mutes_all = False
        self._is_over = threading.Event()
        thread = threading.Thread(target=self._run)
        thread.start()
        self.callback(thread.join)
        self.callback(self._is_over.set)

    def _run(self):
        while not self._is_over.is_set():
            for key, _ in self._selector.select(0.02):
                with contextlib.suppress(OSError):
                    self._pass_on(key.fileobj, key.data) if key.data else self._accept()
        for end in self._sockets:
            end.close()

    def _accept(self):
        ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", self._port))
        self._sockets += ends
        self._selector.register(ends[0], selectors.EVENT_READ, ends[1])
        self._selector.register(ends[1], selectors.EVENT_READ, ends[0])

    def _pass_on(self, source, target):
        data = b""
        with contextlib.suppress(OSError):
            data = source.recv(1 << 16)
        if data.startswith(b"POST /v3/watch"):
            self.watches.add(target)
        if not data:
            self._selector.unregister(source)
            target.shutdown(socket.SHUT_WR)
        elif not self.mutes_all and source not in self.muted:
            target.sendall(data)


def serial_of(box):
    return box.ask("cluster.report")[0]["serial"]


def test_endpoints_and_watches_that_fall_silent(tmp_path):
    etcd = Etcd(tmp_path / "etcd")
    with Cluster(tmp_path, etcd) as cluster:
        cluster.callback(etcd.kill)
        relay = cluster.enter_context(Relay(etcd.port))
        changer = cluster.start("proxy1")
        wait_until(lambda: status(changer).get("leader"), PATIENCE)
        box = cluster.start("proxy2", "--etcd", f"127.0.0.1:{free_port()},{relay.url},{etcd.url}")
        changer.ctl("cluster", "copies", "1", "--no-wait")
        wait_until(lambda: serial_of(box) == 1 and relay.watches, PATIENCE)

        relay.muted |= relay.watches
        changer.ctl("cluster", "copies", "2", "--no-wait")
        etcd.ask("kv/compaction", revision=etcd.put("/other", "x")["header"]["revision"])
        wait_until(lambda: serial_of(box) == 2, PATIENCE)

        relay.mutes_all = True
        changer.ctl("cluster", "copies", "3", "--no-wait")
        wait_until(lambda: serial_of(box) == 3, PATIENCE)


def test_a_leader_that_does_not_know_that_it_is_deposed_changes_nothing(tmp_path):
    etcd = Etcd(tmp_path / "etcd")
    with Cluster(tmp_path, etcd) as cluster:
        cluster.callback(etcd.kill)
        relay = cluster.enter_context(Relay(etcd.port))
        leader = cluster.start("proxy", "--etcd", relay.url)
        wait_until(lambda: status(leader).get("leader"), PATIENCE)
        node = cluster.start("a")
        wait_until(lambda: "a" in states(node), PATIENCE)
        leader.daemon.process.send_signal(signal.SIGSTOP)
        try:
            node.ctl("cluster", "add", "a", "--no-wait")
            relay.muted |= relay.watches
            lease = etcd.ask("lease/grant", TTL=600)["ID"]
            etcd.put(cluster.prefix + "state/leader", "usurper", lease=lease)
            before = cluster.entries().get("state/map")
        finally:
            leader.daemon.process.send_signal(signal.SIGCONT)
        wait_until(lambda: "no longer leading" in leader.daemon.log(), PATIENCE)
        assert cluster.entries().get("state/map") == before


def has_history(etcd):
    try:
        return bool(etcd.ask("kv/range", key=encoded("/"), revision=2))
    except urllib.error.HTTPError as error:
        assert b"compacted" in error.read()
        return False


def test_only_an_etcd_that_is_all_shrikes_is_compacted(tmp_path):
    etcd = Etcd(tmp_path / "etcd")
    with Cluster(tmp_path, etcd) as cluster:
        cluster.callback(etcd.kill)
        for _ in range(520):
            etcd.put("/shrike/another/key", "value")
        for foreign in "/registry/pod", "service":
            etcd.put(foreign, "value")
            with cluster.start("proxy") as box:
                wait_until(lambda: "not compacting etcd" in box.daemon.log(), PATIENCE)
            assert has_history(etcd)
            etcd.ask("kv/deleterange", key=encoded(foreign))
        cluster.start("proxy")
        wait_until(lambda: not has_history(etcd), PATIENCE)


def make_certificate(folder, name, *options):
    files = folder / f"{name}.crt", folder / f"{name}.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", f"/O={name}", "-out", files[0], "-keyout", files[1], *options)
    return files


def test_tls_and_a_login_whose_token_is_lost(tmp_path):
    authority, authority_key = make_certificate(tmp_path, "authority")
    stranger, _ = make_certificate(tmp_path, "stranger")
    certificate, key = make_certificate(tmp_path, "box", "-CA", authority, "-CAkey", authority_key,
                                        "-addext", "subjectAltName=IP:127.0.0.1")
    tls = ssl.create_default_context(cafile=authority)
    tls.load_cert_chain(certificate, key)
    etcd = Etcd(tmp_path / "etcd", "--cert-file", certificate, "--key-file", key,
                "--client-cert-auth", "--trusted-ca-file", authority, "--bcrypt-cost", 4, tls=tls)
    password = tmp_path / "password"
    password.write_text("etcd's password\r\n")
    with Cluster(tmp_path, etcd, "--etcd-ca-file", authority, "--etcd-cert-file", certificate,
                 "--etcd-key-file", key) as cluster:
        cluster.callback(etcd.kill)
        for name in ("root", "shrike"):
            etcd.ask("auth/user/add", name=name, password="etcd's password")
            etcd.ask("auth/role/add", name=name)
            etcd.ask("auth/user/grant", user=name, role=name)
        etcd.ask("auth/role/grant", name="shrike", perm={
            "permType": "READWRITE", "key": encoded("/shrike/"), "range_end": encoded("/shrike0")})
        etcd.ask("auth/enable")

        box = cluster.start("a", "--etcd-user", "shrike", "--etcd-password-file", password)
        box.ctl("cluster", "add", "a")
        token = etcd.ask("auth/authenticate", name="root", password="etcd's password")["token"]
        # This ends the user's tokens, as their expiry does.
        etcd.ask("auth/user/changepw", token, name="shrike", password="etcd's password")
        box.ctl("cluster", "copies", "1")
        assert status(box)["health"] == "ok"
        assert "not compacting etcd, as this user may not" in box.daemon.log()

        for flags, cause in [((), "set etcd-user"),
                             (("--etcd-user", "x", "--etcd-password-file", password), "invalid"),
                             (("--etcd-ca-file", stranger), "certificate")]:
            box.daemon.stop()
            outsider = cluster.start("proxy", *flags)
            assert cause in status(outsider)["error"]
            outsider.stop()
