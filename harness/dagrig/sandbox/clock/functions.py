"""Puts `time.sleep`, `asyncio.sleep` and the monotonic clocks on the virtual clock, for DAG code only.

time-machine moves the date for the whole process. These functions look at who calls them instead, because drivers
measure real network time with them.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from threading import Condition, Thread
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dagrig.sandbox.clock.clock import Clock

real_sleep = time.sleep
real_monotonic = time.monotonic

_KEEP_REAL_TIME = (sys.stdlib_module_names - {"sched"}) | {
    *("dagrig", "_pytest", "pytest_timeout", "hypothesis", "execnet", "filelock", "psutil", "rich", "tqdm"),
    *("pg8000", "psycopg", "psycopg2", "psycopg_pool", "asyncpg", "sqlalchemy", "aiosqlite", "pymongo", "bson"),
    *("paramiko", "asyncssh", "aiohttp", "aiohappyeyeballs", "httpcore", "httpcore2", "anyio", "asgiref", "a2wsgi"),
}
_WAIT = Condition.wait.__code__  # events and queues wait in it too
_clock: "Clock | None" = None


class _Switch:
    """Stands in for a function. An object, so that as a class attribute it does not turn into a method."""

    def __init__(self, real: Callable[..., Any], virtual: Callable[..., Any]) -> None:
        self.__wrapped__, self.__name__, self._virtual = real, real.__name__, virtual

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _clock is None or _calling_package() in _KEEP_REAL_TIME:
            return self.__wrapped__(*args, **kwargs)
        return self._virtual(_clock, self.__wrapped__, *args, **kwargs)


def install() -> None:
    """Call before any module runs `from time import sleep`. Outside a run the functions are the real ones."""
    if isinstance(time.sleep, _Switch):
        return
    os.register_at_fork(after_in_child=_leave_clock)
    time.sleep = _Switch(time.sleep, _sleep)
    for name in ("monotonic", "perf_counter"):
        setattr(time, name, _Switch(getattr(time, name), lambda clock, real: real() + clock.skipped))
        nanoseconds = _Switch(getattr(time, f"{name}_ns"), lambda clock, real: real() + int(clock.skipped * 1e9))
        setattr(time, f"{name}_ns", nanoseconds)


@cache
def install_for_libraries() -> None:
    """Apart from `install`, since these imports would slow down every pytest run."""
    import asyncio

    from dagrig.hooks.patching import when_imported
    from dagrig.sandbox.clock import event_loops, psycopg2_waits

    asyncio.sleep = _Switch(asyncio.sleep, event_loops.sleep)
    when_imported("psycopg2", lambda module: psycopg2_waits.install(module, lambda: bool(_clock and _clock.sleepers())))


@contextmanager
def follow(clock: "Clock") -> Iterator[None]:
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.process import BaseProcess
    from subprocess import Popen

    global _clock
    with ExitStack() as stack:
        for starter in (
            _tracked(Popen, "__init__", lambda child, _: child.poll() is None and child.pid not in clock.awaited),
            _tracked(Thread, "start", lambda thread, _: _is_working(thread)),
            _tracked(BaseProcess, "start", lambda process, _: process.is_alive()),
            _tracked(ThreadPoolExecutor, "submit", lambda _, future: not future.done()),
            _tracked(ProcessPoolExecutor, "submit", lambda _, future: not future.done()),
        ):
            stack.enter_context(starter)
        _clock = clock
        try:
            yield
        finally:
            _clock = None


def off_the_clock() -> AbstractContextManager[None]:
    """`Clock.paused`, for code that has no clock at hand."""
    return _clock.paused() if _clock else nullcontext()


@contextmanager
def _tracked(owner: type, name: str, is_busy: Callable[[Any, Any], bool]) -> Iterator[None]:
    """Tell the running fiber of the real work that its own code starts."""
    start = getattr(owner, name)

    def tracking(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = start(self, *args, **kwargs)
        package = _calling_package()
        if _clock and _clock.fiber and package not in _KEEP_REAL_TIME and package != "airflow":
            _clock.fiber.background.append(lambda: is_busy(self, result))
        return result

    setattr(owner, name, tracking)
    try:
        yield
    finally:
        setattr(owner, name, start)


def _leave_clock() -> None:
    """In a fork, a sleep must not give the turn to the other tasks."""
    global _clock
    _clock = None


def _is_working(thread: Thread) -> bool:
    """A daemon that is waiting itself, as for its next heartbeat, is not what the task waits for."""
    frame = sys._current_frames().get(thread.ident or 0)
    return thread.is_alive() and not (thread.daemon and frame and frame.f_code is _WAIT)


def _calling_package() -> str:
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]


def _sleep(clock: "Clock", real: Callable[[float], None], seconds: float) -> None:
    if seconds > 0:
        clock.sleep(seconds)
    else:
        real(seconds)  # a negative length raises, as it would in production
