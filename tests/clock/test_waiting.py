"""Waits cost no real time, and end as they would in production."""

import asyncio
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.mongo.sensors.mongo import MongoSensor
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time import TimeSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.providers.standard.triggers.file import FileTrigger
from airflow.triggers.base import BaseTrigger, TriggerEvent
from sdk import AIRFLOW_3, DAG, RELEASE, START, BaseOperator, EmptyOperator, task

from dagrig import DagrigError

MODES = pytest.mark.parametrize("mode", [{"mode": "poke"}, {"mode": "reschedule"}, {"deferrable": True}], ids=str)
SYNC_MODES = pytest.mark.parametrize("mode", ["poke", "reschedule"])
FLAG = "/opt/airflow/flag"


def new_dag(**options):
    return DAG("waiting", start_date=START, schedule=None, **options)


def minutes(span):
    return round(span / timedelta(minutes=1))


def fail():
    raise ValueError


def test_retries_wait_for_their_delay(rig):
    with new_dag() as dag:
        task(fail, retries=3, retry_delay=timedelta(minutes=5))()

    run = rig.run(dag, expect="failed")

    assert (run.tasks["fail"].tries, minutes(run.elapsed)) == (4, 15)


def test_retry_backoff_grows_up_to_its_cap(rig):
    started = Mock(side_effect=[ValueError] * 5 + [None])

    def flaky():
        started(datetime.now(UTC))

    delays = {"retry_delay": timedelta(minutes=10), "max_retry_delay": timedelta(minutes=60)}
    with new_dag() as dag:
        task(flaky, retries=5, retry_exponential_backoff=True, **delays)()

    run = rig.run(dag)

    starts = [call.args[0] for call in started.call_args_list]
    assert run.tasks["flaky"].error is None
    assert minutes(starts[1] - starts[0]) <= 20
    assert minutes(starts[5] - starts[4]) == 60


def test_every_clock_in_a_task_agrees_and_the_test_keeps_real_time(rig):
    def nap():
        clocks = (time.time, time.monotonic, time.perf_counter, lambda: datetime.now().timestamp())
        before = [clock() for clock in clocks]
        time.sleep(1800)
        asyncio.run(asyncio.sleep(1800))
        return [(clock() - start) // 60 for clock, start in zip(clocks, before, strict=True)]

    with new_dag() as dag:
        task(nap)()

    before = time.monotonic(), time.time()
    run = rig.run(dag, logical_date="2025-01-01")

    assert run.tasks["nap"].xcom == [60] * 4
    assert run.tasks["nap"].ended.replace(second=0, microsecond=0) == datetime(2025, 1, 1, 1, tzinfo=UTC)
    assert 0 < time.monotonic() - before[0] < 3600
    assert 0 < time.time() - before[1] < 3600


def test_coroutines_sleep_side_by_side_and_their_timeouts_fire(rig):
    async def naps():
        await asyncio.gather(asyncio.sleep(600), asyncio.sleep(300))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.sleep(6000), 60)

    with new_dag() as dag:
        task(lambda: asyncio.run(naps()), task_id="naps")()

    assert minutes(rig.run(dag).elapsed) == 11


def test_parallel_tasks_sleep_at_once_up_to_the_dags_limit(rig):
    with new_dag(max_active_tasks=2) as dag:
        task(lambda seconds: time.sleep(seconds), task_id="nap").expand(seconds=[600] * 6)

    assert minutes(rig.run(dag).elapsed) == 30


def test_polling_a_real_child_does_not_outrun_it(rig):
    def poll():
        child = subprocess.Popen(["sleep", "0.3"])
        while child.poll() is None:
            time.sleep(10)

    with new_dag() as dag:
        task(poll, execution_timeout=timedelta(seconds=30))()

    assert rig.run(dag).elapsed < timedelta(seconds=30)


@MODES
def test_a_sensor_sees_a_change_at_its_first_poke_after_it(rig, mode):
    with new_dag() as dag:
        FileSensor(task_id="wait", filepath=FLAG, poke_interval=600, **mode)

    rig.after(timedelta(minutes=125), lambda: rig.files.put(FLAG, ""))

    assert minutes(rig.run(dag).elapsed) == 130


@MODES
@pytest.mark.parametrize(("soft_fail", "outcome"), [(False, "failed"), (True, "skipped")])
def test_the_default_week_times_out(rig, mode, soft_fail, outcome):
    with new_dag() as dag:
        FileSensor(task_id="wait", filepath=FLAG, soft_fail=soft_fail, **mode)
    ignores_soft_fail = RELEASE == (3, 0) and "deferrable" in mode  # in production too

    run = rig.run(dag, expect="failed" if ignores_soft_fail else outcome)

    assert timedelta(days=7) <= run.elapsed <= timedelta(days=7, minutes=2)
    assert sum(event.kind == "poke" for event in run.events) < 10


