"""shrikectl capture, read back by tcpdump."""

import json
import os
import re
import signal
import stat
import subprocess

import pytest

from harness import PATIENCE, SHRIKECTL, Node, run, wait_until


@pytest.fixture(scope="module")
def node():
    with Node(cores=2, control=True) as shared:
        yield shared


def start_capture(node, *words, **options):
    command = [SHRIKECTL, "--node", node.runtime, "capture", *words]
    capture = subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                               stderr=subprocess.PIPE, **options)
    line = capture.stderr.readline()
    assert line.startswith(b"capturing"), line
    return capture


def finish(capture, how=None):
    if how:
        capture.send_signal(how)
    out, err = capture.communicate(timeout=PATIENCE)
    assert capture.returncode == 0, err
    return out


def read_packets(path, *options):
    """tcpdump's lines. It fails on a file that is cut short."""
    with open(path, "rb") as file:
        return run("tcpdump", "-r", "-", "-nn", "-tt", "--nano", *options, stdin=file).splitlines()


def test_both_directions_of_every_core_come_filtered_and_in_order(node, tmp_path):
    *wanted, other = connections = [node.connect() for _ in range(17)]
    path = tmp_path / "out.pcap"
    capture = start_capture(node, "tcp and not port", other.getsockname()[1], "-w", path, "--json")
    for _ in range(20):
        for connection in connections:
            connection.sendall(b"PING\r\n")
        assert {connection.recv(7) for connection in connections} == {b"+PONG\r\n"}
    report = json.loads(finish(capture, signal.SIGINT))

    assert not any(re.search(r"incorrect|\bbad\b", line) for line in read_packets(path, "-v"))
    lines = read_packets(path, "-S")
    assert report == {"file": str(path), "packets": len(lines), "bytes": path.stat().st_size,
                      "dropped": 0, "stopped_by": "signal"}
    times = [int(line.split()[0].replace(".", "")) for line in lines]
    assert times == sorted(times) and abs(times[-1] / 1e9 - path.stat().st_mtime) < PATIENCE
    assert all(core["commands"] > 0 for core in node.ask("counters")[0]["cores"])
    for connection in wanted:
        port = connection.getsockname()[1]
        # A retransmission repeats a line's sequence numbers.
        said = dict.fromkeys(re.search(r'seq \S+|$', line)[0] + line.split("RESP")[1]
                             for line in read_lines_of(lines, port))
        assert [text.split()[-1] for text in said] == ['"PING"', '"PONG"'] * 20
    assert not read_lines_of(lines, other.getsockname()[1])


def read_lines_of(lines, port):
    return [line for line in lines if re.search(rf"\.{port}( >|:)", line) and "RESP" in line]


@pytest.mark.parametrize("option, value, cause", [
    ("--count", 5, "count"), ("--size", "4kb", "size"), ("--seconds", 1, "time")])
def test_each_limit_ends_the_capture(node, tmp_path, option, value, cause):
    path = tmp_path / "out.pcap"
    capture = start_capture(node, "-w", path, option, value, "-s", 100, "--json")
    client = node.client()
    for _ in range(40):
        client.echo("x" * 1000)
    report = json.loads(finish(capture))
    assert report["stopped_by"] == cause and report["packets"] == len(read_packets(path))
    assert path.stat().st_size <= 24 + report["packets"] * (16 + 100)
    assert {"count": report["packets"] == 5, "size": 4096 - 116 < report["bytes"] <= 4096,
            "time": report["packets"] >= 80}[cause]


def test_a_slow_reader_loses_counted_frames_and_holds_up_nobody(node, tmp_path):
    def frames():
        counters = client.info("network")
        return counters["net_frames_received"] + counters["net_frames_sent"]

    client = node.client()
    before = frames()
    capture = start_capture(node, "-w", tmp_path / "out.pcap", "--json")
    capture.send_signal(signal.SIGSTOP)
    assert client.echo(b"x" * 5_000_000) == b"x" * 5_000_000
    capture.send_signal(signal.SIGINT)
    report = json.loads(finish(capture, signal.SIGCONT))
    assert report["dropped"] > 100 and report["packets"] == len(read_packets(tmp_path / "out.pcap"))
    assert 0 <= frames() - before - report["packets"] - report["dropped"] < 10


def test_only_the_owner_can_read_the_file_whatever_was_there(node, tmp_path):
    old, target, link = tmp_path / "old", tmp_path / "target", tmp_path / "link"
    for path in old, target:
        path.write_text("before")
        path.chmod(0o666)
    link.symlink_to(target)
    with old.open() as opened_before:
        for path in old, link, tmp_path / "new":
            finish(start_capture(node, "-w", path, umask=0), signal.SIGTERM)
            assert path.lstat().st_mode == stat.S_IFREG | 0o600
            read_packets(path)
        assert opened_before.read() == target.read_text() == "before"


def test_packets_go_through_a_pipe(node, tmp_path):
    capture = start_capture(node, "greater 500", "-w", "-", "-c", 1)
    node.client().set("piped", "x" * 500)
    (tmp_path / "out.pcap").write_bytes(finish(capture))
    assert '"SET" "piped"' in read_packets(tmp_path / "out.pcap")[0]


def test_the_capture_of_a_dead_shrikectl_ends(node, tmp_path):
    with start_capture(node, "-w", tmp_path / "first") as capture:
        assert "another capture" in node.try_ctl("capture", "-w", tmp_path / "second").stderr
        capture.kill()
    read_packets(tmp_path / "first")
    wait_until(lambda: "id" in start_briefly(node), PATIENCE)


def start_briefly(node):
    keep_nothing = b"\x06" + bytes(7)
    reply, _ = node.ask("capture.start", keep_nothing, snap_length=100)
    if "id" in reply:
        node.ask("capture.read", id=reply["id"], stop=True)
    return reply


def test_a_refusal_names_its_cause_and_replaces_nothing(node, start_node, tmp_path):
    kept, pipe = tmp_path / "kept", tmp_path / "pipe"
    kept.write_text("before")
    os.mkfifo(pipe)
    for asked, words, code, cause in [
        (node, ["tcp port", "-w", kept], 2, "bad filter: "),
        (node, ["ip protochain 6", "-w", kept], 1, "loop"),
        (node, ["tcp"], 2, "-w FILE"),
        (node, ["-w", kept, "--seconds", "0"], 2, "--seconds"),
        (node, ["-w", pipe], 1, "not a plain file"),
        (node, ["-w", tmp_path / "none" / "out"], 1, "No such file"),
        (start_node(transport="listen", control=True), ["-w", kept], 1, "use tcpdump"),
    ]:
        done = asked.try_ctl("capture", *words)
        assert done.returncode == code and cause in done.stderr, done.stderr
    assert kept.read_text() == "before" and sorted(tmp_path.iterdir()) == [kept, pipe]
    assert "not a valid" in node.ask("capture.start", b"\xff" * 16, snap_length=100)[0]["error"]
    assert "id" in start_briefly(node)
