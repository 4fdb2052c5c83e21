"""DAGs that wait, time out and retry end alike under a real scheduler and triggerer, and under dagrig."""

import shutil
from pathlib import Path

import pytest
from sides import plan_of, without

pytestmark = pytest.mark.fidelity
WAITS = ("times_out", "soft_fails", "waits_for_a_sibling", "passes_dagrun_timeout")
DAG_IDS = [
    *(f"{mode}_{wait}" for mode in ("poke", "reschedule", "deferred") for wait in WAITS),
    *("retries_succeed", "retries_run_out", "no_retry_after_giving_up", "execution_timeouts", "backoff_times_out"),
    *("deferred_time_sensor", "clean_up_hides_a_failure", "branch_and_rules", "mapped_naps"),
    *("globals_are_not_shared", "triggers_and_waits", "deferred_execution_timeout"),
]
OPTIONS = {"core.parallelism": "12", "scheduler.trigger_timeout_check_interval": "1"}


@pytest.fixture(scope="module")
def results(both_sides, tmp_path_factory):
    project = tmp_path_factory.mktemp("waits")
    shutil.copytree(Path(__file__).parent / "dags", project / "dags")
    return both_sides(project, plan_of(DAG_IDS, options=OPTIONS))


@pytest.mark.parametrize("dag_id", DAG_IDS)
def test_both_reach_the_same_end(results, dag_id):
    ours, real = (side[dag_id] for side in results)

    assert real
    assert without(ours) == without(real)
