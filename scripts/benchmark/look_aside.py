"""A client that uses a server as a look-aside cache: it reads keys, and writes those it misses.

Usage: look_aside.py HOST PORT KEYS REQUESTS SKEW VALUE_BYTES
Prints the hit rate of the last third of the requests. Every server gets the same requests.
"""

import random
import socket
import sys
from itertools import accumulate, compress

BATCH = 100
MISS = b"$-1\r\n"


class Cache:
    def __init__(self, host: str, port: int, value_bytes: int) -> None:
        self._socket = socket.create_connection((host, port), timeout=60)
        self._stream = self._socket.makefile("rb", 1 << 18)
        self._value = b"$%d\r\n%s\r\n" % (value_bytes, b"v" * value_bytes)

    def _is_miss(self) -> bool:
        if self._stream.read(len(MISS)) == MISS:
            return True
        if self._stream.read(len(self._value) - len(MISS)) != self._value[len(MISS):]:
            sys.exit("a value came back wrong")
        return False

    def look_up(self, numbers: list[int]) -> int:
        """Returns the number of hits."""
        keys = [b"$20\r\nkey:%016d\r\n" % number for number in numbers]
        self._socket.sendall(b"*%d\r\n$4\r\nMGET\r\n%s" % (1 + len(keys), b"".join(keys)))
        self._stream.readline()
        missed = list(compress(keys, [self._is_miss() for _ in keys]))
        if missed:
            self._socket.sendall(b"*%d\r\n$4\r\nMSET\r\n%s%s" % (
                1 + 2 * len(missed), self._value.join(missed), self._value))
            self._stream.readline()  # a peer may refuse when its sampling finds no key to evict
        return len(keys) - len(missed)


def main(host: str, port: str, keys: str, requests: str, skew: str, value_bytes: str) -> None:
    cache = Cache(host, int(port), int(value_bytes))
    ranks = range(1, int(keys) + 1)
    exponent = -float(skew)
    weights = list(accumulate(rank ** exponent for rank in ranks))
    draw = random.Random(1).choices
    batches = int(requests) // BATCH // 3
    hits = [cache.look_up(draw(ranks, cum_weights=weights, k=BATCH)) for _ in range(3 * batches)]
    print(sum(hits[-batches:]) / (batches * BATCH))


if __name__ == "__main__":
    main(*sys.argv[1:])
