"""Each try has a process of its own, and finds there what a production worker would."""

import asyncio
import ctypes
import importlib
import inspect
import multiprocessing
import os
import random
import signal
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from unittest.mock import Mock

import joblib
import psutil
import pytest
from airflow.models import DagRun
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.triggers.base import BaseTrigger, TriggerEvent
from sdk import AIRFLOW_3, DAG, RELEASE, START, BaseOperator, task

HEADER = """
from datetime import datetime
from pathlib import Path
try:
    from airflow.sdk import DAG, BaseOperator, Variable, task
except ImportError:
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models import BaseOperator, Variable
"""


def new_dag(**options):
    return DAG("working", start_date=START, schedule=None, **options)


def only_task(rig, function, expect="success", inline=False, **options):
    with new_dag() as dag:
        task(function, task_id="it", **options)()
    return rig.run(dag, expect=expect, inline=inline).tasks["it"]


class Once(BaseTrigger):
    def __init__(self, work):
        super().__init__()
        self.work = work

    def serialize(self):
        return f"{__name__}.Once", {"work": self.work}

    async def run(self):
        yield TriggerEvent(globals()[self.work]())


class Deferring(BaseOperator):
    def __init__(self, work, **options):
        super().__init__(**options)
        self.work = work

    def execute(self, context):
        self.defer(trigger=Once(self.work), method_name="resume", kwargs={"first": os.getpid()})

    def resume(self, context, event, first):
        return {"event": repr(event), "pids": [first, os.getpid()]}


def process_id():
    return os.getpid()


def rich_payload():
    return {"price": Decimal("1.5"), "pair": (1, 2)}


def count_runs():
    return len(DagRun.find(dag_id="none"))


def test_each_try_poke_trigger_and_resumption_has_a_process_of_its_own(rig):
    seen = Mock(side_effect=[False, True, False, True])
    with new_dag() as dag:
        poke = PythonSensor(task_id="poke", python_callable=lambda: seen(os.getpid()), mode="reschedule")
        (
            poke
            >> task(lambda: 1 / seen(os.getpid()), task_id="retry", retries=1)()
            >> Deferring(work="process_id", task_id="defer")
        )

    deferred = rig.run(dag).tasks["defer"].xcom

    pids = [os.getpid(), *(call.args[0] for call in seen.call_args_list), *deferred["pids"], int(deferred["event"])]
    assert len(set(pids)) == len(pids) == 8


def test_the_run_goes_through_dag_test(rig, monkeypatch):
    tested, test = [], DAG.test
    rig.variables.clear()  # dagrig has now made its own first run
    monkeypatch.setattr(DAG, "test", lambda dag, **options: tested.append(dag.dag_id) or test(dag, **options))

    only_task(rig, process_id)

    assert tested == ["working"]


def test_top_level_code_runs_again_for_each_try(project):
    project.write(
        {
            "dags/names.py": "import uuid\nOUT = f'/tmp/{uuid.uuid4()}.csv'",
            "dags/random_name.py": f"""{HEADER}
from names import OUT
with DAG("random_name", schedule=None):
    task(lambda: Path(OUT).write_text("x"), task_id="write")() >> task(lambda: Path(OUT).read_text(), task_id="read")()
""",
            "dags/moving.py": f"""{HEADER}
query = Path("/tmp/query.sql")
SEEN = [Variable.get("mark"), query.read_text(), datetime.now().day]
with DAG("moving", schedule=None):
    @task
    def advance():
        import time
        Variable.set("mark", "new")
        query.write_text("new")
        time.sleep(86400)
    advance() >> task(lambda: SEEN, task_id="use")()
""",
            "dags/vanishing.py": f"""{HEADER}
Path("/tmp/needed").read_text()
with DAG("vanishing", schedule=None):
    task(lambda: Path("/tmp/needed").unlink(), task_id="remove")() >> task(lambda: 1, task_id="later")()
""",
            "dags/crashing.py": f"{HEADER}\nimport ctypes\nctypes.string_at(0)\nDAG('crashing')",
            "test_dags.py": """
                import sys
                import pytest

                def test_a_random_name(rig):
                    assert isinstance(rig.run("random_name", expect="failed").tasks["read"].error, FileNotFoundError)
                    assert "names" not in sys.modules

                def test_an_unchanged_object_is_imported_again_too(rig):
                    rig.run(rig.dags["random_name"], expect="failed")

                def test_what_an_earlier_task_changed(rig):
                    rig.variables["mark"] = "old"
                    rig.files.put("/tmp/query.sql", "old")
                    assert rig.run("moving", logical_date="2025-01-01").tasks["use"].xcom == ["new", "new", 2]

                def test_a_file_that_no_longer_imports(rig):
                    rig.files.put("/tmp/needed", "")
                    assert "/tmp/needed" in str(rig.run("vanishing", expect="failed").tasks["later"].error)

                def test_a_crash_at_import(rig):
                    with pytest.raises(AssertionError, match="(?s)crashing.py fails to import.*SIGSEGV.*string_at"):
                        rig.run("crashing")
                    assert "random_name" in rig.dags.scan()[0]
            """,
        }
    )

    project.pytest().assert_outcomes(passed=5)


