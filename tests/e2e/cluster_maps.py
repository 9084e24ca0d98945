"""Writes slot maps by hand and reads reports, so that boxes can be tested with no etcd or daemon.

    flags = cluster_flags(tmp_path)
    a, b = (start_node(*flags, transport="listen") for _ in range(2))
    proxy = start_node(*flags, "--role", "proxy", transport="listen")
    maps = Maps()
    maps.set(ALL_SLOTS, a, replicas=[b])
    maps.deliver(a, b, proxy)
    maps.wait_settled(a)

The byte layout is described in dataplane/api/cluster_encoding.h.
"""

import collections
import functools
import io
import ipaddress

from harness import wait_until

SECRET = b"a secret of the test's own"
SLOT_COUNT = 16384
ALL_SLOTS = range(SLOT_COUNT)
NOT_PRIMARY, WAITING, COPYING, SETTLED = range(4)

Member = collections.namedtuple("Member", "incarnation host port")
Plan = collections.namedtuple("Plan", "epoch birth primary replicas witness learner yielding")
Report = collections.namedtuple("Report", "epoch progress silent_ms")


def cluster_flags(folder, etcd="127.0.0.1:1"):
    """What a box needs to be in a cluster. Only daemons connect to etcd."""
    secret = folder / "cluster-secret"
    secret.write_bytes(SECRET + b"\n")
    return ["--etcd", etcd, "--cluster-secret-file", secret]


def member_of(node):
    """Takes a `Node`, which is asked once, or a `Member`, such as one that leads to a relay."""
    if node is None or isinstance(node, Member):
        return node
    if not hasattr(node, "member"):
        incarnation = int(node.ask("cluster.report")[0]["incarnation"], 16)
        node.member = Member(incarnation, node.host, node.port)
    return node.member


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7f | 0x80]) + varint(number >> 7)


def read_varint(stream):
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7f | read_varint(stream) << 7


def report_of(node):
    """`progress` is by slot, for those that the node leads. `silent_ms` is by incarnation."""
    stream = io.BytesIO(node.ask("cluster.report")[1][len("SHRR") + 1 + 8:])
    epoch, peers, slots = (read_varint(stream) for _ in range(3))
    silent_ms = {}
    for _ in range(peers):
        incarnation = int.from_bytes(stream.read(8), "little")
        silent_ms[incarnation] = read_varint(stream)
    progress, slot = {}, -1
    for _ in range(slots):
        skipped, state = divmod(read_varint(stream), 4)
        slot += skipped + 1
        progress[slot] = state
    return Report(epoch, progress, silent_ms)


class Maps:
    """A series of maps. Changes go into the next epoch, which `encode` or `deliver` closes."""

    def __init__(self, lineage=1):
        self.lineage = lineage
        self.epoch = 0
        self.plans = [None] * SLOT_COUNT
        self._is_open = False

    def set(self, slots, primary, replicas=(), witness=None, learner=None, yielding=None,
            empty=False):
        """Replaces the plan of these slots. `empty` gives them a new birth."""
        self.epoch += not self._is_open
        self._is_open = True
        members = (member_of(primary), tuple(map(member_of, replicas)), member_of(witness),
                   member_of(learner), member_of(yielding))
        for slot in slots:
            birth = self.epoch if empty or not self.plans[slot] else self.plans[slot].birth
            self.plans[slot] = Plan(self.epoch, birth, *members)

    def encode(self):
        self._is_open = False
        numbers = {}

        @functools.cache
        def encode_plan(plan):
            extras = (plan.witness, plan.learner, plan.yielding)
            flags = len(plan.replicas) + sum(4 << i for i, extra in enumerate(extras) if extra)
            members = [numbers.setdefault(member, len(numbers))
                       for member in (plan.primary, *plan.replicas, *extras) if member]
            return b"".join(map(varint, (flags, self.epoch - plan.epoch, plan.birth, *members)))

        plans = b"".join(map(encode_plan, self.plans))
        head = b"SHRM\1" + varint(self.epoch) + self.lineage.to_bytes(8, "little")
        return head + varint(len(numbers)) + b"".join(map(encode_member, numbers)) + plans

    def deliver(self, *boxes):
        encoded = self.encode()
        for box in boxes:
            reply, _ = box.ask("cluster.set-map", encoded)
            assert "error" not in reply, reply

    def wait_settled(self, *nodes):
        """Until each has settled every slot that it leads in the latest map."""
        for node in nodes:
            led = {slot: SETTLED for slot, plan in enumerate(self.plans)
                   if plan.primary.incarnation == member_of(node).incarnation}
            wait_until(lambda: report_of(node)[:2] == (self.epoch, led), 30)


def encode_member(member):
    address = ipaddress.ip_address(member.host).packed
    name = f"n{member.incarnation:x}".encode()
    return (member.incarnation.to_bytes(8, "little") + varint(len(address)) + address +
            varint(member.port) + varint(len(name)) + name)
