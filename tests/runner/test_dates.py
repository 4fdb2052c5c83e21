from datetime import UTC, date, datetime, timedelta

import pendulum
import pytest
import time_machine
from sdk import (
    AIRFLOW_3,
    DAG,
    Asset,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    EmptyOperator,
    task,
)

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


def test_a_bare_date_is_that_days_first_tick(rig):
    first, second = seoul(2025, 1, 1, 6, 30), seoul(2025, 1, 1, 18, 30)

    assert dates_of(rig, CronDataIntervalTimetable("30 6,18 * * *", SEOUL), "2025-01-01") == [
        first,
        first,
        second,
        second,
    ]


def test_a_bare_date_of_a_timedelta_counts_from_the_start_date(rig):
    schedule = DeltaDataIntervalTimetable(timedelta(hours=12))

    assert dates_of(rig, schedule, "2025-01-01", start_date=seoul(2024, 1, 1, 15))[0] == seoul(2025, 1, 1, 3)


@pytest.mark.parametrize(("asked", "moment"), [("2025-01-08T09:30", (8, 9, 30)), ("2025-01-08", (8,))])
def test_where_there_is_no_tick_the_run_is_manual_and_gets_the_last_whole_interval(rig, asked, moment):
    mondays, moment = CronDataIntervalTimetable("0 0 * * 1", SEOUL), seoul(2025, 1, *moment)

    assert dates_of(rig, mondays, asked) == [moment, seoul(2024, 12, 30), seoul(2025, 1, 6), moment]


@pytest.mark.parametrize("timetable", [CronTriggerTimetable, CronDataIntervalTimetable])
@pytest.mark.parametrize(
    ("cron", "day", "time"), [("30 2 * * *", "2025-03-09", "02:30"), ("30 1 * * *", "2025-11-02", "01:30")]
)
def test_a_local_time_at_a_clock_change_is_the_timetables_own(rig, timetable, cron, day, time):
    new_york = pendulum.timezone("America/New_York")
    with DAG("changing", start_date=seoul(2024, 1, 1), schedule=timetable(cron, timezone=new_york)) as dag:
        EmptyOperator(task_id="nothing")
    eve = (date.fromisoformat(day) - timedelta(1)).isoformat()

    walked = rig.backfill(dag, eve, day)[1]

    for run in rig.run(dag, f"{day}T{time}"), rig.run(dag, day):
        assert (run.run_type, run.logical_date, run.data_interval) == (
            "scheduled",
            walked.logical_date,
            walked.data_interval,
        )


def test_manual_runs_of_one_day_have_their_own_ids(rig):
    with DAG("manual", start_date=seoul(2024, 1, 1), schedule=CronDataIntervalTimetable("0 0 * * *", SEOUL)) as dag:
        EmptyOperator(task_id="nothing")

    ids = [rig.run(dag, f"2025-06-10T{time}Z", conf={}).run_id for time in ("09:30", "15:00")]

    assert ids == ["manual__2025-06-10T09:30:00+00:00", "manual__2025-06-10T15:00:00+00:00"]


def test_only_airflow_3_has_runs_with_no_date(rig):
    with DAG("dateless", start_date=seoul(2024, 1, 1), schedule="@daily") as dag:
        task(lambda day: day, task_id="read")("{{ ds }}")

    if AIRFLOW_3:
        run = rig.run(dag, logical_date="none", expect="failed")
        assert (run.run_type, run.logical_date, run.data_interval) == ("manual", None, None)
        assert "'ds' is undefined" in str(run.tasks["read"].error)
    else:
        with pytest.raises(DagrigError, match="Airflow 2 gives every run a logical date"):
            rig.run(dag, logical_date="none")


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
        ("@daily", {"logical_date": "2025-01-01T06:30"}, "manual"),
        ("@daily", {"conf": {}}, "manual"),
        (None, {}, "manual"),
        ([Asset("x://feed")], {"conf": {}}, "manual"),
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
