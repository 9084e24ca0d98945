"""The DPDK ports and the network stack, against the Linux kernel."""

import os
import random
import socket
from pathlib import Path

import pytest
from scapy.config import conf
from scapy.layers.inet import ICMP, IP, TCP
from scapy.layers.l2 import ARP, Dot1Q, Ether
from scapy.packet import Raw
from scapy.sendrecv import srp1

import links
from harness import WITHOUT_XDP, run, wait_until
from links import AF_PACKET, FAR, FAR_MAC, NEAR, NEAR_MAC, distant_host, firewall, ip

VALUE = random.Random(1).randbytes(1 << 20)


@pytest.fixture
def cable():
    with links.cable():
        conf.ifaces.reload()
        yield


@pytest.fixture
def start_device(cable, start_node):
    return lambda device, *flags, **options: start_node(
        "--device", device, "--address", f"{FAR}/24", "--no-auth", *flags, **options)


def exchange(node, connections=8, value=VALUE):
    """Moves a large value both ways, on enough connections to reach every core."""
    for i in range(connections):
        client = node.client()
        assert client.set(f"key{i}", value)
        assert client.get(f"key{i}") == value
    return client.info("all")


def ping(address, size=56):
    run("ping", "-c", 3, "-i", 0.01, "-w", 5, "-M", "do", "-s", size, address)


@pytest.mark.parametrize("cores", [1, 2, 4])
def test_the_private_link(start_node, cores):
    node = start_node(cores=cores)
    ping(node.host)
    assert "02:00:7f:4d:00:02" in ip(f"neighbour show {node.host}")
    info = exchange(node)
    assert (info["frames_handed_over"] > 0) == (cores > 1)
    assert info["icmp_echoes"] >= 3
    assert info["drop_tcp_checksum"] == 0
    assert f"{node.host}:{node.port}" not in run("ss", "--listening", "--tcp", "--numeric")


def test_the_kernel_takes_a_long_reply_in_few_segments(start_node):
    client = start_node().client()
    client.set("key", VALUE)

    def segments_received():
        names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()
                         if line.startswith("Tcp:"))
        return int(values[names.index("InSegs")])

    segments, frames = segments_received(), client.info("all")["net_frames_sent"]
    assert client.get("key") == VALUE
    assert segments_received() - segments < (client.info("all")["net_frames_sent"] - frames) / 2


def test_the_private_link_without_xdp(start_node):
    node = start_node(cores=2, prefix=WITHOUT_XDP)
    assert "xdp" not in ip("link show shrike0-port")
    exchange(node)


def test_the_private_link_with_jumbo_frames(start_node):
    node = start_node("--mtu", 9000)
    ping(node.host, 9000 - 28)
    exchange(node)


def test_a_closed_port_refuses(start_node):
    node = start_node()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((node.host, node.port + 1), 5)


@pytest.mark.parametrize("device, cores, queues", [
    (AF_PACKET, 1, 1),
    (AF_PACKET + ",qpairs=2", 2, 2),
    (AF_PACKET + ",qpairs=2", 3, 2),
])
def test_a_device(start_device, device, cores, queues):
    node = start_device(device, cores=cores)
    ping(FAR)
    assert exchange(node)["port_queues"] == queues


@pytest.mark.skipif(not os.path.exists("/dev/net/tun"), reason="the kernel has no tap")
def test_tap(start_node):
    node = start_node("--device", "net_tap0,iface=tap0", "--address", f"{FAR}/24", "--no-auth",
                      cores=2)
    ip(f"address add {NEAR}/24 dev tap0")
    ping(FAR)
    exchange(node)


def test_a_device_with_rss_starts(start_node):
    node = start_node("--device", "net_null0,no-rx=1", "--address", f"{FAR}/24", "--no-auth",
                      cores=2)
    assert node.host == FAR


def test_jumbo_frames(start_device):
    ip("link set near mtu 9000")
    ip("link set far mtu 9000")
    node = start_device(AF_PACKET, "--mtu", 9000)
    ping(FAR, 9000 - 28)
    connection = node.connect()
    assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) > 8900
    exchange(node)


def test_a_link_that_goes_down_and_up(start_device):
    client = start_device(AF_PACKET).client(single_connection_client=True)
    client.set("key", "value")
    ip("link set far down")
    ip("link set far up")
    assert client.get("key") == b"value"


