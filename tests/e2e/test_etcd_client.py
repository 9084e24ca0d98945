"""How the daemon reaches etcd: TLS, logins, and endpoints that fail."""

import signal
import ssl
import urllib.error

from etcd_cluster import Cluster, Etcd, encoded, free_port, states, status
from harness import PATIENCE, run, wait_until
from relay import Relay


def relay_to(cluster):
    """Marks the connections that watch. Returns it and its URL."""
    relay = Relay("127.0.0.1", cluster.etcd.port, mark=b"POST /v3/watch")
    cluster.callback(relay.close)
    return relay, "http://%s:%d" % relay.address


def serial_of(box):
    return box.ask("cluster.report")[0]["serial"]


def test_endpoints_and_watches_that_fall_silent(tmp_path):
    etcd = Etcd(tmp_path / "etcd")
    with Cluster(tmp_path, etcd) as cluster:
        cluster.callback(etcd.kill)
        relay, relay_url = relay_to(cluster)
        changer = cluster.start("proxy1")
        wait_until(lambda: status(changer).get("leader"), PATIENCE)
        box = cluster.start("proxy2", "--etcd", f"127.0.0.1:{free_port()},{relay_url},{etcd.url}")
        changer.ctl("cluster", "copies", "1", "--no-wait")
        wait_until(lambda: serial_of(box) == 1 and relay.marked, PATIENCE)

        relay.muted |= relay.marked
        changer.ctl("cluster", "copies", "2", "--no-wait")
        etcd.ask("kv/compaction", revision=etcd.put("/other", "x")["header"]["revision"])
        wait_until(lambda: serial_of(box) == 2, PATIENCE)

        relay.hold()
        changer.ctl("cluster", "copies", "3", "--no-wait")
        wait_until(lambda: serial_of(box) == 3, PATIENCE)


def test_a_leader_that_does_not_know_that_it_is_deposed_changes_nothing(tmp_path):
    etcd = Etcd(tmp_path / "etcd")
    with Cluster(tmp_path, etcd) as cluster:
        cluster.callback(etcd.kill)
        relay, relay_url = relay_to(cluster)
        leader = cluster.start("proxy", "--etcd", relay_url)
        wait_until(lambda: status(leader).get("leader"), PATIENCE)
        node = cluster.start("a")
        wait_until(lambda: "a" in states(node), PATIENCE)
        leader.daemon.process.send_signal(signal.SIGSTOP)
        try:
            node.ctl("cluster", "add", "a", "--no-wait")
            relay.muted |= relay.marked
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
