"""What a proxy sends again, in what order, and what it tells its client, with scripted nodes."""

import contextlib
import threading

import pytest

from boxes import Boxes, key_in
from cluster_maps import SECRET, Member
from harness import wait_until
from scripted_node import BEHIND, NOT_HERE, OK, ScriptedNode, bulk
from test_network import AF_PACKET, FAR, NEAR, cable  # noqa: F401
from wire import Wire

# The first two are on node `a`, and the third on node `b`.
A, A2, B = key_in(0), key_in(2), key_in(1)


class Scene:
    def __init__(self, boxes, proxy):
        self.boxes, self.proxy = boxes, proxy
        self.a, self.b = ScriptedNode(0xa, SECRET), ScriptedNode(0xb, SECRET)
        self.client = Wire(proxy)
        self.observer = proxy.client()
        self.set_timeout(30_000)
        # A map of other members first, so that the proxy drops the links of the last test.
        self.place(Member(1, "127.0.0.1", 1))
        self.place(self.a, self.b)

    def set_timeout(self, millis):
        assert self.client.call("config", "set", "proxy-timeout", millis) == "OK"

    def place(self, *nodes):
        """Deals the slots out to these nodes, in turn."""
        self.boxes.deal(nodes)

    def open_link(self, node, key):
        self.client.send(["get", key])
        link = node.link().expect(f"get {key}").answer(bulk(b"v"))
        assert self.client.read() == b"v"
        return link

    @contextlib.contextmanager
    def until_counted(self, statistic):
        before = self.observer.info()[statistic]
        yield
        wait_until(lambda: self.observer.info()[statistic] > before)

    def replies(self, count):
        return [self.client.read() for _ in range(count)]

    def close(self):
        self.client.close()
        self.a.close()
        self.b.close()


@pytest.fixture(scope="module")
def shared():
    with Boxes() as boxes:
        yield boxes, boxes.start_proxy()


@pytest.fixture
def scene(shared):
    with contextlib.closing(Scene(*shared)) as scene:
        yield scene


def test_replies_keep_their_order_when_nodes_answer_out_of_turn(scene):
    a, b = scene.open_link(scene.a, A), scene.open_link(scene.b, B)
    scene.client.send(["get", A], ["ping"], ["get", B], ["nosuch"], ["mget", B, A], ["echo", "x"])
    b.expect(f"get {B}", f"mget {B}").answer(bulk(b"b" * 40_000), b"*1\r\n$-1\r\n")
    a.expect(f"get {A}", f"mget {A}")
    for byte in bulk(b"a") + b"*1\r\n" + bulk(b"a2"):
        a.answer(bytes([byte]))
    first, pong, second, error, values, echo = scene.replies(6)
    assert [first, pong, second, values, echo] == [b"a", "PONG", b"b" * 40_000, [None, b"a2"], b"x"]
    assert error.startswith("ERR unknown command")


def test_a_refused_pipeline_is_sent_again_in_order(scene):
    a = scene.open_link(scene.a, A)
    scene.client.send(["rpush", A, 1], ["rpush", A, 2])
    a.expect(f"rpush {A} 1", f"rpush {A} 2")
    with scene.until_counted("retried_forwards"):
        a.answer(NOT_HERE)
    scene.client.send(["rpush", A, 3])
    a.answer(BEHIND)
    sent = [a.resume().read(), a.read(), a.read()]
    assert sent == [f"rpush {A} {number}" for number in (1, 2, 3)]
    a.answer(b":1\r\n:2\r\n:3\r\n")
    assert scene.replies(3) == [1, 2, 3]


def test_a_request_after_a_new_map_does_not_overtake_one_from_before(scene):
    a, b = scene.open_link(scene.a, A), scene.open_link(scene.b, B)
    scene.client.send(["rpush", A, 1])
    a.expect(f"rpush {A} 1")
    scene.place(scene.b, scene.a)
    scene.client.send(["lpushx", A, 2])
    wait_until(lambda: any(each["cmd"] == "lpushx" for each in scene.observer.client_list()))
    a.answer(NOT_HERE)
    b.expect(f"rpush {A} 1", f"lpushx {A} 2").answer(b":1\r\n:2\r\n")
    assert scene.replies(2) == [1, 2]


