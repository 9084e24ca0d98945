"""Replies in RESP2 and RESP3, and the forms in which two servers' replies are compared.

A reply is a pair: its marker, then its bytes, its list of replies, or None."""

from wire import encode

QUEUED = ("+", b"QUEUED")


def read_reply(stream):
    line = stream.readline()
    assert line.endswith(b"\r\n"), f"the connection ended at {line!r}"
    marker, text = chr(line[0]), line[1:-2]
    if marker in "+-:,_":
        return marker, text
    assert marker in "$=*~%" and text == b"%d" % int(text), line
    count = int(text)
    if count < 0:
        return marker, None
    if marker in "$=":
        body = stream.read(count + 2)
        assert body[count:] == b"\r\n", body
        return marker, body[:count]
    return marker, [read_reply(stream) for _ in range(count * 2 if marker == "%" else count)]


class Connection:
    def __init__(self, server):
        self.socket = server.connect()
        self.stream = self.socket.makefile("rb")

    def pipeline(self, commands):
        self.socket.sendall(b"".join(encode(*command) for command in commands))
        return [read_reply(self.stream) for _ in commands]

    def call(self, *words):
        return self.pipeline([words])[0]


# A form takes the command's words and a reply that is not an error, and returns what must be equal.

def exact(words, reply):
    return reply


def marker_only(words, reply):
    return reply[0], reply[1] is None


def length_only(words, reply):
    return (reply[0], len(reply[1])) if isinstance(reply[1], list) else marker_only(words, reply)


def unordered(words, reply):
    return (reply[0], sorted(reply[1])) if isinstance(reply[1], list) else reply


def unordered_pairs(words, reply):
    return reply[0], sorted(zip(reply[1][::2], reply[1][1::2]))


def whole_scan(form):
    """For a SCAN: its items can be compared only if one call has to find them all."""
    def scan_form(words, reply):
        cursor, items = reply[1]
        if words[-2:] == [b"count", b"1000000"]:
            return reply[0], cursor, form(words, items)
        return reply[0], cursor[1].isdigit(), items[0]
    return scan_form


class Near:
    """A number that depends on when the command ran."""

    def __init__(self, value, tolerance):
        self.value, self.tolerance = value, tolerance

    def __eq__(self, other):
        return isinstance(other, Near) and abs(self.value - other.value) <= self.tolerance

    def __repr__(self):
        return f"about {self.value}"
