"""How a child asks the test's process. Every stand-in loads this, so it imports next to nothing."""

from __future__ import annotations

import _socket
import errno
import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TICKET = "DAGRIG_SANDBOX"  # "port:secret"


def ask(ticket: str, question: str, *arguments: object) -> Any:
    port, secret = ticket.split(":")
    line, reply = _socket.socket(), b""  # a kind of socket that has no patches
    try:
        line.settimeout(None)
        line.connect(("127.0.0.1", int(port)))
        line.sendall(json.dumps([secret, question, arguments]).encode() + b"\n")
        while not reply.endswith(b"\n"):  # no end of file comes while a fork holds the socket
            if not (block := line.recv(1 << 16)):
                raise ConnectionResetError(errno.ECONNRESET, "dagrig: the test has ended")
            reply += block
    finally:
        line.close()
    refusal, answer = json.loads(reply)
    if refusal:
        raise PermissionError(errno.EACCES, refusal)
    return tuple(answer) if isinstance(answer, list) else answer
