"""What the test's own process listens on: DAG code may reach that."""

import os
import socket
import stat
from contextlib import suppress


def own_listeners() -> set[tuple[str, int] | str]:
    """Addresses, and the paths of Unix sockets."""
    found = set()
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if stat.S_ISSOCK(os.fstat(descriptor).st_mode) and (place := _listening(descriptor)):
                found.add(place)
    return found


def _listening(descriptor: int) -> tuple[str, int] | str | None:
    """A socket that is bound and has no peer: macOS does not tell whether one listens."""
    blocking = os.get_blocking(descriptor)
    sock = socket.socket(fileno=descriptor)
    try:
        os.set_blocking(descriptor, blocking)  # a default timeout would have changed it
        with suppress(OSError):
            sock.getpeername()
            return None
        if sock.family == socket.AF_UNIX:
            return os.fsdecode(sock.getsockname())
        return sock.getsockname()[:2] if sock.family in (socket.AF_INET, socket.AF_INET6) else None
    finally:
        sock.detach()