def test_only_airflow_2_lets_macros_threads_callbacks_and_triggers_use_the_metadata_database(rig):
    counted = Mock()
    callbacks = {"on_success_callback": lambda _: counted(count_runs())}
    with new_dag(user_defined_macros={"count_runs": count_runs}) as dag:
        task(lambda count: count, task_id="macro")("{{ count_runs() }}")
        task(lambda: ThreadPoolExecutor().submit(count_runs).result(), task_id="thread")()
        Deferring(work="count_runs", task_id="trigger")

    states = {task.state for task in rig.run(dag, expect=None).instances}
    with new_dag(**callbacks) as dag:
        task(process_id, **callbacks)()
    rig.run(dag)

    assert (states, counted.call_count) == (({"failed"}, 0) if AIRFLOW_3 else ({"success"}, 2))


def test_a_triggers_event_is_serialized(rig):
    with new_dag() as dag:
        Deferring(work="rich_payload", task_id="defer")

    event = rig.run(dag, expect=None).tasks["defer"].xcom["event"]

    assert "Decimal" not in event
    assert "1.5" in event


def test_where_triggers_and_top_level_code_may_reach(project):
    trigger = """
from airflow.triggers.base import BaseTrigger, TriggerEvent
class Ready(BaseTrigger):
    def serialize(self):
        return f"{type(self).__module__}.Ready", {}
    async def run(self):
        yield TriggerEvent(1)
"""
    waiting = """
class Wait(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Ready(), method_name="done")
    def done(self, context, event):
        return event
with DAG(Path(__file__).stem, schedule=None):
    Wait(task_id="wait")
"""
    project.write(
        {
            "plugins/plugin_trigger.py": trigger,
            "dags/folder_trigger.py": trigger,
            "dags/from_plugins.py": f"{HEADER}from plugin_trigger import Ready{waiting}",
            "dags/from_folder.py": f"{HEADER}from folder_trigger import Ready{waiting}",
            "dags/from_file.py": HEADER + trigger + waiting,
            "dags/orm.py": f"{HEADER}from airflow.models import DagRun\nDagRun.find(dag_id='a')\ndag = DAG('orm')",
            "test_dags.py": f"""
                import contextlib, pytest

                def test_triggers(rig):
                    rig.run("from_plugins")
                    rig.run("from_folder", expect={"failed" if AIRFLOW_3 else "success"!r})
                    assert "unusual_prefix" in rig.run("from_file", expect="failed").tasks["wait"].log

                def test_top_level(rig):
                    refused = pytest.raises(AssertionError, match="database access")
                    with refused if {AIRFLOW_3} else contextlib.nullcontext():
                        rig.dags["orm"]
            """,
        }
    )

    project.pytest().assert_outcomes(passed=2)


class Picky(ValueError):
    def __init__(self, table, *, rows):
        super().__init__(f"{table} has {rows} rows")
        self.rows, self.lock = rows, threading.Lock()


