from .draw import INT64_MAX, generates
from .replies import length_only, unordered, unordered_pairs, whole_scan


def key(draw):
    return draw.key("hash")


def batch(draw):
    """The most elements in one write: enough, now and then, to outgrow every small encoding."""
    return draw.choices([1, 8, 200, 3000], [200, 100, 12, 2])[0]


def some_element(draw, name):
    return draw.known_element(name) if draw.chance(0.3) else draw.element(name)


def random_count(draw):
    """Redis really tries to give any negative count that it accepts."""
    return draw.integer(-20, draw.choice([5, 50, 5000]), edges=[INT64_MAX, 2**62, -2**63, 2**31])


@generates("hset", weight=40)
@generates("hmset")
def hset(draw):
    name = key(draw)
    values = b"values of " + name
    return [name, draw.several(lambda: [some_element(draw, name), draw.element(values)],
                               batch(draw))]


@generates("hsetnx")
def hsetnx(draw):
    name = key(draw)
    return [name, some_element(draw, name), draw.element(b"values")]


@generates("hget", weight=20)
@generates("hexists", "hstrlen")
def hget(draw):
    name = key(draw)
    return [name, draw.known_element(name)]


@generates("hmget", "hdel", weight=15)
def hmget(draw):
    name = key(draw)
    return [name, draw.several(lambda: draw.known_element(name), draw.choice([1, 4, 4, 300]))]


@generates("hlen")
@generates("hkeys", "hvals", weight=2, form=unordered)
@generates("hgetall", weight=3, form=unordered_pairs)
def whole(draw):
    return [key(draw)]


@generates("hincrby")
def hincrby(draw):
    name = key(draw)
    return [name, draw.choice(["n", draw.known_element(name)]), draw.integer(-100, 100)]


@generates("hincrbyfloat")
def hincrbyfloat(draw):
    name = key(draw)
    return [name, draw.choice(["x", draw.known_element(name)]), draw.real()]


@generates("hrandfield", weight=5, form=length_only)
def hrandfield(draw):
    return [key(draw), draw.maybe(random_count(draw), draw.maybe(draw.word("withvalues")))]


@generates("hscan", weight=3, form=whole_scan(unordered_pairs))
def hscan(draw):
    return [key(draw), draw.scan_options()]
