"""RESP on a plain socket, for tests that must control each byte."""


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Error(str):
    """An error reply."""


def read_reply(stream):
    line = stream.readline()
    assert line.endswith(b"\r\n"), f"the connection ended at {line!r}"
    marker, text = line[:1], line[1:-2]
    if marker == b"+":
        return text.decode()
    if marker == b"-":
        return Error(text.decode(errors="replace"))
    number = int(text)
    if marker == b":":
        return number
    if number < 0:
        return None
    if marker == b"$":
        return stream.read(number + 2)[:-2]
    return [read_reply(stream) for _ in range(number)]


class Wire:
    def __init__(self, node):
        self.socket = node.connect()
        self.stream = self.socket.makefile("rb")

    def send(self, *commands):
        self.socket.sendall(b"".join(encode(*command) for command in commands))

    def read(self):
        return read_reply(self.stream)

    def pipeline(self, *commands):
        self.send(*commands)
        return [self.read() for _ in commands]

    def call(self, *words):
        return self.pipeline(words)[0]

    def close(self):
        self.stream.close()
        self.socket.close()
