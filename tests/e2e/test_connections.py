"""The memory of connections, which comes from the store as they open."""

import pytest

from harness import run
from wire import Wire


@pytest.mark.parametrize("policy", ["allkeys-lru", "noeviction"])
def test_a_full_store_takes_as_many_named_clients_as_it_allows(start_node, policy):
    node = start_node("--maxclients", 900, "--maxmemory-policy", policy, memory="128mb")
    wires = [Wire(node)]
    for size, batch in [(100_000, 40), (1000, 1000)]:
        commands = [["SETRANGE", f"{size}:{i}", size, "x"] for i in range(batch * 40)]
        for at in range(0, len(commands), batch):
            replies = wires[0].pipeline(*commands[at:at + batch])
    stats = run("redis-cli", "-h", node.host, "info", "stats")
    assert "OOM" in str(replies[-1]) if policy == "noeviction" else "evicted_keys:0" not in stats

    wires += [Wire(node) for _ in range(898)]
    for i, wire in enumerate(wires):
        wire.send(["CLIENT", "SETNAME", f"client{i}"], ["CLIENT", "GETNAME"])
    for i, wire in enumerate(wires):
        assert (wire.read(), wire.read()) == ("OK", b"client%d" % i)
        wire.close()


def test_clients_with_equal_labels_change_them_alone(start_node):
    node = start_node(transport="listen")
    first, second = Wire(node), Wire(node)
    for wire in first, second:
        wire.pipeline(["CLIENT", "SETNAME", "same"], ["CLIENT", "SETINFO", "lib-name", "library"])
    first.call("RESET")
    assert first.call("CLIENT", "GETNAME") is None
    assert b"lib-name=library " in first.call("CLIENT", "INFO")
    first.close()
    assert second.call("CLIENT", "GETNAME") == b"same"
    second.close()
