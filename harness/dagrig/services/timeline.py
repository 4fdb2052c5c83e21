"""The clock, as services see it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Protocol

from dagrig.services.file_times import FileTimes


class Timeline(Protocol):
    file_times: FileTimes

    def now(self) -> datetime:
        """In UTC: virtual during a run, real otherwise."""

    def after(self, delay: timedelta, action: Callable[[], object], *, kind: str = "action", label: str = "") -> None:
        """Call `action` when the next run's clock reaches `delay`; during a run, `delay` from now."""

    def note(self, kind: str, label: str, lasting: timedelta = timedelta()) -> None:
        """Put an event on the timeline of the run under way, if there is one."""

    def paused(self) -> AbstractContextManager[None]:
        """Around slow work that production would not wait for."""
