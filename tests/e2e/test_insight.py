"""shrikectl insight and shrikectl log, against real nodes and daemons."""

import json
import random
import signal
import socket
import subprocess
import threading
import time

import pytest
import redis

from etcd_cluster import Cluster, Etcd
from harness import PATIENCE, SHRIKECTL, wait_until

PASSWORD = "correct horse"


def add_tenant(node, name, *limits):
    node.ctl("tenant", "add", name, "--password-file", "-", *limits, input=PASSWORD)
    return lambda **options: node.client(username=name, password=PASSWORD, **options)


def report_when(node, condition):
    """The first report that meets the condition."""
    reports = []

    def is_met():
        reports[:] = [node.ask("insight", to="control", top=100)[0]]
        return condition(reports[0])

    try:
        wait_until(is_met, PATIENCE)
    except AssertionError:
        raise AssertionError(reports[0]) from None
    return reports[0]


def findings(report):
    return {finding["kind"]: finding for finding in report["findings"]}


def send_gets(client, keys):
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.get(key)
    pipeline.execute()


def test_one_client_of_many_hammers_a_key(start_node):
    node = start_node(cores=2, control=True)
    ads, feed = add_tenant(node, "ads"), add_tenant(node, "feed")
    crowd = [tenant(client_name=f"calm{i}") for i in range(10) for tenant in (ads, feed)]
    hammer = feed(client_name="culprit")
    for client in crowd[:2]:
        client.mset({f"user:{i}": "v" for i in range(1000)})
    for client in crowd:
        client.ping()
    hammer.set("celebrity", "v")
    address = hammer.client_info()["addr"]
    stop = threading.Event()

    def load():
        draw = random.Random(1)
        while not stop.is_set():
            send_gets(hammer, ["celebrity"] * 1000)
            for client in crowd:
                send_gets(client, [f"user:{draw.randrange(1000)}" for _ in range(10)])

    thread = threading.Thread(target=load)
    started = time.time()
    thread.start()
    try:
        report_when(node, lambda report: "hot_key" in findings(report))
    finally:
        stop.set()
        thread.join()
    report = node.ctl_json("insight")
    key, finding = report["top_keys"][0], findings(report)["hot_key"]
    assert (key["key"], key["tenant"]) == ("celebrity", "feed")
    assert (key["client"]["address"], key["client"]["name"]) == (address, "culprit")
    # By the daemon's own clock, so that a slow test runner does not count.
    assert finding["since"] - started <= 3
    assert all(word in finding["text"] for word in ("celebrity", "culprit", address, "feed"))
    assert [finding["kind"] for finding in report["findings"]] == ["hot_key"]
    assert all(word in node.ctl("insight") for word in ("celebrity", "culprit", "Top clients"))
    own = node.ctl_json("insight", "--tenant", "ads", "--top", "100")
    assert {row["tenant"] for row in own["top_keys"] + own["top_clients"]} == {"ads"}
    assert own["findings"] == [] and abs(own["unique_keys"] - 1000) <= 20


def test_every_command_counts_once_and_no_value_shows(start_node):
    node = start_node("--udp-allow", "127.77.0.1", cores=4, control=True)
    client = node.client()
    odd = b"\x1b[2J\xff\n\\"
    client.set(odd, "a secret value")
    client.set("wide", "x" * 20000)  # too long for a batch, so it comes back and runs again
    send_gets(client, ["wide", odd, "k" * 500] * 40)
    client.mget([f"m{i % 4}" for i in range(20)])
    client.pipeline().incr("queued").incr("queued").execute()
    client.execute_command("LFANOUT", "LEFT", 0, 1, *[f"fan{i % 5}" for i in range(5000)])
    with pytest.raises(redis.ResponseError):
        client.execute_command("a secret command")
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.settimeout(PATIENCE)
        datagrams.sendto(b"12345678" + b"GET by-udp\r\n" * 5, (node.host, node.port))
        datagrams.recv(100)
        udp_port = datagrams.getsockname()[1]

    report = report_when(node, lambda report: report["requests"] >= 134)
    keys = {row["key"]: row for row in report["top_keys"]}
    assert (report["requests"], report["errors"], report["latency"]["count"]) == (134, 1, 134)
    assert report["key_uses"] == 134 + 19 + 4999 and abs(report["unique_keys"] - 14) <= 1
    assert keys["wide"]["requests"] == keys[r"\x1b[2J\xff\x0a\\"]["requests"] == 41
    assert keys["k" * 112]["truncated"] and keys["queued"]["requests"] == 2
    assert keys["m3"]["requests"] == 5 and keys["fan3"]["requests"] == 1000
    assert keys["by-udp"]["client"]["address"] == f"127.77.0.1:{udp_port}"
    assert report["top_keys_by_bytes"][0]["key"] == "wide"
    text = node.ctl("insight", "--top", "100")
    assert "secret" not in text + json.dumps(report) and "\x1b" not in text
    history = node.ask("insight.history", to="control")[0]
    assert sum(point["requests"] for point in history["points"]) == 134
    assert node.try_ctl("insight", "--seconds", "0").returncode == 2
    assert "not in a cluster" in node.try_ctl("insight", "--cluster").stderr


