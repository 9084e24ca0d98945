from .draw import Steps, generates
from .hashes import batch, random_count, some_element
from .replies import length_only, unordered, whole_scan


def key(draw):
    return draw.key("set")


def pool(name):
    """Keys draw their members from a few pools, so that they overlap."""
    return b"members:%d" % (sum(name) % 4)


def members(draw, name, most):
    return draw.several(lambda: draw.known_element(pool(name)), most)


@generates("sadd", weight=50)
def sadd(draw):
    name = key(draw)
    return [name, draw.several(lambda: some_element(draw, pool(name)), batch(draw))]


@generates("srem", "smismember", weight=15)
def srem(draw):
    name = key(draw)
    return [name, members(draw, name, draw.choice([1, 4, 4, 300]))]


@generates("sismember")
def sismember(draw):
    name = key(draw)
    return [name, members(draw, name, 1)]


@generates("smove")
def smove(draw):
    name = key(draw)
    return [name, key(draw), members(draw, name, 1)]


@generates("scard")
@generates("smembers", weight=3, form=unordered)
def whole(draw):
    return [key(draw)]


@generates("spop", weight=5, form=length_only)
def spop(draw):
    return Steps([["copy", key(draw), "popped", "replace"],
                  ["spop", "popped", draw.maybe(random_count(draw), draw.maybe(1, share=0.05))],
                  ["scard", "popped"], ["del", "popped"]])


@generates("srandmember", weight=5, form=length_only)
def srandmember(draw):
    return [key(draw), draw.maybe(random_count(draw))]


@generates("sscan", weight=3, form=whole_scan(unordered))
def sscan(draw):
    return [key(draw), draw.scan_options()]


@generates("sunion", "sinter", "sdiff", weight=3, form=unordered)
@generates("sunionstore", "sinterstore", "sdiffstore", weight=1)
def combine(draw):
    return draw.keys("set")


@generates("sintercard", weight=4)
def sintercard(draw):
    names = draw.keys("set", 3)
    return [draw.integer(len(names), len(names)), names,
            draw.maybe(draw.word("limit"), draw.integer(-1, 9))]