def test_a_refused_part_is_split_again_by_the_new_map(scene):
    a, b = scene.open_link(scene.a, A), scene.open_link(scene.b, B)
    scene.client.send(["mget", A, B, A2, A])
    b.expect(f"mget {B}").answer(b"*1\r\n" + bulk(b"b"))
    a.expect(f"mget {A} {A2} {A}")
    scene.place(scene.a, scene.b, scene.b)
    a.answer(NOT_HERE).resume().expect(f"mget {A} {A}").answer(b"*2\r\n", bulk(b"1"), bulk(b"2"))
    b.expect(f"mget {A2}").answer(b"*1\r\n" + bulk(b"a2"))
    assert scene.client.read() == [b"1", b"b", b"a2", b"2"]


def test_after_a_lost_link_only_harmless_reads_are_asked_again(scene):
    a = scene.open_link(scene.a, A)
    scene.client.send(["get", A], ["get", A2], ["incr", A], ["strlen", A])
    a.expect(f"get {A}", f"get {A2}", f"incr {A}", f"strlen {A}").answer(b"$5\r\nha").close()
    scene.a.link().expect(f"get {A2}", f"strlen {A}").answer(bulk(b"a2"), b":1\r\n")
    assert scene.replies(4) == [
        "TRYAGAIN node na closed the connection; the command had no effect", b"a2",
        "UNCERTAIN node na closed the connection; the command may have run", 1]


def test_a_slow_node_fails_only_its_own_requests(scene):
    a, b = scene.open_link(scene.a, A), scene.open_link(scene.b, B)
    other = Wire(scene.proxy)
    scene.client.send(["get", A2], ["incr", A], ["incr", B])
    a.expect(f"get {A2}", f"incr {A}")
    b.expect(f"incr {B}").answer(b":1\r\n")
    other.send(["incr", B])
    b.expect(f"incr {B}").answer(b":2\r\n")
    assert other.read() == 2
    assert other.call("config", "set", "proxy-timeout", 10) == "OK"
    assert scene.replies(3) == [
        "TRYAGAIN node na did not answer in time; the command had no effect",
        "UNCERTAIN node na did not answer in time; the command may have run", 1]


def test_a_request_that_waited_behind_a_slow_node_still_runs(scene):
    a = scene.open_link(scene.a, A)
    scene.set_timeout(1000)
    scene.client.send(["incr", A], ["incr", B])
    a.expect(f"incr {A}")
    scene.b.link().expect(f"incr {B}").answer(b":1\r\n")
    assert scene.replies(2)[1] == 1


def test_a_slot_that_is_refused_holds_up_no_other_on_its_node(scene):
    a = scene.open_link(scene.a, A)
    scene.client.send(["incr", A], ["incr", A2])
    request = a.read()
    is_refusing = False
    while is_refusing or request != f"incr {A2}":
        a.answer({"PEER RESUME": OK, f"incr {A}": NOT_HERE}.get(request, BEHIND))
        is_refusing = request != "PEER RESUME"
        request = a.read()
    a.answer(b":7\r\n").expect(f"incr {A}").answer(b":1\r\n")
    assert scene.replies(2) == [1, 7]


def test_requests_leave_a_node_that_the_map_drops(scene):
    a, b = scene.open_link(scene.a, A), scene.open_link(scene.b, B)
    scene.client.send(["incr", A2], ["get", A])
    a.expect(f"incr {A2}", f"get {A}")
    scene.place(scene.b)
    b.expect(f"get {A}").answer(bulk(b"moved"))
    assert scene.replies(2) == [
        "UNCERTAIN node na has left the cluster; the command may have run", b"moved"]


def test_a_write_that_was_never_sent_waits_for_the_next_map(scene):
    b = scene.open_link(scene.b, B)
    scene.a.close()
    scene.client.send(["incr", A], ["incr", B])
    b.expect(f"incr {B}").answer(b":2\r\n")
    scene.place(scene.b)
    b.expect(f"incr {A}").answer(b":1\r\n")
    assert scene.replies(2) == [1, 2]


def test_a_split_write_that_fails_in_part_does_not_claim_to_have_done_nothing(scene):
    b = scene.open_link(scene.b, B)
    scene.a.close()
    scene.client.send(["mset", A, 1, B, 2], ["mset", A, 1, A2, 2])
    b.expect(f"mset {B} 2").answer(OK)
    assert scene.observer.config_set("proxy-timeout", 200)
    assert scene.replies(2) == [
        "UNCERTAIN the command ran on only some of its nodes: TRYAGAIN node na cannot be reached",
        "TRYAGAIN node na cannot be reached; the command had no effect"]


