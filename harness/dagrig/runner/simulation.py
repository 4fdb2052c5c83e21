"""One `rig.run`: the DAG's run, and those that it triggers, on one clock."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import select

from dagrig.errors import DagrigError, Hang
from dagrig.results import Run
from dagrig.runner import process_state, versions
from dagrig.runner.clients import Clients
from dagrig.runner.dags import Dags
from dagrig.runner.dates import Dates
from dagrig.runner.isolation import Process
from dagrig.runner.modules import connections_in
from dagrig.runner.scheduler import Scheduler
from dagrig.runner.stubs import Stubs
from dagrig.sandbox.clock.clock import Clock, EndlessWait
from dagrig.sandbox.clock.fiber import Fiber
from dagrig.sandbox.clock.watchdog import Watchdog
from dagrig.tracebacks import users_frames, without_tracebacks

MOST_TRIGGERED_RUNS = 200


class Simulation:
    def __init__(
        self,
        clock: Clock,
        process: Process,
        watchdog: Watchdog,
        dags: Dags,
        stubs: Stubs,
        clients: Clients,
    ) -> None:
        self.clock = clock
        self.process = process
        self.watchdog = watchdog
        self.clients = clients
        self.hints: list[str] = []
        self._dags = dags
        self.stubs = stubs
        self._registered: dict[str, Any] = {}
        self._connect_at_import: set[str] = set()
        self._triggered = 0

    def run(self, dag: Any, dates: Dates, conf: Any, around_action: Callable[[], Any]) -> Run:
        self._register(dag)
        runs: list[Run] = []
        self.clock.run(
            dates.start, lambda: Scheduler(self, dag, dates, conf).start(runs.append), self.watchdog, around_action
        )
        (run,) = runs
        run.events = sorted([*run.events, *self.clock.events], key=lambda event: event.start)
        run.hints = self.hints
        return run

    @contextmanager
    def as_imported(self, task: Any) -> Iterator[Any]:
        """The operator as a worker would find it: with no connection of another task's, and nothing of its last try."""
        if task.dag_id in self._connect_at_import:
            with versions.talking_to_airflow():
                task = self._dags.imported_again(task.dag).task_dict[task.task_id]
        with ExitStack() as stack:
            if self._dags.module_of(task.dag):  # a test may have given its own operator a list to fill
                stack.callback(process_state.of_attributes(task))
            yield task

    def expect_trigger(self, dag_id: str, parent: Scheduler) -> None:
        """A task is about to trigger this DAG. When that task next waits or ends, start the runs that it queued."""

        def register() -> None:
            try:
                with self.process.owned(None, len):
                    self._register(self._dags.find(dag_id))
            except DagrigError as error:  # the task then fails, as it would in production
                self.hints.append(str(error))

        def start_queued() -> None:
            with self.process.owned(None, len), create_session() as session:
                for dag_run in session.scalars(select(DagRun).filter_by(dag_id=dag_id, state="queued")).all():
                    self._triggered += 1
                    if self._triggered > MOST_TRIGGERED_RUNS:
                        raise Hang(
                            f"More than {MOST_TRIGGERED_RUNS} runs were triggered, the last of {dag_id!r}. "
                            "If the DAGs trigger each other for ever, replace a triggering task with rig.stub."
                        )
                    dag_run.state = "running"
                    Scheduler(self, self._registered[dag_id], dag_run.id).start(parent.triggered.append)

        if dag_id not in self._registered:  # in a turn of its own, since the task may have changed the process
            self.clock.spawn(Fiber(register, nullcontext))
            self.clock.give_way()
        self.clock.spawn(Fiber(start_queued, nullcontext))

    def hang(self, who: str, error: BaseException, log: str) -> Hang:
        if isinstance(error, EndlessWait):
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f"{who} waits for something that can never happen, and has no timeout."]
        else:
            frames = self.watchdog.stack
            lines = [
                f"{who} was stopped after {self.watchdog.limit:g} s of real time. "
                "If it needs longer, raise task_limit in [tool.dagrig].",
                self.watchdog.locks,
            ]
        if stack := "".join(traceback.format_list(users_frames(frames))):
            lines += ["It was at:", stack.rstrip()]
        if ending := without_tracebacks(log)[-5:]:
            lines += ["The end of its log:", *(f"  {line}" for line in ending)]
        return Hang("\n".join(filter(None, lines)))

    def _register(self, dag: Any) -> None:
        self._registered[dag.dag_id] = dag
        versions.register(dag)
        code = self._dags.code_of(dag)
        self.process.start_from(code)
        for connection in connections_in(code) if self._dags.module_of(dag) else ():
            self._connect_at_import.add(dag.dag_id)
            with suppress(Exception):  # in production this import's process has ended, and its locks with it
                connection.rollback()