def test_an_error_keeps_its_type_fields_cause_and_lines(rig):
    class Local(KeyError):
        pass

    def fail():
        try:
            raise Local("brand")
        except KeyError as cause:
            raise Picky("orders", rows=3) from cause

    error = only_task(rig, fail, expect="failed").error

    assert (type(error), str(error), error.rows, type(error.__cause__)) == (Picky, "orders has 3 rows", 3, Local)
    assert error.__cause__.__traceback__.tb_frame.f_code.co_name == "fail"


def test_an_error_of_a_class_that_only_the_worker_has(rig):
    def fail():
        class Rejected(LookupError):
            def __str__(self):
                return f"{len(self.args)} rows were rejected"

        raise Rejected(1, 2)

    error = only_task(rig, fail, expect="failed").error

    assert (type(error).__name__, str(error), error.args) == ("Rejected", "2 rows were rejected", (1, 2))
    assert isinstance(error, LookupError)


def test_a_drivers_error_keeps_its_own_fields(rig):
    error = only_task(rig, lambda: PostgresHook().run("TABLE none"), expect="failed").error

    assert (type(error).__name__, getattr(error, "pgcode", None) or error.sqlstate) == ("UndefinedTable", "42P01")


@dataclass
class Point:
    x: int


def test_rendered_fields_of_any_kind_come_back(rig):
    with new_dag() as dag:
        task(lambda *_: None, task_id="it")(Point(1), {"day": "{{ ds }}"}, threading.Lock)

    point, day, _ = rig.run(dag, logical_date="2025-01-01").tasks["it"].rendered["op_args"]

    assert (point, day) == (Point(1), {"day": "2025-01-01"})


@pytest.mark.parametrize(
    ("end", "message"),
    [
        (lambda: ctypes.string_at(0), r"(?s)ended by SIGSEGV.*test_workers\.py.*string_at\(0\)"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "ended by SIGKILL"),
        (lambda: os._exit(3), "exited with code 3"),
    ],
)
def test_a_worker_that_dies_fails_its_try_alone(rig, end, message):
    called = Mock()
    callbacks = {f"on_{name}_callback": lambda _, name=name: called(name) for name in ("retry", "failure")}
    with new_dag() as dag:
        task(end, task_id="it", retries=1, **callbacks)()
        task(process_id)()

    tasks = rig.run(dag, expect="failed").tasks

    assert tasks["process_id"].state == "success"
    with pytest.raises(ChildProcessError, match=message):
        raise tasks["it"].error
    # Airflow 3's supervisor itself fails a last try, with no callback. In 3.0 it takes every try for the last.
    expected = (1, []) if RELEASE == (3, 0) else (2, ["retry"] if AIRFLOW_3 else ["retry", "failure"])
    assert (tasks["it"].tries, [call.args[0] for call in called.call_args_list]) == expected


def test_a_thread_that_never_ends_goes_with_its_try(rig):
    def leave_a_thread():
        threading.Thread(target=threading.Event().wait).start()
        return os.getpid()

    with suppress(psutil.NoSuchProcess):
        assert psutil.Process(only_task(rig, leave_a_thread).xcom).status() == psutil.STATUS_ZOMBIE


def spin_in_c():
    endless = "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT count(*) FROM c"
    sqlite3.connect(":memory:").execute(endless).fetchall()