@MODES
def test_a_sensor_gives_way_to_a_sibling_branch(rig, mode):
    def write():
        time.sleep(290)
        Path(FLAG).touch()

    with new_dag() as dag:
        FileSensor(task_id="a_wait", filepath=FLAG, timeout=3600, priority_weight=9, **mode)
        EmptyOperator(task_id="first") >> task(write)()

    assert minutes(rig.run(dag).elapsed) == 5


def test_a_poking_sensor_that_holds_the_only_slot_starves_its_sibling(rig):
    with new_dag(max_active_tasks=1) as dag:
        FileSensor(task_id="wait", filepath=FLAG, timeout=3600, priority_weight=9)
        task(lambda: Path(FLAG).touch(), task_id="write")()

    assert rig.run(dag, expect="failed").tasks["write"].state == "success"


@SYNC_MODES
def test_a_sensor_that_runs_the_users_code_gets_every_poke(rig, mode):
    poked = Mock(return_value=False)
    with new_dag() as dag:
        PythonSensor(task_id="wait", python_callable=lambda: poked(), timeout=570, mode=mode)

    run = rig.run(dag, expect="failed")

    assert poked.call_count == 11
    assert (type(run.tasks["wait"].error).__name__, run.tasks["wait"].tries) == ("AirflowSensorTimeout", 1)


def test_sensor_backoff_stops_growing_at_max_wait(rig):
    poked = Mock(side_effect=[False] * 8 + [True])

    def ready():
        return poked(datetime.now(UTC))

    with new_dag() as dag:
        task.sensor(ready, exponential_backoff=True, max_wait=timedelta(minutes=10))()

    rig.run(dag)

    pokes = [call.args[0] for call in poked.call_args_list]
    assert minutes(pokes[1] - pokes[0]) <= 1
    assert minutes(pokes[8] - pokes[7]) == 10


@SYNC_MODES
def test_sql_and_mongo_sensors_see_rows_that_arrive(rig, mode):
    rig.postgres.execute("create table ready (day text)")
    with new_dag() as dag:
        SqlSensor(task_id="sql", conn_id="postgres_default", sql="select count(*) from ready", mode=mode)
        MongoSensor(task_id="mongo", mongo_db="shop", collection="ready", query={"day": "x"}, mode=mode)

    rig.after(timedelta(days=2, seconds=30), lambda: rig.postgres.load("ready", [{"day": "x"}]))
    rig.after(timedelta(days=3, seconds=30), lambda: rig.mongo.load("shop.ready", [{"day": "x"}]))
    tasks = rig.run(dag).tasks

    assert [minutes(tasks[name].elapsed) for name in ("sql", "mongo")] == [2 * 1440 + 1, 3 * 1440 + 1]


def test_sql_with_side_effects_gets_every_poke(rig):
    rig.postgres.execute("create sequence pokes")
    with new_dag() as dag:
        SqlSensor(task_id="sql", conn_id="postgres_default", sql="select nextval('pokes') >= 5")

    assert minutes(rig.run(dag).elapsed) == 4


@MODES
def test_a_time_sensor_waits_for_its_moment(rig, mode):
    with new_dag() as dag:
        TimeDeltaSensor(task_id="wait", delta=timedelta(hours=30), **mode)

    assert minutes(rig.run(dag, logical_date="2025-01-01").elapsed) in (1800, 1801)


def test_execution_timeout_cuts_a_sleep_a_sensor_and_real_work(rig):
    with new_dag() as dag:
        task(lambda: time.sleep(9999), task_id="nap", execution_timeout=timedelta(minutes=10))()
        FileSensor(task_id="wait", filepath=FLAG, execution_timeout=timedelta(minutes=20))
        BashOperator(task_id="work", bash_command="sleep 60", execution_timeout=timedelta(seconds=0.3))

    tasks = rig.run(dag, expect="failed").tasks

    assert {type(one.error).__name__ for one in tasks.values()} == {"AirflowTaskTimeout"}
    assert [minutes(tasks[name].elapsed) for name in ("nap", "wait", "work")] == [10, 20, 0]


@MODES
def test_dagrun_timeout_fails_the_run_and_skips_what_is_left(rig, mode):
    called = Mock()
    with new_dag(dagrun_timeout=timedelta(hours=1), on_failure_callback=lambda c: called(c["reason"])) as dag:
        wait = FileSensor(task_id="wait", filepath=FLAG, on_failure_callback=lambda _: called("task"), **mode)
        EmptyOperator(task_id="first") >> wait >> EmptyOperator(task_id="last")

    run = rig.run(dag, expect="failed")

    assert [one.state for one in run.tasks.values()] == ["success", "skipped", "skipped" if RELEASE >= (3, 2) else None]
    assert (run.state, minutes(run.elapsed)) == ("failed", 60)
    called.assert_called_once_with("timed_out")


