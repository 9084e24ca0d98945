"""Shrike gives the replies of Debian's Redis.

For a longer run, set SHRIKE_SEED to another number and SHRIKE_COMMANDS to the length of a stream.
"""

import os
import time

import pytest

from differential import FAMILIES, server, transactions
from differential.draw import GENERATORS, Draw
from differential.replies import Connection
from differential.runner import Pair, Redis, generators_of, run_stream
from harness import IS_SANITIZED

SEED = os.environ.get("SHRIKE_SEED", "1")
COMMANDS = int(os.environ.get("SHRIKE_COMMANDS", 6000))


@pytest.fixture
def reference():
    with Redis() as redis:
        yield redis


def test_random_commands(node, reference):
    for protocol in (2, 3):
        seed = f"{SEED}/{node.transport}{node.cores}/{protocol}"
        run_stream(node, reference, seed, COMMANDS, protocol)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__.split(".")[1])
def test_one_family_alone(start_node, reference, family):
    """With nothing else to delete them, values grow much larger."""
    run_stream(start_node(cores=2), reference, f"{SEED}/{family.__name__}", COMMANDS, 3, [family])


def test_a_command_that_a_full_node_refuses_changes_nothing(start_node, reference):
    node = start_node("--maxmemory-policy", "noeviction", transport="listen", cores=2,
                      memory="96mb" if IS_SANITIZED else "64mb")
    pair, draw = Pair(node, reference, f"seed {SEED}"), Draw(SEED)
    generators = generators_of(set(FAMILIES) - {server, transactions})
    ballast = [f"ballast:{number}" for number in range(200)]
    outcomes = []
    while len(outcomes) < COMMANDS:
        # Fills the node to the brim, and then makes a little room.
        while any([pair.check_unless_refused("append", key, bytes(20_000)) for key in ballast]):
            pass
        pair.check(["del", draw.sample(ballast, 2)])
        outcomes += [pair.check_unless_refused(*command)
                     for _ in range(1000) for command in draw.commands(generators)]
    assert outcomes.count(False) > COMMANDS / 100
    pair.check(["del", ballast])
    pair.check_keyspace()


def test_every_shared_command_is_generated(start_node, reference):
    node = start_node(transport="listen")
    ours, theirs = ({name.decode() for _, name in Connection(each).call("command", "list")[1]}
                    for each in (node, reference))
    assert ours & theirs == {*GENERATORS, "quit"}  # test_protocol.py compares QUIT
    Pair(node, reference).check(["command", "info", sorted(GENERATORS)])


def test_getkeys_refuses_a_bad_numkeys_after_a_destination(start_node, reference):
    pair = Pair(start_node(transport="listen"), reference)
    pair.check(*(["command", "getkeys", "zunionstore", "to", count, "a"] for count in "x012"))


def test_keys_that_have_expired_are_missing_to_every_command(start_node, reference):
    pair = Pair(start_node(cores=2), reference)
    commands = [["get"], ["ttl"], ["type"], ["del"], ["exists"], ["persist"], ["incr"], ["lpop"],
                ["append", "x"], ["setnx", "x"], ["set", "x", "keepttl"], ["rename", "other"],
                ["copy", "other"], ["expire", 1000], ["rpush", "x"], ["rpushx", "x"], ["keys"]]
    for number in range(len(commands)):
        pair.check(["set", f"s{number}", 5], ["rpush", f"l{number}", 1, 2])
    pair.check(["multi"], *(["pexpire", f"{kind}{number}", 50]
                            for kind in "sl" for number in range(len(commands))), ["exec"])
    time.sleep(0.06)
    for number, (name, *arguments) in enumerate(commands):
        pair.check([name, f"s{number}", arguments], [name, f"l{number}", arguments])
    pair.check_keyspace()


def test_a_password_guards_the_same_commands(start_node, tmp_path):
    (tmp_path / "password").write_text("secret\n")
    node = start_node("--password-file", tmp_path / "password", transport="listen")
    with Redis("--requirepass", "secret") as reference:
        pair = Pair(node, reference)
        refused = [["ping"], ["get", "k"], ["get"], ["nosuch"], ["multi"], ["exec"], ["hello"],
                   ["hello", 3], ["info"], ["client", "id"], ["auth", "secre"], ["auth", "secrets"],
                   ["auth", ""], ["auth", "secret\0"], ["auth", "other", "secret"],
                   ["hello", 3, "auth", "default", "wrong", "setname", "n"], ["get", "k"]]
        for way_in in (["auth", "secret"], ["auth", "default", "secret"],
                       ["hello", 3, "auth", "default", "secret", "setname", "n"]):
            assert all(marker == "-" for marker, _ in pair.check(*refused))
            pair.check(way_in, ["set", "k", "v" * 20_000], ["auth", "wrong"], ["get", "none"],
                       ["client", "getname"], ["reset"], ["get", "k"])


def test_slowlog_cuts_and_hides_the_same_arguments(start_node, reference):
    pair = Pair(start_node(transport="listen", cores=2), reference)
    pair.check(["client", "setname", "me"], ["config", "set", "slowlog-log-slower-than", 0],
               ["slowlog", "reset"], ["rpush", "list", list(range(40))], ["del", list(range(31))],
               ["set", "k", "v" * 129], ["auth", "default", "secret"], ["multi"], ["get", "k"],
               ["exec"])
    ours, theirs = ([(entry[3], entry[5]) for _, entry in connection.call("slowlog", "get")[1]]
                    for connection in (pair.ours, pair.theirs))
    assert ours == theirs and len(ours) == 7
