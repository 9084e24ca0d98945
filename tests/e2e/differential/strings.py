from .draw import EDGE_INTEGERS, Steps, generates


def key(draw):
    return draw.key("string")


def value(draw):
    return draw.element(b"", "mixed")


def expiry_option(draw):
    word, per_second, is_absolute = draw.choice(
        [("ex", 1, False), ("px", 1000, False), ("exat", 1, True), ("pxat", 1000, True)])
    return [draw.word(word), draw.ttl(per_second, is_absolute)]


def options(draw, *words):
    return [expiry_option(draw) if draw.chance(0.4) else draw.word(*words)
            for _ in range(draw.choice([0, 0, 1, 1, 2, 3]))]


def offset(draw, unit=1):
    reach = draw.choice([10, 300, 2100, 40_000]) * unit
    return draw.integer(0, reach, edges=[-1, 2**32, 2**62])


@generates("get", "strlen", weight=20)
@generates("getdel", weight=3)
def one_key(draw):
    return [key(draw)]


@generates("set", weight=30)
def set_(draw):
    name = key(draw)
    if draw.chance(0.03):
        # The read makes Redis drop the key, which DBSIZE would count until then.
        return Steps([["set", name, value(draw), "pxat", 1], ["exists", name]])
    return [name, value(draw), options(draw, "nx", "xx", "get", "get", "keepttl", "persist")]


@generates("setnx", "getset", weight=5)
@generates("append", weight=25)
def key_and_value(draw):
    return [key(draw), value(draw)]


@generates("setex", "psetex", weight=4)
def set_with_ttl(draw):
    return [key(draw), draw.ttl(1 if draw.name == "setex" else 1000), value(draw)]


@generates("getex")
def getex(draw):
    return [key(draw), ["exat", 1] if draw.chance(0.1) else options(draw, "persist", "keepttl")]


@generates("mget")
def mget(draw):
    return [draw.key(draw.family()) for _ in range(draw.choice([1, 3, 70]))]


@generates("mset", "msetnx", weight=4)
def mset(draw):
    return draw.several(lambda: [key(draw), value(draw)], draw.choice([1, 3, 70]))


@generates("getrange", "substr")
def getrange(draw):
    return [key(draw), draw.index(), draw.index()]


@generates("setrange", weight=15)
def setrange(draw):
    return [key(draw), offset(draw), value(draw)]


@generates("getbit")
def getbit(draw):
    return [key(draw), offset(draw, 8)]


@generates("setbit")
def setbit(draw):
    return [key(draw), offset(draw, 8), draw.integer(0, 1)]


@generates("bitcount", weight=15)
def bitcount(draw):
    unit = draw.maybe(draw.word("bit", "byte"))
    return [key(draw), draw.maybe(draw.index(), draw.index(), unit, share=0.8)]


@generates("incr", "decr", "incrby", "decrby")
def count(draw):
    name = draw.key("counter")
    amount = [draw.integer(-1000, 1000)] if draw.name.endswith("by") else []
    if draw.chance(0.1):
        start = draw.choice(EDGE_INTEGERS + [0, 0, 9, -10, "01"])
        return Steps([["set", name, start, "keepttl"], [draw.name, name, amount]])
    return [name, amount]


@generates("incrbyfloat", weight=20)
def incrbyfloat(draw):
    name = draw.key("real")
    if draw.chance(0.2):
        return Steps([["set", name, draw.real(), "keepttl"], ["incrbyfloat", name, draw.real()]])
    return [name, draw.real()]
