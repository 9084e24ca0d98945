from .draw import Steps, flatten, generates
from .hashes import batch, random_count, some_element
from .replies import length_only, unordered_pairs, whole_scan
from .sets import members, pool


def key(draw):
    return draw.key("zset")


def score(draw):
    return draw.real() if draw.chance(0.4) else draw.randrange(-20, 20)


def without_signed_zero(words, reply):
    """Whether Redis keeps the sign of a zero score depends on its encoding. Shrike never does."""
    marker, body = reply
    if isinstance(body, list):
        return marker, [without_signed_zero(words, inner) for inner in body]
    return marker, b"0" if body == b"-0" else body


def scanned_scores(words, reply):
    """Redis's encodings also differ in how they write a large score for ZSCAN."""
    marker, pairs = unordered_pairs(words, reply)
    return marker, [(member, value[0], float(value[1])) for member, value in pairs]


def scoring(*names, weight=10):
    return generates(*names, weight=weight, form=without_signed_zero)


@scoring("zadd", weight=60)
def zadd(draw):
    name, most = key(draw), batch(draw)
    flags = draw.maybe(draw.several(lambda: draw.word("nx", "xx", "gt", "lt", "ch", "incr"), 3))
    make_score = score if most < 10 else lambda draw: draw.randrange(-2000, 2000) / 8
    return [name, flags,
            draw.several(lambda: [make_score(draw), some_element(draw, pool(name))], most)]


@scoring("zincrby")
def zincrby(draw):
    name = key(draw)
    return [name, score(draw), members(draw, name, 1)]


@scoring("zrem", "zmscore", weight=12)
def zrem(draw):
    name = key(draw)
    return [name, members(draw, name, draw.choice([1, 4, 4, 300]))]


@scoring("zscore", "zrank", "zrevrank")
def zscore(draw):
    name = key(draw)
    return [name, members(draw, name, 1)]


@generates("zcard")
def zcard(draw):
    return [key(draw)]


def count(draw):
    return draw.integer(-1, draw.choice([3, 3, 40]), edges=[2**32])


@scoring("zpopmin", "zpopmax", weight=5)
def zpop(draw):
    return [key(draw), draw.maybe(count(draw))]


@scoring("zmpop", weight=5)
def zmpop(draw):
    names = draw.keys("zset")
    return [draw.integer(len(names), len(names)), names, draw.word("min", "max"),
            draw.maybe(draw.word("count"), count(draw))]


@generates("zrandmember", weight=5, form=length_only)
def zrandmember(draw):
    return [key(draw), draw.maybe(random_count(draw), draw.maybe(draw.word("withscores")))]


@generates("zscan", weight=3, form=whole_scan(scanned_scores))
def zscan(draw):
    return [key(draw), draw.scan_options()]


def score_range(draw):
    return [draw.choice(["", "", "("]) + str(score(draw)) for _ in range(2)]


def limit(draw, share=0.5):
    return draw.maybe(draw.word("limit"), count(draw), count(draw), share=share)


def with_scores(draw, share=0.5):
    return draw.maybe(draw.word("withscores"), share=share)


@scoring("zrange", weight=20)
@scoring("zrangestore", weight=2)
def zrange(draw):
    stores = draw.name == "zrangestore"
    bounds = draw.choice([[draw.index(), draw.index(), limit(draw, 0.05)],
                          [score_range(draw), draw.word("byscore"), limit(draw)]])
    return [[key(draw)] * stores, key(draw), bounds, draw.maybe(draw.word("rev")),
            with_scores(draw, 0.05 if stores else 0.5)]


@scoring("zrevrange")
def zrevrange(draw):
    return [key(draw), draw.index(), draw.index(), with_scores(draw), limit(draw, 0.05)]


@scoring("zrangebyscore", "zrevrangebyscore")
def zrangebyscore(draw):
    return [key(draw), score_range(draw), limit(draw), with_scores(draw)]


@generates("zcount")
@generates("zremrangebyscore", weight=2)
def zcount(draw):
    return [key(draw), score_range(draw)]


@generates("zremrangebyrank", weight=2)
def zremrangebyrank(draw):
    return [key(draw), draw.index(), draw.index()]


@generates("zrangebylex", "zrevrangebylex", "zlexcount", "zremrangebylex", weight=4)
def by_name(draw):
    """A range of names is defined only where all scores are equal, so these have their own keys."""
    name = b"lex:%d" % draw.randrange(6)

    def bound():
        if draw.chance(0.25):
            return draw.choice(["-", "+", "-", "+", "", "a", "+a", "(", "["])
        return draw.choice([b"[", b"("]) + flatten(draw.known_element(name))[0]

    added = draw.several(lambda: [7, draw.element(name)], batch(draw))
    return Steps([["del", name]] * draw.chance(0.02) + [
        ["zadd", name, added],
        [draw.name, name, bound(), bound(), limit(draw, 0.5 if "rem" not in draw.name else 0)],
        ["zrange", name, bound(), bound(), "bylex", draw.maybe("rev"), "limit", 0, 20,
         with_scores(draw, 0.05)]])


@scoring("zunion", "zinter", "zdiff", "zintercard", weight=3)
@scoring("zunionstore", "zinterstore", "zdiffstore", weight=1)
def combine(draw):
    names = draw.several(lambda: draw.key(draw.choice(["zset", "zset", "set"])), 3)
    stores, counts = draw.name.endswith("store"), draw.name.endswith("card")
    share = 0.05 if counts or "diff" in draw.name else 0.5
    return [[key(draw)] * stores, draw.integer(len(names), len(names)), names,
            draw.maybe(draw.word("weights"), [score(draw) for _ in names], share=share),
            draw.maybe(draw.word("aggregate"), draw.word("sum", "min", "max"), share=share),
            draw.maybe(draw.word("limit"), count(draw), share=0.5 if counts else 0.03),
            with_scores(draw, 0.03 if stores or counts else 0.7)]