def test_tasks_run_in_the_same_order_whatever_their_real_speed(rig):
    ended = Mock()

    def work(name, seconds, busy):
        threading.Event().wait(busy)
        time.sleep(seconds)
        ended(name)

    for busy in (0, 0.3):
        with new_dag() as dag:
            task(work, task_id="a")("a", 10.1, 0)
            task(work, task_id="b")("b", 10, busy)
        rig.run(dag)

    assert [call.args[0] for call in ended.call_args_list] == ["b", "a", "b", "a"]


class Countdown(BaseTrigger):
    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds

    def serialize(self):
        return f"{__name__}.Countdown", {"seconds": self.seconds}

    async def run(self):
        await asyncio.sleep(abs(self.seconds))
        if self.seconds < 0:
            raise OSError("the trigger broke")
        yield TriggerEvent({"waited": self.seconds})


class Deferring(BaseOperator):
    def __init__(self, seconds, **options):
        super().__init__(**options)
        self.seconds = seconds

    def execute(self, context):
        self.defer(trigger=Countdown(self.seconds), method_name="resume", kwargs={"unit": "s"})

    def resume(self, context, event, unit):
        return f"{event['waited']} {unit}"


def test_a_custom_trigger_resumes_its_task_or_fails_it(rig):
    with new_dag() as dag:
        Deferring(seconds=7200, task_id="fine")
        Deferring(seconds=-60, task_id="broken", retries=1)

    run = rig.run(dag, expect="failed")

    assert (run.tasks["fine"].xcom, run.tasks["fine"].tries, minutes(run.elapsed)) == ("7200 s", 1, 120)
    assert run.tasks["broken"].tries == 2
    assert "the trigger broke" in run.tasks["broken"].log


def test_an_error_in_an_action_reaches_the_test(rig):
    with new_dag() as dag:
        FileSensor(task_id="wait", filepath=FLAG, timeout=600)

    rig.after(timedelta(minutes=1), fail)
    with pytest.raises(ValueError):
        rig.run(dag)
    rig.files.put(FLAG, "")
    assert rig.run(dag).elapsed < timedelta(minutes=1)


def test_a_deferral_with_no_timeout_and_nothing_to_wait_for_fails_at_once(rig):
    class Forever(BaseOperator):
        def execute(self, context):
            self.defer(trigger=FileTrigger(filepath=FLAG), method_name="execute")

    with new_dag() as dag:
        Forever(task_id="wait")

    with pytest.raises(AssertionError, match=FLAG):
        rig.run(dag)


def test_a_polling_loop_that_never_ends_fails_with_its_line(rig):
    def poll():
        while not Path(FLAG).exists():
            time.sleep(60)

    with new_dag() as dag:
        task(poll, retries=3)()

    with pytest.raises(
        AssertionError, match=r"'poll' waits for something that can never happen(?s:.*)time.sleep\(60\)"
    ):
        rig.run(dag, expect="failed")


@pytest.mark.parametrize("catchup", [False, True])
def test_a_task_that_depends_on_a_failed_past_fails_with_the_reason(rig, catchup):
    with DAG("past", start_date=START, schedule="@daily", catchup=catchup) as dag:
        task(fail, depends_on_past=True)()

    rig.run(dag, logical_date="2025-01-01", expect="failed")
    with pytest.raises(AssertionError, match=r"can never end(?s:.*)fail: .*depends_on_past"):
        rig.run(dag, logical_date="2025-01-02")


def test_a_task_that_depends_on_a_good_past_runs(rig):
    with DAG("past", start_date=START, schedule="@daily", catchup=True) as dag:
        EmptyOperator(task_id="step", depends_on_past=True)

    assert [rig.run(dag, logical_date=day).state for day in ("2025-01-01", "2025-01-02")] == ["success"] * 2


@MODES
def test_failing_fast_stops_the_tasks_that_wait(rig, mode):
    with new_dag(**{"fail_fast" if AIRFLOW_3 else "fail_stop": True}) as dag:
        FileSensor(task_id="wait", filepath=FLAG, **mode)
        task(lambda: time.sleep(600) or fail(), task_id="fail")()

    wait = rig.run(dag, expect="failed").tasks["wait"]

    assert (minutes(wait.elapsed), wait.error) == (10, None)


def test_a_time_of_day_is_on_the_runs_day(rig):
    with new_dag() as dag:
        TimeSensor(task_id="six", target_time=datetime.min.replace(hour=6).time(), poke_interval=600)

    assert minutes(rig.run(dag, logical_date="2025-01-01").elapsed) == 360


def test_a_heartbeat_thread_does_not_make_a_sleep_real(rig):
    def work():
        done = threading.Event()
        threading.Thread(target=done.wait, daemon=True).start()
        time.sleep(3600)
        done.set()

    with new_dag() as dag:
        task(work)()

    assert minutes(rig.run(dag).elapsed) == 60


def test_an_action_cannot_start_a_run(rig):
    with new_dag() as dag:
        FileSensor(task_id="wait", filepath=FLAG)

    rig.after(timedelta(minutes=1), lambda: rig.run(dag))
    with pytest.raises(DagrigError, match="during a run"):
        rig.run(dag)
