"""The dates that a scheduler would give a run."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import pendulum
from airflow.timetables.base import DataInterval, TimeRestriction

from dagrig.errors import DagrigError

DateLike = str | date | datetime


@dataclass(frozen=True)
class Dates:
    logical: datetime
    interval: DataInterval
    start: datetime  # when the scheduler would start the run
    is_scheduled: bool = True


def dates_for(dag: Any, asked: DateLike | None, now: datetime) -> Dates:
    timetable = dag.timetable
    if asked is not None:
        logical = _parse(asked, dag.timezone).in_timezone("UTC")
        return _dates_at(timetable, logical)
    starts = [task.start_date for task in (dag, *dag.tasks) if task.start_date]
    first = pendulum.instance(min(starts)) if starts else None
    until = pendulum.instance(min(now, dag.end_date or now))
    if not timetable.can_be_scheduled:
        return _dates_at(timetable, max(until, first or until))
    info = _latest_complete(timetable, first, until) or _next(timetable, None, first or until)
    return _scheduled(info) if info else _dates_at(timetable, until)


def _scheduled(info: Any) -> Dates:
    return Dates(info.logical_date, info.data_interval, info.run_after)


def _dates_at(timetable: Any, logical: pendulum.DateTime) -> Dates:
    info = _next(timetable, None, logical) if timetable.can_be_scheduled else None
    if info is None or info.data_interval is None or info.data_interval.start == info.data_interval.end:
        return Dates(logical, DataInterval.exact(logical), logical, is_scheduled=info is not None)
    if info.logical_date == logical:
        return _scheduled(info)
    # Between two ticks of the schedule, the interval runs to the next one.
    return Dates(logical, DataInterval(logical, info.data_interval.start), info.data_interval.start)


def _latest_complete(timetable: Any, first: datetime | None, until: datetime) -> Any:
    """Walk the schedule over ever longer stretches before `until`, so that none is walked from its very start."""
    stretch = timedelta(minutes=2)
    while stretch < timedelta(days=20_000):
        earliest = _aligned(timetable, first, until - stretch)
        latest = None
        info = _next(timetable, None, earliest)
        while info and info.run_after <= until and not (latest and info.run_after <= latest.run_after):
            latest, info = info, _next(timetable, info, earliest)
        if earliest == first or (latest and timetable.periodic):
            return latest
        stretch *= 8
    return None


def _aligned(timetable: Any, first: datetime | None, moment: datetime) -> datetime:
    """A schedule that is a timedelta counts from the DAG's start date."""
    if first is None or moment <= first:
        return first or moment
    step = getattr(timetable, "_delta", None)
    if not isinstance(step, timedelta):
        return moment
    return moment - timedelta(seconds=(moment.timestamp() - first.timestamp()) % step.total_seconds())


def _next(timetable: Any, previous: Any, earliest: datetime) -> Any:
    return timetable.next_dagrun_info(
        last_automated_data_interval=previous.data_interval if previous else None,
        restriction=TimeRestriction(earliest=earliest, latest=None, catchup=True),
    )


def _parse(asked: DateLike, zone: Any) -> pendulum.DateTime:
    try:
        moment = asked if isinstance(asked, datetime) else datetime.fromisoformat(str(asked))
    except ValueError:
        raise DagrigError(
            f"{asked!r} is not a logical date. Write it as 2025-01-31, 2025-01-31T06:30 or 2025-01-31T06:30+09:00."
        ) from None
    return pendulum.instance(moment, tz=zone)


def runs_on(dag: Any, logical: datetime) -> bool:
    return not dag.tasks or any(
        (task.start_date or logical) <= logical <= (task.end_date or logical) for task in dag.tasks
    )


def outside_its_dates(dag: Any, logical: datetime) -> DagrigError:
    task = dag.tasks[0]
    name = "start_date" if logical < (task.start_date or logical) else "end_date"
    asked, limit = (moment.astimezone(dag.timezone).isoformat() for moment in (logical, getattr(task, name)))
    return DagrigError(
        f"Airflow would run no task of {dag.dag_id!r} for {asked}: its {name} is {limit}. "
        "Choose a logical date within the DAG's dates."
    )