def test_c_code_that_never_returns_is_stopped_with_its_stack(project):
    project.write(
        {
            "pyproject.toml": "[tool.dagrig]\ntask_limit = 2\n",
            "dags/spinning.py": f"{HEADER}import sqlite3\n{inspect.getsource(spin_in_c)}"
            "with DAG('spinning', schedule=None): task(spin_in_c)()",
            "dags/at_import.py": f"{HEADER}from spinning import spin_in_c\nspin_in_c()\nDAG('at_import')",
            "test_dags.py": """
                import pytest

                @pytest.mark.parametrize("dag", ["spinning", "at_import"])
                def test_it(rig, dag):
                    with pytest.raises(AssertionError, match="(?s)stopped after 2 s.*in spin_in_c.*endless"):
                        rig.run(dag, expect="failed")
            """,
        }
    )

    project.pytest().assert_outcomes(passed=2)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nothing_is_left_when_pytest_is_killed(project, how):
    project.write(
        {
            "dags/busy.py": f"""{HEADER}
import subprocess, threading
with DAG("busy", schedule=None):
    @task
    def work(ready):
        subprocess.Popen(["tail", "-f", "/dev/null"], start_new_session=True)
        Path(ready).touch()
        threading.Event().wait()
    work("{{{{ dag_run.conf.ready }}}}")
""",
            "test_busy.py": """
                def test_busy(rig, tmp_path):
                    rig.postgres.execute("SELECT 1")
                    rig.run("busy", conf={"ready": str(tmp_path.parent / "ready")})
            """,
        }
    )
    with project.pytester.popen(["pytest", "--basetemp=base"], stdin=subprocess.DEVNULL) as pytest_:
        while not (project.path / "base/ready").exists():
            assert pytest_.poll() is None
            time.sleep(0.05)
        started = psutil.Process(pytest_.pid).children(recursive=True)
        assert {"postgres", "tail"} <= {each.name() for each in started}
        pytest_.send_signal(how)

    _, alive = psutil.wait_procs(started, timeout=20)

    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def first_row(_):
    return PostgresHook().get_first("SELECT 1")[0]


def with_an_executor():
    with ProcessPoolExecutor(2) as pool:
        return list(pool.map(first_row, [1, 2]))


def with_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.map(time.sleep, [0])
        return pool.map(first_row, [1, 2])


def with_joblib():
    def in_a_new_interpreter():
        if RELEASE == (3, 1):  # or it cannot build a Connection there, in production too
            importlib.import_module("airflow.models").import_all_models()
        return PostgresHook().get_first("SELECT 1")[0]

    return joblib.Parallel(2)(joblib.delayed(in_a_new_interpreter)() for _ in range(2))


@pytest.mark.parametrize("work", [with_an_executor, with_a_pool, with_joblib])
def test_hooks_work_in_a_tasks_own_processes(rig, work):
    assert only_task(rig, work).xcom == [1, 1]


def test_each_worker_has_its_own_random_numbers_which_the_test_can_seed(rig):
    import numpy.random

    def draw(seed):
        random.seed(seed)
        with new_dag() as dag:
            task(lambda _: [random.random(), numpy.random.random()], task_id="draw").expand(_=[1, 2])
        return [number for numbers in rig.run(dag).tasks["draw"].xcom for number in numbers]

    assert draw(1) == draw(1)
    assert len({*draw(1), *draw(None)}) == 8


def test_a_worker_does_not_share_the_tests_event_loop(rig):
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    try:
        assert only_task(rig, lambda: asyncio.get_event_loop_policy().get_event_loop() is not loop).xcom
    finally:
        asyncio.set_event_loop(None)
        loop.close()


def test_a_task_that_is_killed_runs_on_kill(rig):
    killed = Mock()

    class Slow(BaseOperator):
        def execute(self, context):
            time.sleep(9999)

        def on_kill(self):
            killed()

    with new_dag(dagrun_timeout=timedelta(hours=1)) as dag:
        Slow(task_id="slow", run_as_user="nobody")

    for inline in False, True:
        rig.run(dag, expect="failed", inline=inline)
    assert killed.call_count == 2


def test_inline_tasks_share_the_tests_objects_and_still_take_turns(rig):
    order = []

    def work(name, seconds):
        time.sleep(seconds)
        order.append((name, os.getpid()))
        return name

    with new_dag(on_success_callback=lambda _: order.append("done")) as dag:
        task(work, task_id="slow")("slow", 600)
        task(work, task_id="quick")("quick", 60) >> Deferring(work="process_id", task_id="defer")

    run = rig.run(dag, inline=True)

    assert order == [("quick", os.getpid()), ("slow", os.getpid()), "done"]
    assert (run.tasks["slow"].xcom, run.tasks["defer"].xcom["event"]) == ("slow", str(os.getpid()))
    assert round(run.elapsed.total_seconds() / 60) == 10
    assert "3" in str(only_task(rig, lambda: os._exit(3), "failed", inline=True).error)
    late = only_task(rig, lambda: time.sleep(600), "failed", inline=True, execution_timeout=timedelta(minutes=1))
    assert type(late.error).__name__ == "AirflowTaskTimeout"