@pytest.mark.parametrize("cores", [1, 2])
def test_a_vlan(start_device, cores):
    start_device(AF_PACKET, "--vlan", 7, cores=cores)

    def ask(header, packet, timeout=5):
        return srp1(header / packet, iface="near", timeout=timeout, verbose=False)

    ethernet = Ether(src=NEAR_MAC, dst=FAR_MAC)
    tagged = ethernet / Dot1Q(vlan=7)
    question = ARP(hwsrc=NEAR_MAC, psrc="10.0.0.9", pdst=FAR)
    answer = ask(tagged, question)
    assert (answer[Dot1Q].vlan, answer[ARP].hwsrc) == (7, FAR_MAC)
    answer = ask(tagged, IP(src="10.0.0.9", dst=FAR) / TCP(dport=6379, flags="S"))
    assert (answer[Dot1Q].vlan, answer[TCP].flags) == (7, "SA")
    assert ask(ethernet, question, 0.1) is None
    assert ask(ethernet / Dot1Q(vlan=8), question, 0.1) is None


@pytest.mark.parametrize("cores", [1, 2])
def test_a_gateway_and_a_narrow_path(start_device, cores):
    client = start_device(AF_PACKET, "--gateway", NEAR, cores=cores).client()
    value = "x" * 100_000
    client.set("key", value)
    with distant_host() as host:
        def fetch():
            with host.inside():
                return run("redis-cli", "-h", FAR, "get", "key")

        assert fetch() == value + "\n"
        assert client.info("all")["icmp_path_mtu_cuts"] == 0
        ip("route add 10.0.1.2 dev router mtu lock 1000")
        assert fetch() == value + "\n"
    assert client.info("all")["icmp_path_mtu_cuts"] > 0


@pytest.mark.parametrize("cores", [1, 2])
def test_loss_in_both_directions(start_device, cores):
    client = start_device(AF_PACKET, "--gateway", NEAR, cores=cores).client()
    value = VALUE[:500_000].hex()
    with distant_host() as host, firewall("forward", "numgen inc mod 29 7 drop"), host.inside():
        assert run("redis-cli", "-h", FAR, "-x", "set", "key", input=value) == "OK\n"
        assert run("redis-cli", "-h", FAR, "get", "key") == value + "\n"
    info = client.info("all")
    assert info["tcp_retransmits"] > 0 and info["tcp_out_of_order"] > 0


@pytest.mark.parametrize("cores", [1, 2])
def test_bad_frames_are_counted_by_reason(start_device, cores):
    client = start_device(AF_PACKET, cores=cores).client()
    ethernet = Ether(src=NEAR_MAC, dst=FAR_MAC)

    def packet(**fields):
        return ethernet / IP(**{"src": NEAR, "dst": FAR, **fields})

    frames = {
        "drop_other_mac": Ether(src=NEAR_MAC, dst="02:00:00:00:00:09") / IP(src=NEAR, dst=FAR),
        "drop_other_vlan": ethernet / Dot1Q(vlan=5) / IP(src=NEAR, dst=FAR),
        "drop_ip_checksum": packet(chksum=1) / ICMP(),
        "drop_ip_malformed": packet(ihl=3) / ICMP(),
        "drop_ip_other_address": packet(dst="10.0.0.3") / ICMP(),
        "drop_ip_protocol": packet(proto=253) / Raw(bytes(20)),
        "drop_icmp_checksum": packet() / ICMP(chksum=1),
        "drop_tcp_checksum": packet() / TCP(dport=6379, chksum=1),
        "drop_tcp_malformed": packet() / TCP(dport=6379, dataofs=15),
    }
    with links.raw_socket("near") as wire:
        for reason, frame in frames.items():
            before = client.info("all")[reason]
            wire.send(bytes(frame))
            wait_until(lambda: client.info("all")[reason] > before)


def test_connections_and_buffers_come_back(node):
    client = node.client()
    before = client.info("all")
    for _ in range(200):
        with node.connect() as connection:
            connection.sendall(b"PING\r\n")
            assert connection.recv(100) == b"+PONG\r\n"
    wait_until(lambda: client.info("all")["tcp_connections"] == before["tcp_connections"])
    if node.transport == "dpdk":
        assert client.info("all")["port_buffers_in_use"] < before["port_buffers_in_use"] + 50
