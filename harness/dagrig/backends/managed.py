"""What real servers share: a workspace that the janitor can find, and a start that can be called off."""

import atexit
import encodings.idna  # noqa: F401 - or the first connection would import it
import os
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event, Lock

from dagrig.backends.fake_time import FakeTime
from dagrig.backends.server import Server
from dagrig.cache import cache_folder
from dagrig.errors import DagrigError
from dagrig.workspace import Workspace

START_LIMIT = 120  # seconds
LOG_LINES = 25


class ManagedServer(Server):
    """`start` runs on a thread and must import nothing: Ctrl-C can leave the main thread holding the import lock."""

    real = True

    def __init__(self, kind: str, version: str, parent: Path | None = None) -> None:
        super().__init__(kind)
        self.version = version
        self._environ = dict(os.environ)  # now: by the time it starts, a DAG's may be in force
        self._cache = cache_folder()
        self._stopping = Event()
        self._busy = Lock()
        self._owner = os.getpid()
        self._workspace = Workspace(parent)
        self.folder = self._workspace.path
        atexit.register(self.stop)  # Ctrl-C may come before the pool knows of it, or while the pool closes

    def start(self) -> None:
        with self._busy:
            self._go_on()
            self._start()

    def stop(self) -> None:
        if self._owner != os.getpid():  # a forked child leaves its parent's servers alone
            return
        self._stopping.set()
        self._interrupt()
        with self._busy:
            self._stop()
            self._workspace.close()
        atexit.unregister(self.stop)

    def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError

    def _interrupt(self) -> None:
        """Hurry a start that is under way to its end."""

    def _get_fake_time(self) -> None:
        fake_time = FakeTime(self.folder / "clock", self._cache)
        self.fake_time = fake_time if fake_time.prepare(self._environ, self._stopping) else None

    def _go_on(self) -> None:
        if self._stopping.is_set():
            raise DagrigError(f"The {self.kind} server was stopped while it started.")

    def _await(self, ready: Callable[[], bool], every: float) -> None:
        deadline = time.monotonic() + START_LIMIT
        while not ready():
            self._stopping.wait(every)
            self._go_on()
            if not self.running():
                raise DagrigError(f"The {self.kind} server could not start. The end of its log:\n{self.log()}")
            if time.monotonic() > deadline:
                raise DagrigError(f"The {self.kind} server was not up in {START_LIMIT} s. Its log ends:\n{self.log()}")
