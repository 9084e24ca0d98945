"""The table of generators, and the random arguments that they share."""

import collections
import random

from .replies import exact

INT64_MAX = 2**63 - 1
# No relative TTL reaches this Unix time, so that any expiry beyond it is the same in both servers.
FAR_FUTURE = 4_200_000_000
KINDS = ["id", "small", "record", "text", "mixed", "mixed"]
BAD_INTEGERS = ["", "abc", "1.5", "+1", "01", "-0", " 1", "1 ", "1e3", INT64_MAX + 1, -2**63 - 1]
EDGE_INTEGERS = [2**31 - 1, 2**31, -2**31, 2**32, 2**32 + 1, -2**32, INT64_MAX, -INT64_MAX, -2**63]
EDGE_FLOATS = ["inf", "-inf", "+inf", "Infinity", "nan", "-0", "0.0", "-0.0", ".5", "5.", ".", "-",
               "1e308", "-1e308", "1e-320", "1e400", "1e-400", "1e4932", "1e5000", "0x10", "1e", "",
               " 1", "1 ", "1.2.3", "abc", "+2", "1E2", "0.1", "0.001", "9007199254740993", "1e17"]
JUNK = [b"junk", b"", b"a b", b"\xff\xfe", b"line\r\nbreak"]

Generator = collections.namedtuple("Generator", "name make weight form")
GENERATORS = {}


def generates(*names, weight=10, form=exact):
    """Registers `make(draw)` for these commands, or subcommands such as "client|id". It returns
    the arguments, in lists nested at will, or Steps. `form` is from replies.py."""
    def register(make):
        for name in names:
            GENERATORS[name] = Generator(name, make, weight, form)
        return make
    return register


class Steps(list):
    """Whole commands that go out together, and are never spoiled."""


def flatten(words):
    if isinstance(words, (list, tuple)):
        return [flat for word in words for flat in flatten(word)]
    return [words if isinstance(words, bytes) else str(words).encode()]


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.name = None  # of the command that is being drawn
        self._families = ["string"]
        self._clock = 400_000_000_000
        self._used = collections.defaultdict(lambda: collections.deque(maxlen=400))

    def commands(self, generators):
        """One command, which now and then is spoiled; or the Steps of one generator."""
        generator = self.choices(generators, [each.weight for each in generators])[0]
        self.name = generator.name
        name = [self.word(part) for part in generator.name.split("|")]
        made = generator.make(self)
        if isinstance(made, Steps):
            return [flatten(command) for command in made]
        return [flatten(name) + self._spoil(flatten(made))]

    def _spoil(self, arguments):
        if self.chance(0.95):
            return arguments
        at = self.randrange(len(arguments) + 1)
        junk = self.choice(JUNK)
        return self.choice([arguments[:at], arguments + [junk],
                            arguments[:at] + [junk] + arguments[at + 1:]])

    def chance(self, share):
        return self.random() < share

    def maybe(self, *words, share=0.5):
        return list(words) if self.chance(share) else []

    def several(self, make, most=4):
        return [make() for _ in range(self.randint(1, most))]

    def word(self, *words):
        """One of these keywords, in any letter case."""
        return self.choice([str.lower, str.upper, str.upper, str.title])(self.choice(words))

    def family(self):
        return self.choice(self._families)

    def key(self, family):
        """Mostly a key that only this family writes, so that its values live to grow."""
        if family not in self._families:
            self._families.append(family)
        if self.chance(0.12):
            return self.choice([b"shared", b"", b"\0\xff\r\n", b"{tag}a", b"{tag}b", b"[*?]"])
        number = self.randrange(8)
        padding = {6: 200, 7: 2100}.get(number, 0)
        return b"%s:%d%s" % (family.encode(), number, b"-" * padding)

    def keys(self, family, most=4):
        return self.several(lambda: self.key(family), most)

    def element(self, key, kind=None):
        """A new element. Each key leans to one kind, so that every way to pack gets long runs."""
        if kind is None:
            kind = KINDS[sum(key) % len(KINDS)] if self.chance(0.995) else "mixed"
        if kind == "mixed":
            kind = self.choices(["id", "small", "record", "text", "odd", "binary", "long", "huge"],
                                [20, 20, 15, 20, 12, 10, 2, 1])[0]
        element = flatten(getattr(self, "_" + kind)())[0]
        self._used[key].append(element)
        return element

    def known_element(self, key):
        """Mostly one that was drawn for this key before."""
        used = self._used[key]
        return self.choice(used) if used and self.chance(0.85) else self.element(key, "mixed")

    def _id(self):
        self._clock += self.randrange(-200, 5000)
        return self._clock << 22 | self.randrange(32) << 12 | self.randrange(3)

    def _small(self):
        return self.randrange(-3, 20)

    def _record(self):
        return self.randbytes(20)

    def _text(self):
        return "".join(self.choices("abc", k=self.randrange(12)))

    def _odd(self):
        return self.choice(BAD_INTEGERS + EDGE_INTEGERS)

    def _binary(self):
        return self.randbytes(self.randrange(300))

    def _long(self):
        return self.randbytes(self.randrange(950, 2100))

    def _huge(self):
        return self.randbytes(self.randrange(2000, 20_000))

    def integer(self, least, most, edges=EDGE_INTEGERS):
        """Mostly within the range; otherwise extreme, or not an integer."""
        if self.chance(0.92):
            return self.randint(least, most)
        return self.choice(edges + BAD_INTEGERS)

    def index(self):
        reach = self.choice([3, 20, 300, 5000])
        return self.integer(-reach, reach)

    def real(self):
        if self.chance(0.12):
            return self.choice(EDGE_FLOATS)
        return self.choice([self.randrange(-10, 10), round(self.uniform(-100, 100), 2),
                            self.uniform(-1, 1) * 10.0 ** self.randint(-20, 20), self._id()])

    def ttl(self, per_second, is_absolute=False):
        """Days away at least, and far from any other, so that no reply depends on the clock."""
        if self.chance(0.1):
            return self.choice([0, -1, -2**63, INT64_MAX - 1000] + BAD_INTEGERS)
        if is_absolute:
            return FAR_FUTURE * per_second + self.randrange(1, 8) * 250
        return self.randrange(10**5 * per_second, 10**9 * per_second)

    def pattern(self):
        parts = ["*", "*", "*", "?", "s", "t", "l", ":", "1", "-", "[a-m]", "[^s]", "[0-3]", "[z-a",
                 "[", "]", "\\", "\\*", "[\\]]", "[]", "[^]", "[a-]", b"[\xf0-\x01]", b"\0", "ist"]
        return b"".join(flatten(self.choices(parts, k=self.randrange(5))))

    def scan_options(self):
        """From the cursor on, for replies.whole_scan."""
        if self.chance(0.7):
            return [0, self.maybe(self.word("match"), self.pattern()), "count", 1000000]
        cursor = self.choice([0, 0, 7, "", "-1", "+3", "007", 2**64 - 1, 2**64, "x", " 1", "-"])
        return [cursor, self.maybe("count", self.integer(-1, 20, edges=[2**31]))]
