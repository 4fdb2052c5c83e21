"""A Python child's side of the sandbox: the same patches, and a guard that asks the test's process."""

from __future__ import annotations

import errno
import json
import os
import socket
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from . import install
from .disk import Disk
from .sockets import LOOPBACK
from .state import here, placed, process

TICKET = "DAGRIG_SANDBOX"  # "port:secret"
PROGRAM_FOLDERS = "DAGRIG_PROGRAM_FOLDERS"  # of the network programs that were named by their whole path
_REAL_PATHS = ("HOME", "TMPDIR", "PATH", "PYTHONPATH")


class _Remote:
    def __init__(self, ticket: str) -> None:
        self._port, self._secret = ticket.split(":")
        self.disk = Disk(*self._ask("layout"))

    def __getattr__(self, question: str) -> Any:
        return partial(self._ask, question)

    def _ask(self, question: str, *arguments: Any) -> Any:
        with placed(inside=False), socket.socket() as line:
            line.connect((LOOPBACK, int(self._port)))
            line.sendall(json.dumps([self._secret, question, arguments]).encode() + b"\n")
            with line.makefile("rb") as reply:
                refusal, answer = json.loads(reply.readline())  # no end of file comes while a fork holds the socket
        if refusal:
            raise PermissionError(errno.EACCES, refusal)
        return tuple(answer) if isinstance(answer, list) else answer


def join(variables: Mapping[str, str]) -> None:
    """Put this process inside the sandbox that issued the ticket."""
    install()
    process.guard = _Remote(variables[TICKET])
    here.inside = True


def start_interpreter() -> None:
    """A shell was given real paths; Python code gets them back as they were written."""
    join(os.environ)
    written = process.guard.disk.written
    command = getattr(sys, "orig_argv", [])
    if sys.argv[:1] == ["-c"] and any(written(word) != word for word in command[1:]):
        with placed(inside=False):
            os.execv(sys.executable, [sys.executable, *map(written, command[1:])])
    sys.argv[1:] = map(written, sys.argv[1:])
    os.environ.update({name: written(value) for name, value in os.environ.items() if name not in _REAL_PATHS})


def run_program(stand_in: str, arguments: list[str]) -> None:
    """Act for a network program: steer it, or refuse it, then run the real one."""
    import shutil

    from . import libpq

    folder, name = os.path.split(stand_in)
    join(os.environ)
    try:
        if name in libpq.PROGRAMS:
            arguments = libpq.steer_program(arguments)
        else:
            process.guard.check("program", name)
    except PermissionError as refusal:
        sys.exit(f"{name}: {refusal.strerror}")
    here.inside = False
    places = [*os.environ.get(PROGRAM_FOLDERS, "").split(os.pathsep), *os.get_exec_path()]
    program = shutil.which(name, path=os.pathsep.join(place for place in places if place and place != folder))
    if not program:
        print(f"{name}: command not found", file=sys.stderr)
        sys.exit(127)
    os.execv(program, [program, *arguments])
