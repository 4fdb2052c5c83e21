"""A Python child's side of the sandbox: the same patches, and a guard that asks the test's process."""

from __future__ import annotations

import os
import sys
from functools import cache, partial
from typing import Any

from .child_clock import ChildClock
from .disk import Disk
from .install import install
from .questions import TICKET, ask
from .remote_disk import disk_for
from .state import here, placed, process

_REAL_PATHS = ("HOME", "TMPDIR", "PATH", "PYTHONPATH")


class _RemoteGuard:
    def __init__(self, ticket: str, layout: dict[str, Any] | None) -> None:
        self._ask = partial(ask, ticket)
        self.disk: Disk = disk_for(layout or self._ask("layout", os.getpid()), self._ask)
        self._file_time = cache(partial(self._ask, "file_time"))

    def file_time(self, mtime: int) -> int:
        return mtime if mtime < self.disk.seeded else self._file_time(mtime)

    def __getattr__(self, question: str) -> Any:
        return partial(self._ask, question)


def join(ticket: str, layout: dict[str, Any] | None = None) -> None:
    """Put this process inside the sandbox that issued the ticket. Unless it is given the disk's layout, it asks."""
    install()
    process.guard = _RemoteGuard(ticket, layout)
    process.is_child = here.inside = True


def start_interpreter() -> None:
    """A shell was given real paths; Python code gets them back as they were written."""
    ChildClock(os.environ[TICKET]).install()
    join(os.environ[TICKET])
    written = process.guard.disk.written
    command = getattr(sys, "orig_argv", [])
    if sys.argv[:1] == ["-c"] and any(written(word) != word for word in command[1:]):
        with placed(inside=False):
            os.execv(sys.executable, [sys.executable, *map(written, command[1:])])
    sys.argv[1:] = map(written, sys.argv[1:])
    os.environ.update({name: written(value) for name, value in os.environ.items() if name not in _REAL_PATHS})