@pytest.mark.parametrize("cores", [1, 2])
def test_a_pipeline_counts_for_whoever_sent_each_part(start_node, cores):
    """Plain requests are counted late, and AUTH, an error or a close must not move or lose them."""
    node = start_node("--no-auth", transport="listen", cores=cores, control=True)
    for name in "first", "second":
        add_tenant(node, name)

    def encode(*words):
        return f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)

    deliveries = (encode("LPUSH", "line", "1") + encode("LTRIM", "line", "0", "9")) * 10
    with socket.create_connection((node.host, node.port), PATIENCE) as connection:
        connection.sendall((encode("AUTH", "first", PASSWORD) + deliveries + encode("GET", "line")
                            + deliveries + encode("AUTH", "second", PASSWORD)
                            + encode("GET", "other") * 7).encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read().count(b"\r\n") == 50

    report = report_when(node, lambda report: report["requests"] >= 50)
    assert (report["requests"], report["errors"]) == (50, 1)
    assert {(row["tenant"], row["key"]): row["requests"] for row in report["top_keys"]} == {
        ("first", "line"): 41, ("second", "other"): 7}


def test_datagrams_of_one_round_count_for_their_own_senders(start_node):
    node = start_node("--udp-allow", "127.77.0.1", control=True)
    with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as two:
        senders = {"a": one, "b": two}
        node.process.send_signal(signal.SIGSTOP)  # so that they come in one burst
        for key, sender in [*senders.items()] * 10:
            sender.sendto(b"12345678*2\r\n$3\r\nGET\r\n$1\r\n%s\r\n" % key.encode(),
                          (node.host, node.port))
        node.process.send_signal(signal.SIGCONT)
        report = report_when(node, lambda report: report["requests"] >= 20)
        assert {row["key"]: (row["requests"], row["client"]["address"])
                for row in report["top_keys"]} == {
            key: (10, f"127.77.0.1:{sender.getsockname()[1]}") for key, sender in senders.items()}


def test_trouble_is_put_in_words(start_node):
    node = start_node(transport="listen", control=True)
    bulky = add_tenant(node, "bulky")()
    limited = add_tenant(node, "limited", "--rate", "1000")()
    for _ in range(40):
        bulky.rpush('"long', *["x" * 100] * 500)
    bulky.lrange('"long', 0, -1)
    pipeline = bulky.pipeline(transaction=False)
    for _ in range(150):
        pipeline.incr('"long')
    pipeline.execute(raise_on_error=False)
    send_gets(bulky, range(1500))
    send_gets(limited, range(200))
    for _ in range(250):
        node.connect().close()

    kinds = {"large_key", "large_reply", "errors", "misses", "tenant_limit", "churn"}
    found = findings(report_when(node, lambda report: kinds <= set(findings(report))))
    assert abs(found["large_key"]["evidence"]["bytes"] / bulky.memory_usage('"long') - 1) < 0.15
    assert "lrange" in found["large_reply"]["text"] and found["errors"]["tenant"] == "bulky"
    assert found["tenant_limit"]["tenant"] == "limited"
    assert found["churn"]["evidence"]["host"]["address"] == "127.0.0.1"
    assert found["large_key"]["text"].startswith(r'Key "\x22long" of')
    node.kill()  # and its keys are no more
    report_when(node, lambda report: report["largest_keys"] == [])


def test_the_logins_of_a_removed_tenant_stay_its_own(start_node):
    node = start_node("--no-auth", transport="listen", control=True)
    connect = add_tenant(node, "gone")
    assert all(connect().ping() for _ in range(20))
    before = report_when(node, lambda report: report["connections_opened"] >= 20)
    node.ctl("tenant", "remove", "gone")
    assert "no tenant 'nobody'" in node.try_ctl("insight", "--tenant", "nobody").stderr
    assert node.ctl_json("insight")["connections_opened"] == before["connections_opened"]


def start_log(node, *options):
    log = subprocess.Popen([SHRIKECTL, "--node", node.runtime, "--json", "log", "--seconds",
                            str(PATIENCE), *options], stdout=subprocess.PIPE,
                           stderr=subprocess.PIPE, text=True)
    assert "listening" in log.stderr.readline()
    return log


def lines_of(log):
    text = log.communicate()[0]
    assert log.returncode == 0 and PASSWORD not in text and "secret" not in text
    return [json.loads(line) for line in text.splitlines()]


def test_the_log_filters_and_drops(start_node):
    node = start_node(transport="listen", control=True)
    ads, feed = add_tenant(node, "ads"), add_tenant(node, "feed")
    logs = [start_log(node, "--tenant", "ads", "-n", "2"),
            start_log(node, "--key", r"t:\xff*", "-n", "1"),
            start_log(node, "--client", "named", "-n", "2"),
            start_log(node, "--client", "127.0.0.1", "--key", "flood")]
    assert "4 logs are open" in node.try_ctl("log").stderr
    client = feed(client_name="named")
    client.mget("other", b"t:\xff1")
    ads().set("k", "a secret")
    by_tenant, by_key, by_client = map(lines_of, logs[:3])
    assert [(line["command"], line["key"]) for line in by_tenant] == [("auth", None), ("set", "k")]
    assert (by_key[0]["key"], by_key[0]["keys"], by_key[0]["tenant"]) == (r"t:\xff1", 2, "feed")
    assert [line["command"] for line in by_client] == ["client|setname", "mget"]

    # Nobody reads this log yet, and the node serves on.
    send_gets(client, ["flood"] * 5000)
    shown = dropped = 0
    while shown + dropped < 5000:
        line = json.loads(logs[3].stdout.readline())
        shown += "command" in line
        dropped += line.get("dropped", 0)
    logs[3].terminate()
    assert lines_of(logs[3]) == [] and shown + dropped == 5000 and dropped > 0
    assert "no tenant" in node.try_ctl("log", "--tenant", "nobody").stderr


def test_a_cluster_names_the_real_client_and_the_node(tmp_path):
    etcd = Etcd(tmp_path / "etcd")
    with Cluster(tmp_path, etcd) as cluster:
        cluster.callback(etcd.kill)
        _, b, *proxies = cluster.form("a", "b", "proxy1", "proxy2")
        add_tenant(b, "ads", "--memory", "64mb")
        calm, hammer = (proxy.client(username="ads", password=PASSWORD, client_name=name)
                        for proxy, name in zip(proxies, [None, "culprit"]))
        calm.mset({f"user:{i}": "v" for i in range(1000)})
        calm.set("huge", "x" * 1500000)
        hammer.get("huge")
        hammer.set("celebrity", "v")
        send_gets(calm, ["celebrity"] * 100)
        send_gets(hammer, ["celebrity"] * 3000 + [f"user:{i}" for i in range(1000)])
        reports = []

        def is_complete():
            reports.append(b.ctl_json("insight", "--cluster"))
            return (reports[-1]["requests"], reports[-1]["hits"]) == (4107, 4101) and {
                "hot_key", "large_key", "large_reply"} <= set(findings(reports[-1]))

        wait_until(is_complete, PATIENCE)
        report = reports[-1]
        key = report["top_keys"][0]
        assert (key["key"], key["client"]["name"]) == ("celebrity", "culprit")
        assert 3050 <= key["requests"] <= 3101 and abs(report["unique_keys"] - 1002) <= 20
        holder = cluster.boxes[key["node"]]
        assert holder.client(username="ads", password=PASSWORD).get("celebrity") == b"v"
        own = report_when(holder, lambda report: "hot_key" in findings(report))
        assert own["top_keys"][0]["client"]["name"] == "a proxy"
        assert "Client" not in findings(own)["hot_key"]["text"]
        assert findings(report)["hot_key"]["member"] == "proxy2"
        assert report["largest_replies"][0]["client"]["name"] == "culprit"
        assert [row["key"] for row in report["largest_keys"]].count("huge") == 1
        assert max(report["nodes"], key=lambda row: row["share"])["name"] == key["node"]
        assert 1.4 < report["skew"] < 2 and report["missing"] == []
        assert sum(part["last"] - part["first"] + 1 for part in report["map"]) == 16384
        text = proxies[0].ctl("insight", "--cluster", "--tenant", "ads")
        assert all(word in text for word in ("celebrity", "culprit", "Skew", "proxy2"))

        cluster.boxes["a"].daemon.stop()
        wait_until(lambda: "boxes/live/a" not in cluster.entries(), PATIENCE)
        assert b.ctl_json("insight", "--cluster")["missing"] == ["a"]
