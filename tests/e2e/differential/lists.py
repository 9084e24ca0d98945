from .draw import INT64_MAX, generates


def key(draw):
    return draw.key("list")


def side(draw):
    return draw.word("left", "right")


def count(draw):
    return draw.integer(-1, draw.choice([3, 3, 40, 400]))


@generates("lpush", "rpush", weight=30)
@generates("lpushx", "rpushx")
def push(draw):
    name = key(draw)
    most = draw.choices([1, 8, 500, 20_000], [200, 100, 40, 1])[0]
    return [name, draw.several(lambda: draw.element(name), most)]


@generates("lpop", "rpop")
def pop(draw):
    return [key(draw), draw.maybe(count(draw))]


@generates("lmpop", weight=5)
def lmpop(draw):
    names = draw.keys("list")
    return [draw.integer(len(names), len(names)), names, side(draw),
            draw.maybe(draw.word("count"), count(draw))]


@generates("lmove")
def lmove(draw):
    return [key(draw), key(draw), side(draw), side(draw)]


@generates("rpoplpush", weight=5)
def rpoplpush(draw):
    return [key(draw), key(draw)]


@generates("llen")
def llen(draw):
    return [key(draw)]


@generates("lrange", weight=25)
def lrange(draw):
    start = draw.index()
    is_page = isinstance(start, int) and draw.chance(0.8)
    return [key(draw), start, start + draw.randrange(60) if is_page else draw.index()]


@generates("ltrim", weight=6)
def ltrim(draw):
    return [key(draw), draw.choices([[draw.randrange(30), -draw.randint(1, 30)], [0, 799],
                                     [-800, -1], [draw.index(), draw.index()]], [6, 1, 1, 1])]


@generates("lindex", weight=15)
def lindex(draw):
    return [key(draw), draw.index()]


@generates("lset", weight=20)
def lset(draw):
    name = key(draw)
    return [name, draw.index(), draw.element(name, draw.choice([None, None, None, "mixed"]))]


@generates("linsert", weight=25)
def linsert(draw):
    name = key(draw)
    return [name, draw.word("before", "after"), draw.known_element(name), draw.element(name)]


@generates("lrem", weight=20)
def lrem(draw):
    name = key(draw)
    return [name, draw.integer(-3, 3), draw.known_element(name)]


@generates("lpos", weight=20)
def lpos(draw):
    name = key(draw)
    rank = draw.integer(-4, 4, edges=[2**32, INT64_MAX, -INT64_MAX])  # Redis overflows on -2**63
    return [name, draw.known_element(name), draw.maybe(draw.word("rank"), rank),
            draw.maybe(draw.word("count"), count(draw)),
            draw.maybe(draw.word("maxlen"), draw.index(), share=0.3)]
