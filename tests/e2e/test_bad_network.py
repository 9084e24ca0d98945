"""The stack against the Linux kernel, on links and with peers that misbehave. The cases that take
minutes are in soak/network.py."""

import contextlib
import random
import socket

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

import links
from harness import Node, wait_until
from links import (AF_PACKET, FAR, FAR_MAC, NEAR, NEAR_MAC, ON_CABLE, bulk, connect, firewall, ip,
                   raw_socket, read_to_end)
from wire import Wire, encode

VALUE = random.Random(2).randbytes(1 << 20)


class TestFaultyCable:
    @pytest.fixture(scope="class")
    def rig(self):
        with links.FaultyCable(seed=1) as cable, Node("--device", AF_PACKET, *ON_CABLE) as node:
            yield cable, node

    @pytest.mark.parametrize("size, counter, faults", [
        (1_000_000, "tcp_retransmits", {"loss": 0.01}),
        (300_000, "tcp_retransmits", {"loss": 0.05}),
        (60_000, "tcp_retransmits", {"loss": 0.2}),
        (200_000, "tcp_out_of_order", {"jitter": 0.003}),
        (200_000, "drop_tcp_duplicate", {"delay": 0.02, "repeats": 0.1}),
    ], ids=["1% loss", "5% loss", "20% loss", "reordering", "delay and repeats"])
    def test_every_byte_arrives(self, rig, size, counter, faults):
        cable, node = rig
        client = node.client(single_connection_client=True, socket_timeout=120)
        before = client.info("all")[counter]
        cable.set(**faults)
        try:
            assert client.set("key", VALUE[:size])
            assert client.get("key") == VALUE[:size]
        finally:
            cable.set()
        assert node.client().info("all")[counter] > before


class TestPeers:
    @pytest.fixture(scope="class")
    def node(self):
        with links.cable(), Node("--device", AF_PACKET, *ON_CABLE, cores=2) as node:
            yield node

    @pytest.fixture
    def count(self, node):
        """Reads a counter. Afterwards, all the test's connections must have gone."""
        with node.client(single_connection_client=True) as client:
            client.set("key", VALUE)
            yield lambda name: client.info("all")[name]
            wait_until(lambda: client.info("all")["tcp_connections"] == 1)
        client.connection_pool.disconnect()

    def test_a_half_closed_client_gets_all_its_replies(self, node, count):
        with connect(node) as connection:
            connection.sendall(encode("GET", "key") * 3)
            connection.shutdown(socket.SHUT_WR)
            assert read_to_end(connection) == bulk(VALUE) * 3

    def test_a_reset_in_the_middle_of_a_reply(self, node, count):
        before = count("tcp_resets_received")
        connection = connect(node, receive_buffer=4096)
        connection.sendall(encode("GET", "key"))
        assert connection.recv(1) == b"$"
        links.reset(connection)
        wait_until(lambda: count("tcp_resets_received") > before)

    def test_a_shut_window_whose_opening_is_lost(self, node, count):
        probes = count("tcp_window_probes")
        with connect(node, receive_buffer=4096) as connection:
            connection.sendall(encode("GET", "key") + encode("QUIT"))
            wait_until(lambda: count("tcp_window_probes") > probes)
            with firewall("output", f"tcp sport {connection.getsockname()[1]} drop"):
                start = connection.recv(100_000)
            assert start + read_to_end(connection) == bulk(VALUE) + b"+OK\r\n"

    @pytest.mark.parametrize("hook", ["input", "output"])
    def test_a_lost_fin(self, node, count, hook):
        with firewall(hook, "tcp flags fin numgen inc mod 1000 0 drop"):
            with connect(node) as connection:
                connection.sendall(encode("PING"))
                connection.shutdown(socket.SHUT_WR)
                assert read_to_end(connection) == b"+PONG\r\n"

    def test_a_port_in_time_wait_is_used_again(self, node, count):
        def visit():
            with contextlib.suppress(OSError), connect(node, port=20_000) as connection:
                connection.sendall(encode("QUIT"))
                return read_to_end(connection) == b"+OK\r\n"

        before = count("tcp_time_wait"), count("drop_tcp_bad_syn")
        for _ in range(5):
            wait_until(visit)  # the kernel frees the port once its own FIN is acknowledged
        wait_until(lambda: count("tcp_connections") == 1)
        assert (count("tcp_time_wait") - 1, count("drop_tcp_bad_syn")) == before

    def test_resets_with_wrong_numbers_are_ignored(self, node, count):
        wire, before = Wire(node), count("drop_tcp_bad_reset")
        numbers = random.Random(3)
        with contextlib.closing(wire), raw_socket("near") as raw:
            for _ in range(20):
                raw.send(bytes(Ether(src=NEAR_MAC, dst=FAR_MAC) / IP(src=NEAR, dst=FAR) / TCP(
                    sport=wire.socket.getsockname()[1], dport=node.port, flags="R",
                    seq=numbers.getrandbits(32))))
            wait_until(lambda: count("drop_tcp_bad_reset") == before + 20)
            assert wire.call("PING") == "PONG"

    def test_more_bad_checksums_than_there_are_mbufs(self, count):
        damaged, wanted = links.syn_frame(NEAR, 1)[:-1] + b"!", count("port_buffers")
        with raw_socket("near") as raw:
            while count("drop_tcp_checksum") <= wanted:
                for _ in range(500):
                    raw.send(damaged)
        assert count("port_buffers_in_use") < 100

    def test_clients_get_in_past_a_full_half_open_table(self, node, count):
        ports = iter(range(1, 65536))
        with raw_socket("near") as raw:
            while count("tcp_half_open") < 2 * 1024:
                for _ in range(200):
                    raw.send(links.syn_frame("10.0.0.99", next(ports)))
        for _ in range(4):
            with connect(node) as connection:
                connection.sendall(encode("GET", "key") + encode("QUIT"))
                assert read_to_end(connection) == bulk(VALUE) + b"+OK\r\n"
        assert count("tcp_cookies_accepted") == 4

    def test_a_link_that_goes_down_in_the_middle_of_a_reply(self, node, count):
        with connect(node, receive_buffer=65536) as connection:
            connection.sendall(encode("GET", "key") + encode("QUIT"))
            start = connection.recv(1)
            ip("link set far down")
            start += connection.recv(len(VALUE))
            ip("link set far up")
            assert start + read_to_end(connection) == bulk(VALUE) + b"+OK\r\n"


def test_every_core_follows_a_gateway_that_changes_its_mac_unannounced():
    flags = ["--device", AF_PACKET + ",qpairs=2", *ON_CABLE]
    with links.cable(), Node(*flags, cores=2) as node, links.distant_host() as host:
        with host.inside():
            wires = [Wire(node) for _ in range(8)]
        assert all(wire.call("PING") == "PONG" for wire in wires)
        ip("link set near address 02:00:00:00:00:77")
        ip(f"neighbour replace {FAR} lladdr {FAR_MAC} dev near")  # so the gateway never asks
        for wire in wires:
            wire.send(["PING"])
        assert all(wire.read() == "PONG" for wire in wires)


def test_closed_clients_that_keep_their_sockets_leave_room(start_node):
    node = start_node("--maxclients", 10)
    for _ in range(300):
        connection = node.connect()
        connection.sendall(encode("QUIT"))
        assert read_to_end(connection) == b"+OK\r\n"
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # for the node's FIN
