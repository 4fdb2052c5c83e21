"""The clock, as services see it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Protocol

from dagrig.services.file_times import FileTimes

CLOSE_ENOUGH = 60  # seconds between the run's clock and the real time, within which a server need not follow


class Timeline(Protocol):
    file_times: FileTimes
    followers: list[Callable[[float], object]]  # each is told of every new `offset`

    @property
    def offset(self) -> float:
        """By how many seconds it is ahead of the real time."""

    def now(self) -> datetime:
        """In UTC: virtual during a run, real otherwise."""

    def after(self, delay: timedelta, action: Callable[[], object], *, kind: str = "action", label: str = "") -> None:
        """Call `action` when the next run's clock reaches `delay`; during a run, `delay` from now."""

    def note(self, kind: str, label: str, lasting: timedelta = timedelta()) -> None:
        """Put an event on the timeline of the run under way, if there is one."""

    def paused(self) -> AbstractContextManager[None]:
        """Around slow work that production would not wait for."""
