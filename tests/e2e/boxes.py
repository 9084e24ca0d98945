"""Nodes and proxies whose maps the test writes, for tests of the proxy."""

import contextlib
import ctypes
import itertools
import tempfile
from pathlib import Path

from cluster_maps import ALL_SLOTS, SLOT_COUNT, Maps, cluster_flags, member_of
from harness import Node

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]


def key_in(slot):
    keys = (b"k%d" % number for number in itertools.count())
    return next(key for key in keys if xxh3(key, len(key)) % SLOT_COUNT == slot).decode()


class Boxes(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.nodes, self.proxies, self.maps = [], [], Maps()
        self._flags = cluster_flags(Path(self.enter_context(tempfile.TemporaryDirectory())))

    def _start(self, boxes, *flags, transport="listen", memory="128mb", **options):
        boxes.append(self.enter_context(Node(
            *self._flags, *flags, transport=transport, memory=memory, **options)))
        return boxes[-1]

    def start_node(self, *flags, **options):
        return self._start(self.nodes, *flags, **options)

    def start_proxy(self, *flags, **options):
        return self._start(self.proxies, "--role", "proxy", *flags, **options)

    def _deliver(self, proxies):
        self.maps.deliver(*self.nodes, *proxies)
        self.maps.wait_settled(*self.nodes)

    def deal(self, nodes):
        """Gives the slots to these nodes in turn, empty and with one copy."""
        for first, node in enumerate(nodes):
            self.maps.set(ALL_SLOTS[first::len(nodes)], node, empty=True)
        self._deliver(self.proxies)

    def move(self, nodes):
        """The same, but the keys move too. Proxies hear of it only when it is over."""
        moves = {}
        for slot, node in zip(ALL_SLOTS, itertools.cycle(map(member_of, nodes))):
            if self.maps.plans[slot].primary != node:
                moves.setdefault((self.maps.plans[slot].primary, node), []).append(slot)
        for step in (lambda old, new: {"primary": old, "learner": new},
                     lambda old, new: {"primary": old, "replicas": [new]},
                     lambda old, new: {"primary": new, "replicas": [old], "yielding": old},
                     lambda old, new: {"primary": new}):
            for pair, slots in moves.items():
                self.maps.set(slots, **step(*pair))
            self._deliver([])
        self.maps.deliver(*self.proxies)
