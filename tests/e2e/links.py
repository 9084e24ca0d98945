"""Links between the kernel and a node, with the faults of real ones. All lie within the tests'
own network namespaces."""

import contextlib
import ctypes
import heapq
import itertools
import random
import select
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path

from harness import PATIENCE, run

NEAR, FAR, DISTANT = "10.0.0.1", "10.0.0.2", "10.0.1.2"
NEAR_MAC, FAR_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
AF_PACKET = "net_af_packet0,iface=far"
AF_XDP = "net_af_xdp0,iface=far,busy_budget=0"
ON_CABLE = ["--address", f"{FAR}/24", "--gateway", NEAR, "--no-auth"]
CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
SO_RCVBUFFORCE = 33


def ip(words):
    return run("ip", *words.split())


def sysctl(name, value):
    Path("/proc/sys/net/ipv4", name).write_text(str(value))


def raise_link(name, address):
    """Without offloads, the kernel sends whole frames of one MTU at most, as onto a wire."""
    ip(f"address add {address}/24 dev {name}")
    ip(f"link set {name} up")
    run("ethtool", "-K", name, "tx", "off")


@contextlib.contextmanager
def veth(name, words):
    ip(f"link add {name} {words}")
    try:
        yield
    finally:
        ip(f"link del {name}")


@contextlib.contextmanager
def cable():
    """`near` is the kernel's end, and `far` is for a node."""
    with veth("near", f"address {NEAR_MAC} type veth peer far address {FAR_MAC}"):
        ip("link set far arp off up")
        raise_link("near", NEAR)
        yield


@contextlib.contextmanager
def firewall(hook, rule):
    run("nft", "-f", "-",
        input=f"table ip faults {{ chain one {{ type filter hook {hook} priority 0; {rule}; }}; }}")
    try:
        yield
    finally:
        run("nft", "delete", "table", "ip", "faults")


class Host(contextlib.ExitStack):
    """Another network namespace."""

    def __init__(self):
        super().__init__()
        holder = self.enter_context(subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; read _"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))
        holder.stdout.readline()
        self.pid = holder.pid

    @contextlib.contextmanager
    def inside(self):
        """Sockets and processes that are made meanwhile belong to this host."""
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as home, open(f"/proc/{self.pid}/ns/net") as own:
            assert setns(own.fileno(), CLONE_NEWNET) == 0
            try:
                yield
            finally:
                assert setns(home.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def distant_host():
    """A host that this namespace routes to the cable. A packet that the `forward` hook drops is
    lost on the way, and its sender is not told."""
    with Host() as host, veth("router", f"type veth peer host netns {host.pid}"):
        with host.inside():
            raise_link("host", DISTANT)
            ip("route add 10.0.0.0/24 via 10.0.1.1")
        raise_link("router", "10.0.1.1")
        for name in ["near", "router"]:
            sysctl(f"conf/{name}/forwarding", 1)
        yield host


def raw_socket(name, protocol=0):
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    raw.bind((name, protocol))
    return raw


class FaultyCable(contextlib.ExitStack):
    """A cable with a thread in the middle, which loses, repeats and delays frames by a seed. Each
    frame has its own delay, so `jitter` reorders them. It needs no netem."""

    def __init__(self, seed):
        super().__init__()
        self.set()
        self._random = random.Random(seed)
        self._is_open = True
        self._ends = []
        for name, mac in [("near", NEAR_MAC), ("far", FAR_MAC)]:
            self.enter_context(veth(name, f"address {mac} type veth peer {name}-middle"))
            ip(f"link set {name}-middle arp off up")
            self._ends.append(self.enter_context(raw_socket(f"{name}-middle", ETH_P_ALL)))
            self._ends[-1].setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 8 << 20)
        ip("link set far arp off up")
        raise_link("near", NEAR)
        thread = threading.Thread(target=self._carry)
        thread.start()
        self.callback(thread.join)
        self.callback(setattr, self, "_is_open", False)

    def set(self, loss=0, repeats=0, delay=0, jitter=0):
        self._faults = loss, repeats, delay, jitter

    def _carry(self):
        travelling, order = [], itertools.count()
        while self._is_open:
            wait = max(travelling[0][0] - time.monotonic(), 0) if travelling else 0.02
            for end in select.select(self._ends, [], [], wait)[0]:
                frame, other = end.recv(2048), self._ends[end is self._ends[0]]
                loss, repeats, delay, jitter = self._faults
                copies = (self._random.random() >= loss) + (self._random.random() < repeats)
                for _ in range(copies):
                    due = time.monotonic() + delay + jitter * self._random.random()
                    heapq.heappush(travelling, (due, next(order), other, frame))
            while travelling and travelling[0][0] <= time.monotonic():
                _, _, end, frame = heapq.heappop(travelling)
                end.send(frame)


def connect(node, port=0, receive_buffer=None):
    """A socket from this local port, or with this small a window."""
    connection = socket.socket()
    connection.settimeout(PATIENCE)
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.bind(("", port))
    connection.connect((node.host, node.port))
    return connection


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_to_end(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def bulk(value):
    return b"$%d\r\n%s\r\n" % (len(value), value)


def _checksum(data):
    return 0xffff - (int.from_bytes(data, "big") % 0xffff or 0xffff)


def syn_frame(source, port):
    """A SYN for the node on the cable. Scapy would take a millisecond for each."""
    addresses = socket.inet_aton(source) + socket.inet_aton(FAR)
    tcp = struct.pack("!HHIIBBH", port, 6379, port, 0, 5 << 4, 2, 65535)
    tcp += struct.pack("!HH", _checksum(addresses + struct.pack("!HH", 6, 20) + tcp), 0)
    head = struct.pack("!BBHIBB", 0x45, 0, 40, 0, 64, 6)
    head += struct.pack("!H", _checksum(head + addresses))
    return bytes.fromhex((FAR_MAC + NEAR_MAC).replace(":", "") + "0800") + head + addresses + tcp
