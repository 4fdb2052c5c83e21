"""Airflow 3: tasks talk to a supervisor, which calls the Execution API, which uses the metadata database."""

from collections.abc import Callable
from datetime import datetime
from inspect import signature
from typing import Any

from airflow.sdk.api.datamodels._generated import TaskInstance
from airflow.sdk.execution_time import supervisor, task_runner
from airflow.utils.session import create_session
from sqlalchemy import insert
from sqlalchemy.orm import object_session

from dagrig.runner import worker
from dagrig.runner.home import BUNDLE
from dagrig.runner.internals import RELEASE, Unsupported, find, patch

_IS_3_0 = RELEASE < (3, 1)
_MASKERS = ("airflow.sdk._shared.secrets_masker", "airflow.sdk.execution_time.secrets_masker")

DAG = find("airflow.sdk:DAG")
DagBag = find("airflow.dag_processing.dagbag:DagBag", "airflow.models.dagbag:DagBag")
DagContext = find("airflow.sdk.definitions._internal.contextmanager:DagContext")
BaseSensorOperator = find("airflow.sdk.bases.sensor:BaseSensorOperator")
Timeout = find("airflow.sdk.execution_time.timeout:TimeoutPosix", "airflow.utils.timeout:TimeoutPosix")
RunningInstance = task_runner.RuntimeTaskInstance
CURRENT_CONTEXT = find("airflow.sdk.definitions._internal.contextmanager:_CURRENT_CONTEXT")
TEST_MODULE = find("airflow.sdk.definitions.dag:")
SchedulersDag = (
    find("airflow.models.dag:DAG")
    if _IS_3_0
    else find(
        "airflow.serialization.definitions.dag:SerializedDAG", "airflow.serialization.serialized_objects:SerializedDAG"
    )
)
TRIGGER_TIMED_OUT = find("airflow.models.trigger:TriggerFailureReason").TRIGGER_TIMEOUT
redact = find(*(f"{module}:redact" for module in _MASKERS))
forget_secrets = find(*(f"{module}:reset_secrets_masker" for module in _MASKERS))
talking_to_airflow = worker.talking_to_airflow
connection_set_aside = worker.connection_set_aside

_ADD_BUNDLE = insert(find("airflow.models.dagbundle:DagBundleModel")).values(name=BUNDLE).prefix_with("OR IGNORE")
_DagRun = find("airflow.models.dagrun:DagRun")
_RUN_CALLBACKS = "execute_dag_callbacks" if hasattr(_DagRun, "execute_dag_callbacks") else "handle_dag_callback"


def install() -> None:
    worker.install()
    patch(_DagRun, _RUN_CALLBACKS, _run_dag_callbacks)


def timetable_of(dag: Any) -> Any:
    try:
        return find("airflow.serialization.encoders:coerce_to_core_timetable")(dag.timetable)
    except Unsupported:  # before 3.2 a DAG holds the scheduler's own timetable
        return dag.timetable


def register(dag: Any) -> None:
    """Write the DAG to the database, as the DAG processor would."""
    worker.start_api()
    with create_session() as session:
        session.execute(_ADD_BUNDLE)
    bag = DagBag(collect_dags=False)
    bag.dags[dag.dag_id] = dag
    dag.relative_fileloc = dag.relative_fileloc or dag.fileloc
    if _IS_3_0:
        bag.sync_to_db(BUNDLE, None)
    else:
        find(f"{DagBag.__module__}:sync_bag_to_db")(bag, BUNDLE, None)


def before_a_trigger(prepare: Callable[[str], object]) -> None:
    """Have `prepare` called with the id of a DAG that a task is about to trigger."""

    def trigger(handle: Callable[..., Any], request: Any, *args: Any, **kwargs: Any) -> Any:
        prepare(request.trigger_dag_id)
        return handle(request, *args, **kwargs)

    patch(task_runner, "_handle_trigger_dag_run", trigger)


def call_test(dag: Any, logical_date: datetime, start: datetime, conf: Any) -> None:
    dag.test(logical_date=logical_date, run_after=start, run_conf=conf)


def run_instance(ti: Any, task: Any, xcoms: dict[str, Any], on_error: Callable[[BaseException], None]) -> bool:
    """Execute a queued task instance once, as a worker would. Did it succeed?"""
    names = ("id", "task_id", "dag_id", "run_id", "try_number", "dag_version_id", "region_id", "region_index")
    fields = {name: getattr(ti, name) for name in names if name in TaskInstance.model_fields}
    # Since 3.4 the index also counts the rounds of a loop.
    map_index = ti.map_index if task.get_needs_expansion() else -1
    worker.pushed.set(xcoms)
    try:
        result = supervisor.run_task_in_process(ti=TaskInstance(**fields, map_index=map_index), task=task)
    except BaseException as escaped:
        on_error(escaped)
        return False
    if result.error:
        on_error(result.error)
    return bool(result.state == "success")


def load_trigger(row: Any) -> Any:
    decode = find(
        "airflow.serialization.decoders:smart_decode_trigger_kwargs",
        "airflow.serialization.serialized_objects:smart_decode_trigger_kwargs",
    )
    import_string = find(
        "airflow.sdk._shared.module_loading:import_string", "airflow.utils.module_loading:import_string"
    )
    return import_string(row.classpath)(**{name: decode(value) for name, value in row.kwargs.items()})


def report_timeout(dag_run: Any, session: Any) -> None:
    run_callbacks = getattr(dag_run, _RUN_CALLBACKS)
    extra = {"session": session} if "session" in signature(run_callbacks).parameters else {}
    run_callbacks(dag_run.dag, success=False, reason="timed_out", **extra)


def _run_dag_callbacks(run: Callable[..., None], dag_run: Any, *args: Any, **kwargs: Any) -> None:
    if session := object_session(dag_run):
        session.commit()  # SQLite has one writer, and the callback may set a Variable
    with talking_to_airflow():
        run(dag_run, *args, **kwargs)
