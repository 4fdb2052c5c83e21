"""Interrupts a fiber that is busy or blocked in real time past a deadline of its own, or past the limit."""

import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from dagrig.sandbox.clock_fiber import Fiber
from dagrig.sandbox.clock_functions import real_monotonic

_SIGNAL = signal.SIGVTALRM  # SIGALRM belongs to pytest-timeout and to task code
_TICK = 0.05
_GRACE = 1.0  # real seconds for the signal to arrive before the servers are asked to let go
_DEBUGGERS = ("bdb", "pydevd", "_pydevd_bundle")


class Blocked(BaseException):
    """Raised in a task that has used up its real time. Not an Exception, so that task code cannot swallow it."""


class Watchdog:
    def __init__(self, limit: float, end_lock_waits: Callable[[], str], drop_clients: Callable[[], object]) -> None:
        self.limit = limit
        self._end_lock_waits = end_lock_waits
        self._drop_clients = drop_clients
        self._turn: tuple[Fiber, float] | None = None
        self._done = threading.Event()
        self._delivered = threading.Event()
        self.blocked: Fiber | None = None
        self.stack = traceback.StackSummary()
        self.locks = ""

    def __enter__(self) -> None:
        self._previous_handler = signal.signal(_SIGNAL, self._interrupt)
        self._thread = threading.Thread(target=self._patrol, name="dagrig-watchdog", daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._delivered.set()
        self._thread.join()
        signal.signal(_SIGNAL, self._previous_handler)

    def watch(self, fiber: Fiber | None) -> None:
        now = real_monotonic()
        if self._turn:
            self._turn[0].real_seconds += now - self._turn[1]
        self._turn = (fiber, now) if fiber else None

    @contextmanager
    def paused(self) -> Iterator[None]:
        fiber = self._turn[0] if self._turn else None
        self.watch(None)
        try:
            yield
        finally:
            self.watch(fiber)

    def _patrol(self) -> None:
        main = threading.main_thread().ident
        assert main
        while not self._done.wait(_TICK):
            if not (turn := self._turn):
                continue
            fiber, began = turn
            deadline = fiber.next_deadline()
            overran = fiber.real_seconds + real_monotonic() - began > self.limit
            if not overran and not (deadline and deadline.moment <= time.time()):
                continue
            frame = sys._current_frames()[main]
            if _is_debugging(frame):
                fiber.real_seconds = began - real_monotonic()
                continue
            if overran:
                self.stack = self.stack or traceback.extract_stack(frame)
                self.blocked = fiber
            self._delivered.clear()
            signal.pthread_kill(main, _SIGNAL)
            # libpq does not return to Python for a signal, so the server has to end the wait.
            if overran or not self._delivered.wait(_GRACE):
                self.locks = self._end_lock_waits() or self.locks
            if not self._delivered.wait(_GRACE) and overran:
                self._drop_clients()
            self._done.wait(_GRACE if overran else 0)

    def _interrupt(self, signum: int, frame: FrameType | None) -> None:
        self._delivered.set()
        if self._turn:
            if self._turn[0] is self.blocked:
                raise Blocked
            self._turn[0].check_deadlines()


def _is_debugging(frame: FrameType) -> bool:
    modules = (str(caller.f_globals.get("__name__")) for caller, _ in traceback.walk_stack(frame))
    return any(module.partition(".")[0] in _DEBUGGERS for module in modules)
