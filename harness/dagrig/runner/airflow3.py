"""Airflow 3: tasks talk to a supervisor, which calls the Execution API, which uses the metadata database."""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from functools import cache, cached_property
from inspect import signature
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import psutil
import structlog
from airflow.sdk.api.datamodels._generated import TaskInstance
from airflow.sdk.execution_time import supervisor, task_runner
from airflow.sdk.execution_time.comms import GetVariable, SetXCom, TaskRescheduleStartDate
from airflow.sdk.execution_time.xcom import XCom
from airflow.utils.session import create_session
from sqlalchemy.orm import object_session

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
CREATE_RUN = (
    (find("airflow.models.dag:"), "_get_or_create_dagrun")
    if _IS_3_0
    else (find("airflow.models.dagrun:"), "get_or_create_dagrun")
)
TRIGGER_TIMED_OUT = find("airflow.models.trigger:TriggerFailureReason").TRIGGER_TIMEOUT
redact = find(*(f"{module}:redact" for module in _MASKERS))
forget_secrets = find(*(f"{module}:reset_secrets_masker" for module in _MASKERS))

_DagRun = find("airflow.models.dagrun:DagRun")
_RUN_CALLBACKS = "execute_dag_callbacks" if hasattr(_DagRun, "execute_dag_callbacks") else "handle_dag_callback"
_pushed: ContextVar[dict[str, Any]] = ContextVar("pushed")


def install() -> None:
    comms = supervisor.InProcessSupervisorComms
    patch(comms, "send", _send)
    if not hasattr(comms, "asend"):  # async tasks and hooks call it, and only the real supervisor has it
        comms.asend = _Line.asend
    patch(_DagRun, _RUN_CALLBACKS, _run_dag_callbacks)


def timetable_of(dag: Any) -> Any:
    try:
        return find("airflow.serialization.encoders:coerce_to_core_timetable")(dag.timetable)
    except Unsupported:  # before 3.2 a DAG holds the scheduler's own timetable
        return dag.timetable


def register(dag: Any) -> None:
    """Write the DAG to the database, as the DAG processor would."""
    _start_api()
    with create_session() as session:
        session.merge(find("airflow.models.dagbundle:DagBundleModel")(name=BUNDLE))
    bag = DagBag(collect_dags=False)
    bag.dags[dag.dag_id] = dag
    dag.relative_fileloc = dag.relative_fileloc or dag.fileloc
    if _IS_3_0:
        bag.sync_to_db(BUNDLE, None)
    else:
        find(f"{DagBag.__module__}:sync_bag_to_db")(bag, BUNDLE, None)


def call_test(dag: Any, logical_date: datetime, start: datetime, conf: Any) -> None:
    dag.test(logical_date=logical_date, run_after=start, run_conf=conf)


def run_instance(ti: Any, task: Any, xcoms: dict[str, Any], on_error: Callable[[BaseException], None]) -> None:
    """Execute a queued task instance once, as a worker would."""
    names = ("id", "task_id", "dag_id", "run_id", "try_number", "dag_version_id", "region_id", "region_index")
    fields = {name: getattr(ti, name) for name in names if name in TaskInstance.model_fields}
    # Since 3.4 the index also counts the rounds of a loop.
    map_index = ti.map_index if task.get_needs_expansion() else -1
    _pushed.set(xcoms)
    try:
        error = supervisor.run_task_in_process(ti=TaskInstance(**fields, map_index=map_index), task=task).error
    except BaseException as escaped:
        error = escaped
    if error:
        on_error(error)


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


class _Line:
    """A line to the Execution API for code that is no task: DAG files, triggers and DAG callbacks."""

    @cached_property
    def _comms(self) -> Any:
        kind = supervisor.InProcessTestSupervisor
        log = structlog.get_logger(logger_name="task").bind()
        owner = kind(
            id=UUID(int=0), pid=os.getpid(), process=psutil.Process(), process_log=log, client=kind._api_client()
        )
        owner.comms = supervisor.InProcessSupervisorComms(supervisor=owner)
        return owner.comms

    def send(self, msg: Any) -> Any:
        return self._comms.send(msg)

    async def asend(self, msg: Any) -> Any:
        return self.send(msg)


@cache
def _start_api() -> None:
    """The stock API takes seconds over its first call, which must not pass on a run's clock."""
    _Line().send(GetVariable(key="dagrig"))


def talking_to_airflow() -> Any:
    return supervisor.set_supervisor_comms(_Line())


def connection_set_aside() -> Any:
    return supervisor.set_supervisor_comms(None)


def _run_dag_callbacks(run: Callable[..., None], dag_run: Any, *args: Any, **kwargs: Any) -> None:
    if session := object_session(dag_run):
        session.commit()  # SQLite has one writer, and the callback may set a Variable
    with talking_to_airflow():
        run(dag_run, *args, **kwargs)


def _send(send: Callable[..., Any], comms: Any, msg: Any) -> Any:
    response = send(comms, msg)
    if isinstance(msg, SetXCom) and (xcoms := _pushed.get(None)) is not None:
        xcoms[msg.key] = msg.value
        with suppress(Exception):  # a class that Airflow may not deserialize fails the task that pulls it, not this one
            xcoms[msg.key] = XCom.deserialize_value(SimpleNamespace(value=msg.value))
    if isinstance(response, TaskRescheduleStartDate):  # 3.0 leaves it as text, for the real socket's decoder to parse
        return TaskRescheduleStartDate(start_date=response.start_date)
    return response
