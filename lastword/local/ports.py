"""Loopback ports."""

import random
import socket

LOOPBACK = "127.0.0.1"
# Below the kernel's range for outgoing connections, which could take a port while its server is down.
SERVER_PORTS = range(15000, 32000)

_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(SERVER_PORTS)
        if port not in _handed_out and _can_bind(port):
            _handed_out.add(port)
            return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
    return True
