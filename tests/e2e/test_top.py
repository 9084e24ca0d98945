"""shrikectl top, on a pseudo-terminal."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios

import pyte
import pytest

from harness import PATIENCE, SHRIKECTL, Node, wait_until
from monitored import AWKWARD_KEY, AWKWARD_KEY_TEXT, AWKWARD_NAME, add_tenant, await_top_key, hammer


@pytest.fixture(scope="module")
def node():
    with Node("--no-auth", transport="listen", control=True) as shared:
        hammer(add_tenant(shared, "ads"), AWKWARD_KEY, 1000)
        hammer(shared.client(), "long" * 1000, 100)
        await_top_key(shared, AWKWARD_KEY_TEXT)
        yield shared


class Terminal:
    def __init__(self, node, locale):
        self.master, self.slave = pty.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.screen = pyte.Screen(1, 1)
        self.stream = pyte.ByteStream(self.screen)
        self.resize(24, 120)
        self.process = subprocess.Popen(
            ["setsid", "--ctty", SHRIKECTL, "--node", node.runtime, "top", "--seconds", "600"],
            stdin=self.slave, stdout=self.slave, stderr=self.slave,
            env={"TERM": "linux", "LC_ALL": locale, "PATH": os.environ["PATH"]})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def resize(self, lines, columns):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def text(self):
        while select.select([self.master], [], [], 0)[0]:
            self.stream.feed(os.read(self.master, 65536))
        return "\n".join(self.screen.display)

    def expect(self, *texts, without="\0"):
        def is_shown():
            text = self.text()
            return all(each in text for each in texts) and without not in text
        wait_until(is_shown, PATIENCE)

    def quit(self, keys):
        os.write(self.master, keys)
        assert self.process.wait(PATIENCE) == 0
        assert termios.tcgetattr(self.slave) == self.modes


def test_a_locale_without_utf8_gets_escapes_and_ctrl_c_restores_the_terminal(node):
    with Terminal(node, "C") as terminal:
        terminal.resize(24, 160)  # for the whole key in its column
        terminal.expect(AWKWARD_KEY_TEXT[:-1] + "\\xe6\\x97\\xa5")
        terminal.quit(b"\x03")


def test_json_is_a_report_a_line(node):
    reports = [json.loads(line) for line in
               node.ctl("top", "--json", "-n", 2, "--seconds", 600, "--tenant", "ads").splitlines()]
    assert [report["top_keys"][0]["key"] for report in reports] == [AWKWARD_KEY_TEXT] * 2
    done = node.try_ctl("top")
    assert done.returncode == 2 and "needs a terminal" in done.stderr


def test_the_screen_follows_keys_resizes_and_a_lost_daemon(node):
    with Terminal(node, "C.UTF-8") as terminal:
        terminal.expect(AWKWARD_KEY_TEXT, AWKWARD_NAME, "ads", "longlo>", "MAIN CLIENT", "q quit")
        terminal.resize(1, 2)
        terminal.expect(without="Shrike")
        terminal.resize(30, 50)
        terminal.expect("REQUESTS", "longlong", without="MAIN CLIENT")
        os.write(terminal.master, b"s")
        terminal.expect("SIZE", "Keys by size")

        node.daemon.kill()
        terminal.expect("No contact")
        node.start_daemon()
        terminal.expect("Keys by size", without="No contact")
        node.daemon.process.send_signal(signal.SIGSTOP)
        try:
            terminal.quit(b"q")
        finally:
            node.daemon.process.send_signal(signal.SIGCONT)
