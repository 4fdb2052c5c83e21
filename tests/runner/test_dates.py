from datetime import UTC, date, datetime, timedelta

import pendulum
import pytest
import time_machine
from sdk import DAG, Asset, CronDataIntervalTimetable, CronTriggerTimetable, DeltaDataIntervalTimetable, task

from dagrig import DagrigError

SEOUL = pendulum.timezone("Asia/Seoul")


def seoul(*parts):
    return datetime(*parts, tzinfo=SEOUL)


def dates_of(rig, schedule, logical_date=None, **options):
    """The logical date, both ends of the data interval, and the time at which the task ran."""
    with DAG("dates", schedule=schedule, **{"start_date": seoul(2024, 1, 1)} | options) as dag:

        @task
        def read(logical_date=None, data_interval_start=None, data_interval_end=None):
            now = datetime.now(UTC).replace(second=0, microsecond=0)
            return [moment.timestamp() for moment in (logical_date, data_interval_start, data_interval_end, now)]

        read()
    return [datetime.fromtimestamp(moment, SEOUL) for moment in rig.run(dag, logical_date).tasks["read"].xcom]


@pytest.mark.parametrize("asked", ["2025-01-01", date(2025, 1, 1), datetime(2025, 1, 1), "2024-12-31T15:00Z"])
def test_a_date_gets_the_scheduled_interval_in_the_dags_zone(rig, asked):
    first, second = seoul(2025, 1, 1), seoul(2025, 1, 2)

    assert dates_of(rig, CronDataIntervalTimetable("0 0 * * *", SEOUL), asked) == [first, first, second, second]


def test_a_date_between_ticks_runs_at_the_next(rig):
    asked, tick = seoul(2025, 1, 1), seoul(2025, 1, 1, 6, 30)

    assert dates_of(rig, CronDataIntervalTimetable("30 6 * * *", SEOUL), "2025-01-01") == [asked, asked, tick, tick]


@pytest.mark.parametrize("schedule", [None, "@once", CronTriggerTimetable("0 0 * * *", timezone=SEOUL)])
def test_without_intervals_the_run_starts_at_its_date(rig, schedule):
    assert dates_of(rig, schedule, "2025-01-01") == [seoul(2025, 1, 1)] * 4


@pytest.mark.parametrize(
    ("schedule", "options", "logical"),
    [
        (CronDataIntervalTimetable("0 0 * * *", SEOUL), {}, seoul(2025, 6, 9)),
        (CronDataIntervalTimetable("0 0 1 * *", SEOUL), {}, seoul(2025, 5, 1)),
        (CronDataIntervalTimetable("* * * * *", SEOUL), {}, seoul(2025, 6, 10, 12, 33)),
        (CronDataIntervalTimetable("0 0 * * *", SEOUL), {"end_date": seoul(2024, 3, 1, 12)}, seoul(2024, 2, 29)),
        (CronDataIntervalTimetable("0 0 * * *", SEOUL), {"start_date": seoul(2030, 1, 1)}, seoul(2030, 1, 1)),
        (CronTriggerTimetable("0 6 * * *", timezone=SEOUL), {}, seoul(2025, 6, 10, 6)),
        (DeltaDataIntervalTimetable(timedelta(hours=6)), {}, seoul(2025, 6, 10, 6)),
        ("@once", {}, seoul(2024, 1, 1)),
        (None, {}, seoul(2025, 6, 10, 12, 34)),
    ],
)
def test_the_default_is_the_latest_complete_interval(rig, schedule, options, logical):
    with time_machine.travel(seoul(2025, 6, 10, 12, 34).timestamp(), tick=False):
        assert dates_of(rig, schedule, **options)[0] == logical


@pytest.mark.parametrize(
    ("asked", "cause"), [("01/02/2025", "Write it as 2025-01-31"), ("2023-01-01", "its start_date is")]
)
def test_a_date_that_cannot_run_says_why(rig, asked, cause):
    with pytest.raises(DagrigError, match=cause):
        dates_of(rig, "@daily", asked)


@pytest.mark.parametrize(
    ("schedule", "arguments", "run_type"),
    [
        ("@daily", {}, "scheduled"),
        ("@daily", {"logical_date": "2025-01-01"}, "scheduled"),
        ("@once", {}, "scheduled"),
        (timedelta(hours=6), {}, "scheduled"),
        ("@daily", {"logical_date": "2025-01-01T06:30"}, "scheduled"),
        ("@daily", {"conf": {}}, "manual"),
        (None, {}, "manual"),
        ([Asset("x://feed")], {}, "manual"),
    ],
)
def test_a_run_is_scheduled_if_a_scheduler_could_have_started_it(rig, schedule, arguments, run_type):
    with DAG("kind", start_date=seoul(2024, 1, 1), schedule=schedule) as dag:

        @task
        def read(dag_run=None):
            is_manual = dag_run.run_type == "manual"
            assert getattr(dag_run, "external_trigger", is_manual) == is_manual  # Airflow 2's older name for it
            return [is_manual, dag_run.run_id]

        read()

    run = rig.run(dag, **arguments)

    assert run.run_id.startswith(f"{run_type}__")
    assert run.tasks["read"].xcom == [run_type == "manual", run.run_id]
