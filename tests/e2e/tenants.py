"""Gives a node tenants, as its daemon would, and logs in as them."""

import ctypes
import functools
import struct

from wire import Wire

MB = 1 << 20
SPEC = struct.Struct("64s128s4Q?7x")
WRONGPASS = "WRONGPASS invalid username-password pair or user is disabled."
NOAUTH = "NOAUTH Authentication required."
SHUT = (f"{NOAUTH} This server has tenants, and no password for 'default': log in with AUTH "
        "tenant password.")


@functools.cache
def hash_of(password):
    text = ctypes.create_string_buffer(128)
    assert ctypes.CDLL("libsodium.so").crypto_pwhash_str(
        text, password.encode(), ctypes.c_ulonglong(len(password)), ctypes.c_ulonglong(5),
        ctypes.c_size_t(7 * MB)) == 0
    return text.value


def spec(name, password="pw", generation=1, memory=0, rate=0, connections=0, read_only=False):
    return SPEC.pack(name.encode(), hash_of(password), generation, memory, rate,
                     connections, read_only)


def apply(node, *specs):
    table = struct.pack("I4x", len(specs)) + b"".join(specs).ljust(1023 * SPEC.size, b"\0")
    reply, _ = node.ask("config.apply", settings={}, attachment=table)
    assert "error" not in reply, reply


def login(node, name, password="pw"):
    wire = Wire(node)
    assert wire.call("AUTH", name, password) == "OK"
    return wire


def info(wire):
    lines = wire.call("INFO").decode().splitlines()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def number(wire, field):
    return int(info(wire)[field])


def is_closed(wire):
    try:
        return wire.stream.read() == b""
    except ConnectionResetError:
        return True


def fill(wire, count, size=1000, prefix="k"):
    replies = []
    for first in range(0, count, 500):
        replies += wire.pipeline(*(["SET", f"{prefix}{i}", "v" * size]
                                   for i in range(first, min(first + 500, count))))
    return replies
