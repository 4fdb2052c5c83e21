"""One database, reached by an address written in the DAG and by a connection id."""

from pathlib import Path

import pytest


@pytest.fixture
def run_log(rig):
    database = rig.postgres.database("shop")
    database.execute(Path("fixtures/run_log.sql"))
    return database.table("dag_run")


def test_direct(rig, run_log):
    run = rig.run("run_log_direct")

    run_log.assert_matches(
        [
            {
                "dag_id": "run_log_direct",
                "task_id": "insert",
                "run_id": run.run_id,
                "message": "직접 접속해서 기록했습니다",
            }
        ]
    )


def test_hook(rig, run_log):
    run = rig.run("run_log_hook")

    run_log.assert_matches(
        [{"dag_id": "run_log_hook", "task_id": "insert", "run_id": run.run_id, "message": "훅으로 기록했습니다"}]
    )


def test_both_reach_the_same_table(rig, run_log):
    rig.run("run_log_direct")
    rig.run("run_log_hook")

    assert [row["dag_id"] for row in run_log] == ["run_log_direct", "run_log_hook"]
