"""Real clients, with their default settings, over the DPDK port."""

import csv
import random
import subprocess

import pytest
import redis

from harness import BUILD, run
from wire import encode

MB = 1 << 20


@pytest.fixture
def node(start_node):
    return start_node(cores=2)


def cli(node, *words, **options):
    return run("redis-cli", "-h", node.host, "-p", node.port, *words, **options)


def test_redis_cli(node):
    assert cli(node, "rpush", "timeline", 1, 2, 3) == "3\n"
    assert cli(node, "-3", "--no-raw", "config", "get", "databases") == '1# "databases" => "1"\n'
    assert cli(node, input='set "a key" 5\nincr "a key"\n') == "OK\n6\n"
    assert sorted(cli(node, "--scan").splitlines()) == ["a key", "timeline"]
    assert """Biggest   list found '"timeline"' has 3 items""" in cli(node, "--bigkeys")
    assert "Sampled 2 keys" in cli(node, "--memkeys")
    assert "LEFT|RIGHT maxlen element key" in cli(node, input="help lfanout\n")


def test_redis_cli_pipe(node):
    commands = b"".join(encode("set", f"key:{i}", i) for i in range(100_000)).decode()
    assert "errors: 0, replies: 100000" in cli(node, "--pipe", input=commands)
    assert node.client().dbsize() == 100_000


@pytest.mark.parametrize("flags", [[], ["-P", "16", "-r", "1000"]], ids=["plain", "pipelined"])
def test_redis_benchmark(node, flags):
    done = subprocess.run(
        ["redis-benchmark", "-h", node.host, "-p", str(node.port), "-n", "1600", "--csv", *flags],
        capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    tests = [row["test"] for row in csv.DictReader(done.stdout.splitlines())]
    assert tests[0] == "PING_INLINE" and tests[-1].startswith("MSET") and len(tests) == 20
    assert node.client().info()["total_error_replies"] == 0


def test_redis_py_pipelines(node):
    client = node.client()
    for is_transaction in (True, False):
        client.flushall()
        pipeline = client.pipeline(transaction=is_transaction)
        for i in range(5000):
            pipeline.set(f"key:{i}", i).lpush(f"timeline:{i % 10}", i).get(f"key:{i}")
        assert pipeline.execute() == [reply for i in range(5000)
                                      for reply in (True, i // 10 + 1, b"%d" % i)]

    with client.pipeline() as pipeline, pytest.raises(redis.WatchError):
        pipeline.watch("key:1")
        client.incr("key:1")
        pipeline.multi()
        pipeline.set("key:1", 0).execute()
    assert client.get("key:1") == b"2"


def test_redis_py_large_values(node):
    client = node.client()
    values = {f"key:{i}": random.Random(i).randbytes(8 * MB) for i in range(3)}
    for key, value in values.items():
        assert client.set(key, value) and client.get(key) == value
    assert client.mget(values) == list(values.values())
    pipeline = client.pipeline().rpush("list", values["key:0"]).lpop("list")
    assert pipeline.execute() == [1, values["key:0"]]


def test_passwords(start_node, tmp_path):
    (tmp_path / "password").write_text("two words\n")
    node = start_node("--password-file", tmp_path / "password")
    with pytest.raises(redis.AuthenticationError):
        node.client().ping()
    with pytest.raises(redis.RedisError, match="invalid username-password pair"):
        node.client(password="two").ping()
    assert node.client(password="two words", client_name="web").client_getname() == "web"
    assert node.client(username="default", password="two words").ping()
    settings = cli(node, "-3", "--no-auth-warning", "-a", "two words", "config", "get", "*")
    assert "password-file" in settings and "two words" not in settings


def test_hiredis(node):
    run(BUILD / "tests/e2e/hiredis_client", node.host, node.port)
    assert node.client().llen("timeline") == 20_000
