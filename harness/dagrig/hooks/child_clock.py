"""The run's clock in a Python child, whose environment need not have time-machine."""

from __future__ import annotations

import ctypes
import gc
import os
import threading
import time
from datetime import date, datetime, timezone
from functools import partial
from typing import Any

from .patching import Function, patch
from .questions import ask

_SHORTEST_SLEEP = 0.1  # seconds; below that it is a library's polling, and quicker than asking


class ChildClock:
    """It is set when the child starts, and after each of its sleeps."""

    def __init__(self, ticket: str) -> None:
        self._ask = partial(ask, ticket)
        self._offset, self._skipped = self._ask("clock")

    def install(self) -> None:
        patch(time, "sleep")(self._sleep)
        patch(time, "time")(lambda _: self._now())
        patch(time, "time_ns")(lambda _: int(self._now() * 1e9))
        patch(time, "monotonic", "perf_counter")(lambda real: real() + self._skipped)
        patch(time, "monotonic_ns", "perf_counter_ns")(lambda real: real() + int(self._skipped * 1e9))
        patch(time, "gmtime", "localtime", "ctime")(lambda real, when=None: real(self._now() if when is None else when))
        patch(time, "strftime")(lambda real, form, when=None: real(form, when or time.localtime()))
        patch(time, "asctime")(lambda real, when=None: real(when or time.localtime()))
        _set(date, "today", lambda cls: cls.fromtimestamp(self._now()))
        _set(datetime, "now", lambda cls, tz=None: _moment(cls, self._now(), tz))
        _set(datetime, "utcnow", lambda cls: _moment(cls, self._now(), timezone.utc).replace(tzinfo=None))

    def _now(self) -> float:
        return float(time.clock_gettime(time.CLOCK_MONOTONIC) + self._offset)

    def _sleep(self, real: Function, seconds: float) -> None:
        """A thread may be waiting for the real work of another."""
        working = {thread for thread in threading.enumerate() if not thread.daemon} | {threading.current_thread()}
        if seconds < _SHORTEST_SLEEP or len(working) > 1:
            real(seconds)
            return
        self._ask("sleep", os.getpid(), float(seconds))
        self._offset, self._skipped = self._ask("clock")


def _moment(cls: type[datetime], seconds: float, zone: Any) -> Any:
    return vars(datetime)["fromtimestamp"](cls, seconds, zone)  # a subclass's own may call `now`


def _set(kind: type, name: str, method: Function) -> None:
    """The type is built in, and a subclass in its place would upset pandas and pickle."""
    gc.get_referents(vars(kind))[0][name] = classmethod(method)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
