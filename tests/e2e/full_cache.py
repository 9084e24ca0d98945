"""Hard ways to fill a cache. Each writes through shrike-gen, which fails on any wrong reply."""

import time

from harness import BUILD, run, wait_until
from tenants import number
from wire import Wire


class FullCache:
    def __init__(self, node):
        self.node = node
        self.wire = Wire(node)
        self.capacity = self.number("arena_memory")

    def number(self, field):
        return number(self.wire, field)

    def load(self, keys, template, length=1):
        run(BUILD / "shrike-gen", "--server", f"{self.node.host}:{self.node.port}", "--quiet",
            "--no-spin", "--preload-only", "--keys", keys, "--length", length, "--load", template)

    def fill(self, size, share):
        count = int(share * self.capacity) // (size + 32)
        self.load(count, f"SET {size}:<key> <value:{size}> => +")

    def used_share(self):
        return self.number("used_memory") / self.capacity

    def shift_sizes(self):
        for size in 100, 4000, 700, 30_000, 250:
            self.fill(size, 1.1)

    def mix_timelines(self):
        """Three timelines, which are read, take a tenth of the memory, and small ones flood it."""
        length = self.capacity // 120
        self.load(3, "LPUSH huge:<key> <each> <id> <end>", length)
        huge = [f"huge:{key:08}" for key in range(3)]
        for wave in range(6):
            assert self.wire.pipeline(*(["LLEN", key] for key in huge)) == [length] * 3
            self.load(self.capacity // 1200, f"LPUSH {wave}:<key> <each> <id> <end> => :50", 50)
        assert self.wire.pipeline(*(["LLEN", key] for key in huge)) == [length] * 3

    def expire_together(self, count):
        """They give way to new keys, and the rest are swept with no request to prompt it."""
        self.load(count, "SET brief:<key> <value:100> PX 600000 => +")
        due = int(time.time() * 1000) + count // 200
        self.load(count, f"PEXPIREAT brief:<key> {due}")
        self.fill(1000, 0.5)
        wait_until(lambda: self.number("used_memory") < 0.65 * self.capacity, 60)
        self.fill(2000, 0.6)

    def leave_holes(self):
        """Nine in ten of the strings, fields and members go, and their room serves another size."""
        groups = self.capacity // 7000
        for item in range(10):
            self.load(groups, f"SET s{item}:<key> <value:100> => +")
        for item in range(1, 10):
            self.load(groups, f"DEL s{item}:<key> => :1")
        for add, remove, words in [("HSET", "HDEL", "<item>-{} <value:30>"),
                                   ("BADD", "BREM", "<item>-{} <value:30>"),
                                   ("ZADD", "ZREM", "1<item> <item>-{}")]:
            for item in range(10):
                self.load(4, f"{add} {add}:<key> <each> {words.format(item)} <end>", groups // 4)
            for item in range(1, 10):
                self.load(4, f"{remove} {add}:<key> <each> <item>-{item} <end>", groups // 4)
        left = self.used_share()
        self.fill(1500, 0.65)
        assert left < 0.15 and self.number("evicted_keys") == 0
        self.fill(3000, 0.4)


CASES = {
    "shifting sizes": FullCache.shift_sizes,
    "small and huge timelines": FullCache.mix_timelines,
    "expiring together": lambda cache: cache.expire_together(min(cache.capacity // 200, 1_000_000)),
    "sparse blocks": FullCache.leave_holes,
}
