"""Airflow 2: tasks use the metadata database directly."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Any

from airflow.models.xcom import XCom
from airflow.serialization.serialized_objects import SerializedDAG
from airflow.utils import task_instance_session, timezone
from airflow.utils.module_loading import import_string
from airflow.utils.session import create_session

from dagrig.runner.internals import find, patch

DAG = find("airflow.models.dag:DAG")
DagBag = find("airflow.models.dagbag:DagBag")
DagContext = find("airflow.models.dag:DagContext")
BaseSensorOperator = find("airflow.sensors.base:BaseSensorOperator")
Timeout = find("airflow.utils.timeout:TimeoutPosix")
RunningInstance = find("airflow.models.taskinstance:TaskInstance")
CURRENT_CONTEXT = find("airflow.models.taskinstance:_CURRENT_CONTEXT")
TEST_MODULE = find("airflow.models.dag:")
SchedulersDag = DAG
TRIGGER_TIMED_OUT = "Trigger/execution timeout"
redact = find("airflow.utils.log.secrets_masker:redact")
talking_to_airflow = nullcontext


def install() -> None:
    find("airflow.providers.fab.auth_manager.models:")  # task notes have a foreign key to its table of users
    # dag.test() asks the database on every round whether a triggerer runs. Here dagrig is the triggerer.
    patch(TEST_MODULE, "_triggerer_is_healthy", lambda original: True)


def forget_secrets() -> None:
    masker = find("airflow.utils.log.secrets_masker:_secrets_masker")()
    masker.patterns, masker.replacer = set(), None


def timetable_of(dag: Any) -> Any:
    return dag.timetable


def register(dag: Any) -> None:
    """Write the DAG to the database, as the DAG processor would."""
    with create_session() as session:
        SerializedDAG.to_dict(dag)  # what cannot be serialized never reaches a scheduler
        DAG.bulk_write_to_db([dag], session=session)
        find("airflow.models.serialized_dag:SerializedDagModel").write_dag(dag, session=session)


def before_a_trigger(prepare: Callable[[str], object]) -> None:
    """Have `prepare` called with the id of a DAG that a task is about to trigger."""

    def look_up(get: Callable[..., Any], dag_id: str, *args: Any, **kwargs: Any) -> Any:
        prepare(dag_id)
        return get(dag_id, *args, **kwargs)

    patch(find("airflow.models.dag:DagModel"), "get_current", look_up)


def call_test(dag: Any, logical_date: datetime, start: datetime, conf: Any) -> None:
    dag.test(execution_date=logical_date, run_conf=conf)


def run_instance(ti: Any, task: Any, xcoms: dict[str, Any], on_error: Callable[[BaseException], None]) -> bool:
    """Execute a queued task instance once, as a worker would. Did it succeed?"""
    with create_session() as session:
        ti = session.merge(ti)
        ti.task = task
        ti.state, ti.end_date = "running", None
        if not ti.next_method:
            ti.start_date = timezone.utcnow()
        session.commit()
        try:
            ti._run_raw_task(session=session)
        except BaseException as error:
            on_error(error)
        where = {"dag_id": ti.dag_id, "run_id": ti.run_id, "task_id": ti.task_id, "map_index": ti.map_index}
        for row in session.query(XCom.key, XCom.value).filter_by(**where):
            xcoms[row.key] = XCom.deserialize_value(row)
        return bool(ti.state == "success")


def load_trigger(row: Any) -> Any:
    return import_string(row.classpath)(**row.kwargs)


def report_timeout(dag_run: Any, session: Any) -> None:
    dag_run.dag.handle_callback(dag_run, success=False, reason="timed_out", session=session)


@contextmanager
def connection_set_aside() -> Iterator[None]:
    """Airflow keeps the running task's database session in a global, and refuses a second."""
    state, name = vars(task_instance_session), "__current_task_instance_session"
    session, state[name] = state[name], None
    try:
        yield
    finally:
        state[name] = session