@pytest.mark.parametrize("field, value, trouble", [
    ("secret", b"another secret, as long", "does not have the same cluster secret"),
    ("claimed_incarnation", 7, "has restarted")])
def test_nothing_is_sent_to_a_node_that_fails_the_handshake(scene, field, value, trouble):
    setattr(scene.a, field, value)
    scene.set_timeout(50)
    wait_until(lambda: scene.client.call("incr", A) ==
               f"TRYAGAIN node na {trouble}; the command had no effect")


def test_a_transaction_is_sent_whole_and_again_if_refused(scene):
    a = scene.open_link(scene.a, A)
    scene.client.send(["multi"], ["incr", A], ["ping"], ["exec"])
    whole = "MULTI", f"incr {A}", "ping", "EXEC"
    a.expect(*whole).answer(OK, NOT_HERE, BEHIND, BEHIND).resume()
    a.expect(*whole).answer(OK, b"+QUEUED\r\n" * 2, b"*2\r\n:1\r\n+PONG\r\n")
    assert scene.replies(4) == ["OK", "QUEUED", "QUEUED", [1, "PONG"]]


@pytest.mark.parametrize("loss", ["closed", "refused", "moved"])
def test_exec_does_not_run_if_its_watches_may_be_lost(scene, loss):
    scene.client.send(["watch", A])
    own = scene.a.link().expect(f"watch {A}").answer(OK)
    assert scene.client.read() == "OK"
    if loss == "closed":
        own.close()
    elif loss == "moved":
        scene.place(scene.b, scene.a)
        scene.place(scene.a, scene.b)
    scene.client.send(["multi"], ["get", A], ["exec"])
    if loss == "refused":
        own.expect("MULTI", f"get {A}", "EXEC").answer(NOT_HERE, BEHIND, BEHIND)
    assert scene.replies(3) == ["OK", "QUEUED", None]


def test_a_count_of_the_cluster_starts_over_when_slots_move(scene):
    a, b = scene.open_link(scene.a, A), scene.open_link(scene.b, B)
    scene.client.send(["dbsize"])
    digests = a.read(), b.read()
    a.expect("dbsize").answer(OK, b":10\r\n")
    b.expect("dbsize")
    scene.place(scene.a, scene.a, scene.b)
    b.answer(OK, NOT_HERE).resume()
    assert not {a.read(), b.read()} & set(digests)
    a.expect("dbsize").answer(OK, b":14\r\n")
    b.expect("dbsize").answer(OK, b":6\r\n")
    assert scene.client.read() == 20


def test_replies_for_a_client_that_has_gone_reach_no_other(scene):
    a = scene.open_link(scene.a, A)
    leaver = Wire(scene.proxy)
    number = leaver.call("client", "id")
    leaver.send(["get", A], ["mget", A2, B])
    a.expect(f"get {A}", f"mget {A2}").answer(b"$6\r\nsec")
    assert scene.client.call("client", "kill", "id", number) == 1
    assert leaver.stream.read() == b""
    scene.client.send(["get", A])
    a.expect(f"get {A}").answer(b"ret\r\n*1\r\n$-1\r\n", bulk(b"mine"))
    assert scene.client.read() == b"mine"


def echo_keys(link):
    with contextlib.suppress(OSError, ValueError):
        while request := link.read():
            link.answer(bulk(request.split()[1].encode() * 2000))


@pytest.mark.parametrize("cores, device", [(3, None), (2, AF_PACKET + ",qpairs=2")],
                         ids=["one queue", "a queue for each core"])
def test_each_core_of_a_dpdk_proxy_gets_its_own_replies(cable, cores, device):  # noqa: F811
    flags = ["--device", device, "--address", f"{FAR}/24", "--no-auth"] if device else []
    with Boxes() as boxes:
        proxy = boxes.start_proxy(*flags, transport="dpdk", cores=cores, memory="256mb")
        node = ScriptedNode(1, SECRET, NEAR if device else "127.77.0.1")
        boxes.callback(node.close)
        boxes.deal([node])
        clients = [Wire(proxy) for _ in range(50)]
        for number, client in enumerate(clients):
            client.send(["get", number])
        for _ in range(cores):
            threading.Thread(target=echo_keys, args=[node.link()], daemon=True).start()
        assert [client.read() for client in clients] == [b"%d" % i * 2000 for i in range(50)]
