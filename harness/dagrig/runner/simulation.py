"""One `rig.run`: the DAG's run, and those that it triggers, on one clock."""

from collections.abc import Callable
from typing import Any

from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from sqlalchemy import select

from dagrig.errors import DagrigError, Hang
from dagrig.results import Run
from dagrig.runner import versions
from dagrig.runner.dags import Dags
from dagrig.runner.dates import Dates
from dagrig.runner.definition import Definition
from dagrig.runner.scheduler import Scheduler
from dagrig.runner.stubs import Stubs
from dagrig.runner.virtualenvs import Virtualenvs
from dagrig.runner.workers.workers import Workers
from dagrig.sandbox.clock.clock import Clock
from dagrig.sandbox.clock.fiber import Fiber
from dagrig.sandbox.clock.watchdog import Watchdog
from dagrig.tracebacks import without_tracebacks

MOST_TRIGGERED_RUNS = 200


class Simulation:
    def __init__(
        self, clock: Clock, workers: Workers, watchdog: Watchdog, dags: Dags, stubs: Stubs, inline: bool
    ) -> None:
        self.clock, self.workers, self.watchdog = clock, workers, watchdog
        self.stubs, self.inline = stubs, inline
        self.virtualenvs = Virtualenvs(workers.sandbox, clock.paused)
        self.hints: list[str] = []
        self._dags = dags
        self._registered: dict[str, Definition] = {}
        self._triggered = 0

    def run(self, definition: Definition, dates: Dates, conf: Any, around_action: Callable[[], Any]) -> Run:
        self._register(definition)
        runs: list[Run] = []
        scheduler = Scheduler(self, definition, dates, conf)
        self.clock.run(dates.start, lambda: scheduler.start(runs.append), self.watchdog, around_action)
        (run,) = runs
        run.events = sorted([*run.events, *self.clock.events], key=lambda event: event.start)
        run.hints = self.hints
        return run

    def expect_trigger(self, dag_id: str, parent: Scheduler) -> None:
        """A task is about to trigger this DAG. When that task next waits or ends, start the runs that it queued."""

        def register() -> None:
            try:
                self._register(self._dags.definition(self._dags.made_in_test.get(dag_id, dag_id), None, self.inline))
            except DagrigError as error:  # the task then fails, as it would in production
                self.hints.append(str(error))
            finally:
                self.clock.wake(asking)

        def start_queued() -> None:
            with create_session() as session:
                for dag_run in session.scalars(select(DagRun).filter_by(dag_id=dag_id, state="queued")).all():
                    self._triggered += 1
                    if self._triggered > MOST_TRIGGERED_RUNS:
                        raise Hang(
                            f"More than {MOST_TRIGGERED_RUNS} runs were triggered, the last of {dag_id!r}. "
                            "If the DAGs trigger each other for ever, replace a triggering task with rig.stub."
                        )
                    dag_run.state = "running"
                    Scheduler(self, self._registered[dag_id], dag_run.id).start(parent.triggered.append)

        assert self.clock.fiber
        asking = self.clock.fiber
        if dag_id not in self._registered:  # in a turn of its own, since it takes a worker
            self.clock.spawn(Fiber(register))
            self.clock.park()
        self.clock.spawn(Fiber(start_queued))

    def hang(self, who: str, error: BaseException, log: str) -> Hang:
        lines = [str(self.workers.as_hang(who, error, self.watchdog.locks))]
        if ending := without_tracebacks(log)[-5:]:
            lines += ["The end of its log:", *(f"  {line}" for line in ending)]
        return Hang("\n".join(lines))

    def _register(self, definition: Definition) -> None:
        self._registered[definition.parsed.dag_id] = definition
        versions.register(definition.dag)
