"""The connection and server commands. Where a reply describes the server, its shape is compared."""

from .draw import BAD_INTEGERS, EDGE_INTEGERS, GENERATORS, Steps, flatten, generates
from .keys import any_key
from .replies import length_only, marker_only, unordered_pairs

SHARED_SETTINGS = ["timeout", "slowlog-max-len", "save", "appendonly", "databases", "nosuch"]


def without_id(words, reply):
    return reply[0], reply[1][:7], reply[1][8:]


def key_positions(words, reply):
    """Of COMMAND INFO: the name, the arity, and the first key, the last and the step."""
    if len(words) < 3:
        return reply[0]
    return [(marker, row and (row[:2], row[3:6], len(row))) for marker, row in reply[1]]


def client_name(draw):
    return draw.choice(["", "web-1", "a" * 100, "two words", b"\x7f", b"caf\xc3\xa9"])


@generates("dbsize", "client|getname", "config|resetstat", "slowlog|reset", weight=1)
@generates("reset", "flushall", "flushdb", "latency|latest", weight=0.1)
@generates("time", weight=1, form=length_only)
@generates("client|id", "client|info", "command|count", "command|list", "slowlog|len",
           "client|help", "command|help", "config|help", "memory|help", "object|help",
           "latency|help", "slowlog|help", weight=0.2, form=marker_only)
@generates("command", weight=0.02, form=marker_only)
def no_arguments(draw):
    return draw.maybe(draw.word("sync", "async")) if draw.name.startswith("flush") else []


@generates("client", "config", "latency", "memory", "object", "slowlog", weight=0.2)
def no_subcommand(draw):
    return draw.maybe("nosuch")


@generates("ping", "echo", weight=2)
def message(draw):
    return draw.maybe(draw.element(b"", "mixed"), share=0.8)


@generates("hello", weight=3, form=without_id)
def hello(draw):
    return draw.maybe(draw.choice([2, 2, 3, 3, 3, 1, 4, "x"]),
                      draw.maybe("auth", draw.choice(["default", "other"]), "pw", share=0.2),
                      draw.maybe("setname", client_name(draw), share=0.2), share=0.9)


@generates("auth", weight=1)
def auth(draw):
    return [draw.maybe(draw.choice(["default", "other"])), "pw"]


@generates("select", weight=1)
def select(draw):
    return [draw.integer(-1, 1)]


@generates("client|setname", weight=1)
def setname(draw):
    return [client_name(draw)]


@generates("client|list", weight=0.5, form=marker_only)
def client_list(draw):
    return draw.choice([[], ["type", draw.word("normal", "pubsub", "odd")],
                        ["id", draw.integer(1, 9), 3]])


@generates("client|kill", weight=1)
def kill_nobody(draw):
    return draw.choice([["127.0.0.1:1"], ["id", draw.integer(-1, 0)], ["addr", "127.0.0.1:1"],
                        ["laddr", "127.0.0.1:1", "skipme", draw.word("yes", "no", "odd")],
                        ["type", draw.word("master", "replica", "odd")], ["user", "nobody"]])


@generates("info", weight=0.5, form=marker_only)
def info(draw):
    return draw.maybe(draw.word("server", "keyspace", "nosuch"))


@generates("config|get", weight=1, form=unordered_pairs)
def config_get(draw):
    return draw.sample(SHARED_SETTINGS + ["slowlog-*"], 1) + draw.maybe("DATABASE?")


@generates("config|set", weight=1)
def config_set(draw):
    """A bad value's message is Shrike's own, so only names are wrong here."""
    pairs = [["timeout", draw.randrange(1000, 2000)], ["slowlog-max-len", draw.randrange(200)],
             ["databases", 1], ["nosuch", 1]]
    return Steps([["config", "set", draw.choices(pairs, k=draw.randint(1, 2)),
                   draw.maybe("odd", share=0.1)]])


@generates("slowlog|get", weight=0.5, form=marker_only)
def slowlog_get(draw):
    return draw.maybe(draw.integer(-2, 3))


@generates("memory|usage", weight=2, form=marker_only)
def memory_usage(draw):
    return [any_key(draw), draw.maybe("samples", draw.integer(-1, 5))]


@generates("object|encoding", weight=2, form=marker_only)
def object_encoding(draw):
    return [any_key(draw)]


@generates("command|info", weight=3, form=key_positions)
@generates("command|docs", weight=0.5, form=length_only)
def command_names(draw):
    return Steps([[draw.name.split("|"), draw.sample(list(GENERATORS) + ["nosuch"], 3)]])


@generates("command|getkeys", weight=5)
def getkeys(draw):
    """Here alone, Redis reads numkeys with atoi, so numbers that it would misread are left out."""
    misread = flatten(BAD_INTEGERS + EDGE_INTEGERS)
    return [word for word in draw.commands(list(GENERATORS.values()))[0] if word not in misread]
