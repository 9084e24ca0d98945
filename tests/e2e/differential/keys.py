from .draw import FAR_FUTURE, generates
from .replies import Near, marker_only, unordered, whole_scan

CLOCK_TOLERANCE = 30


def any_key(draw):
    return draw.key(draw.family())


def per_second(name):
    return 1000 if name[0] == "p" else 1


def time_form(words, reply):
    name, number = words[0].decode().lower(), int(reply[1])
    if number < 0 or ("time" in name and number >= FAR_FUTURE * per_second(name)):
        return reply
    return reply[0], Near(number, CLOCK_TOLERANCE * per_second(name))


@generates("del", "unlink", weight=2)
@generates("exists", "touch", weight=5)
def several_keys(draw):
    return draw.several(lambda: any_key(draw), 70 if draw.chance(0.02) else 2)


@generates("type", "persist", weight=5)
@generates("ttl", "pttl", "expiretime", "pexpiretime", weight=5, form=time_form)
def one_key(draw):
    return [any_key(draw)]


@generates("rename", "renamenx", weight=3)
def rename(draw):
    family = draw.family()
    return [draw.key(family), draw.key(family)]


@generates("copy")
def copy(draw):
    return [rename(draw), draw.maybe("db", draw.integer(0, 1), share=0.1),
            draw.maybe(draw.word("replace"))]


@generates("expire", "pexpire", "expireat", "pexpireat", weight=6)
def expire(draw):
    ttl = draw.ttl(per_second(draw.name), draw.name.endswith("at"))
    conditions = [draw.word("nx", "xx", "gt", "lt") for _ in range(draw.choice([0, 0, 1, 1, 2]))]
    return [any_key(draw), ttl, conditions]


@generates("keys", weight=15, form=unordered)
def keys(draw):
    return [draw.pattern()]


@generates("scan", form=whole_scan(unordered))
def scan(draw):
    cursor, *options = draw.scan_options()
    return [cursor, draw.maybe("type", draw.word("string", "list", "hash", "none")), options]


@generates("randomkey", weight=2, form=marker_only)
def randomkey(draw):
    return []
