"""Several DAGs together, over days, as Airflow's own scheduler runs them."""

from datetime import timedelta
from pathlib import Path

import pytest


@pytest.fixture
def tables(rig):
    rig.postgres.execute(Path("fixtures/visits.sql"))
    return rig.postgres


def minutes(span):
    return round(span / timedelta(minutes=1))


def test_a_week_of_a_producer_and_its_consumer(rig, tables):
    runs = rig.simulate("2025-03-03T00:00+09:00", "2025-03-10T00:00+09:00", dags=["visits_load", "visits_total"])

    assert [run.dag_id for run in runs] == ["visits_load", "visits_total"] * 7
    tables.table("totals").assert_matches(
        {"day": f"2025-03-0{day}", "visitors": visitors}
        for day, visitors in zip(range(3, 10), [10, 20, 30, 30, 30, 30, 30], strict=True)
    )


def test_a_purge_by_now_goes_by_the_runs_day(rig, tables):
    tables.execute("INSERT INTO visits VALUES ('2025-02-25 01:00+09', 1), ('2025-03-02 01:00+09', 2)")

    rig.run("visits_total", logical_date="2025-03-03T02:00")

    tables.table("totals").assert_matches([{"day": "2025-03-03", "visitors": 2}])


def test_a_sensor_with_the_wrong_delta_never_finds_its_run(rig):
    dags = ["early_export", "wrong_delta", "right_delta"]

    runs = rig.simulate("2025-03-03T05:00+09:00", "2025-03-04T07:00+09:00", dags=dags, expect="failed")

    ends = [(run.dag_id, run.outcome, minutes(run.elapsed) // 60) for run in runs]
    reports = [("right_delta", "success", 0), ("wrong_delta", "failed", 6)]
    assert sorted(ends) == sorted([("early_export", "success", 0), *reports * 2])


def test_a_shared_pool_holds_one_job_back(rig):
    runs = rig.simulate("2025-03-03", "2025-03-04", dags=["warehouse_vacuum", "warehouse_reindex"])

    waits = {run.dag_id: (minutes(run.waited), minutes(run.elapsed)) for run in runs}
    assert waits == {"warehouse_reindex": (0, 60), "warehouse_vacuum": (60, 120)}


@pytest.mark.parametrize(
    ("dag_id", "start", "end", "times"),
    [
        ("at_half_past_two", "03-08", "03-11", ["03-08 02:30 -05:00", "03-09 03:30 -04:00", "03-10 02:30 -04:00"]),
        ("at_half_past_one", "11-01", "11-04", ["11-01 01:30 -04:00", "11-02 01:30 -05:00", "11-03 01:30 -05:00"]),
    ],
    ids=["spring", "autumn"],
)
def test_a_job_runs_once_on_the_night_of_a_clock_change(rig, dag_id, start, end, times):
    runs = rig.simulate(f"2025-{start}", f"2025-{end}", dags=[dag_id])

    assert [run.tasks["look_at_the_clock"].xcom for run in runs] == times


def test_a_backfills_runs_collide_in_a_shared_file(rig, tables):
    runs = rig.backfill("shared_temp_file", "2025-03-03", "2025-03-05")

    assert [run.logical_date.day for run in runs] == [3, 4, 5]
    tables.table("totals").assert_matches([{"day": "2025-03-05", "visitors": 1}] * 3)
