"""Small Airflow DAGs with waits of a few seconds. Their margins allow for a real scheduler's delays."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow import __version__
from airflow.exceptions import AirflowFailException, AirflowSkipException
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.python import PythonSensor

if __version__.startswith("2."):
    from airflow import DAG
    from airflow.decorators import task
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.date_time import DateTimeSensorAsync
else:
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
    from airflow.sdk import DAG, task

FOLDER = os.environ.get("FIDELITY_FOLDER", "/tmp")
# A busy scheduler fails a sensor that is due again before it has heard how the last poke ended.
MODES = {"poke": {}, "reschedule": {"mode": "reschedule", "poke_interval": 8}, "deferred": {"deferrable": True}}
SOON = timedelta(seconds=2)
SEEN = []


def dag(dag_id, schedule="@once", **options):
    return DAG(dag_id, start_date=datetime(2025, 1, 1, tzinfo=UTC), schedule=schedule, **options)


def wait(name="never", **options):
    return FileSensor(task_id="wait", filepath=f"{FOLDER}/{name}", **{"poke_interval": 2} | options)


@task
def value(result=1):
    return result


@task
def fail():
    raise ValueError("always")


@task
def flaky(ti=None):
    ti.xcom_push(key=f"try_{ti.try_number}", value=True)
    assert ti.try_number == 3
    return ti.try_number


@task
def nap(seconds):
    time.sleep(seconds)
    return seconds


@task
def write(name):
    time.sleep(5)
    Path(FOLDER, name).touch()


@task
def give_up(skip):
    raise AirflowSkipException if skip else AirflowFailException


for mode, options in MODES.items():
    with dag(f"{mode}_times_out"):
        wait(timeout=4, retries=1, retry_delay=SOON, **options) >> value()
    with dag(f"{mode}_soft_fails"):
        wait(timeout=4, soft_fail=True, **options) >> value()
    with dag(f"{mode}_waits_for_a_sibling"):
        wait(mode, timeout=900, **options) >> value()
        value.override(task_id="first")() >> write(mode)
    with dag(f"{mode}_passes_dagrun_timeout", dagrun_timeout=timedelta(seconds=45)):
        wait(timeout=900, **options) >> value()

with dag("retries_succeed"):
    value(flaky.override(retries=2, retry_delay=SOON)())

with dag("retries_run_out"):
    fail.override(retries=2, retry_delay=SOON, retry_exponential_backoff=True)() >> value()

with dag("no_retry_after_giving_up"):
    give_up.override(retries=2, retry_delay=SOON)(skip=False)
    give_up.override(task_id="skip", retries=2)(skip=True) >> value()

with dag("execution_timeouts"):
    limit = {"execution_timeout": timedelta(seconds=3), "retries": 1, "retry_delay": SOON}
    nap.override(**limit)(60)
    BashOperator(task_id="bash", bash_command="sleep 60", **limit)
    wait(timeout=900, **limit)

with dag("deferred_execution_timeout"):
    wait(timeout=40, execution_timeout=timedelta(seconds=10), deferrable=True, retries=1, retry_delay=SOON)

with dag("backoff_times_out"):
    PythonSensor(task_id="wait", python_callable=bool, poke_interval=1, timeout=6, exponential_backoff=True, max_wait=2)

with dag("deferred_time_sensor"):
    target = "{{ macros.datetime.utcnow() + macros.timedelta(seconds=5) }}"
    DateTimeSensorAsync(task_id="wait", target_time=target) >> value()

with dag("clean_up_hides_a_failure"):
    fail() >> value.override(trigger_rule="all_done")()

with dag("branch_and_rules"):
    left, right = value.override(task_id="left")(), value.override(task_id="right")()
    task.branch(lambda: "left", task_id="choose")() >> [left, right]
    [left, right] >> value.override(task_id="join", trigger_rule="none_failed_min_one_success")()
    [left, right] >> value.override(task_id="alarm", trigger_rule="one_failed")()

with dag("mapped_naps"):
    task(lambda naps: sum(naps), task_id="total")(nap.expand(seconds=value([1, 2, 3])))

with dag("globals_are_not_shared"):
    task(lambda: SEEN.append(1), task_id="add")() >> task(lambda: len(SEEN), task_id="count")()

with dag("triggers_and_waits"):
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="triggered", wait_for_completion=True, poke_interval=2)

with dag("triggered", schedule=None):
    nap(3) >> fail()
