"""One test's Airflow: its DAGs, connections, Variables and earlier runs."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import time_machine

from dagrig.config import Binding
from dagrig.errors import DagrigError, suggest
from dagrig.results import Run
from dagrig.runner import connections, process_state, versions
from dagrig.runner.clients import Clients
from dagrig.runner.dags import Dags, prepare
from dagrig.runner.dates import DateLike, Dates, dates_for, outside_its_dates, runs_on
from dagrig.runner.hints import hints_for
from dagrig.runner.isolation import Process, exits_contained
from dagrig.runner.modules import ProjectModules
from dagrig.runner.runtime import Runtime
from dagrig.runner.simulation import Simulation
from dagrig.runner.stubs import Stubs
from dagrig.runner.subset import subset
from dagrig.runner.variables import Variables
from dagrig.sandbox.clock.clock import Clock
from dagrig.sandbox.clock.watchdog import Watchdog
from dagrig.sandbox.sandbox import Sandbox
from dagrig.services.pool import Pool

_READS_THE_CLOCK = re.compile(rb"(now|today|yesterday|days_ago|\btime|strftime)\(")


class Deployment:
    def __init__(
        self,
        runtime: Runtime,
        clock: Clock,
        pool: Pool,
        sandbox: Sandbox,
        bindings: Mapping[str, Binding],
        on_import_error: Callable[[str, BaseException], object],
    ) -> None:
        self._runtime, self._clock, self._pool, self._sandbox = runtime, clock, pool, sandbox
        self._settings = runtime.home.settings
        self._bindings = bindings
        self._errors: list[Exception] = []
        self._modules = ProjectModules(self._settings)
        self._exit = ExitStack()
        self._exit.enter_context(connections.answered_by(self._connection))
        runtime.database.reset()
        versions.forget_secrets()
        self.dags = Dags(
            self._settings, runtime.sources, self._modules, self._importing, on_import_error, self._hints_for
        )
        self.variables = Variables(self.dags.forget)
        self.variables.update(self._settings.variables)

    def run(
        self,
        dag: Any,
        logical_date: DateLike | None,
        conf: Mapping[str, Any] | None,
        tasks: Iterable[str] | None,
        stubs: Stubs,
    ) -> Run:
        __tracebackhide__ = True
        dag, dates = self._dag_and_dates(dag, logical_date)
        self._check_stubs(dag, stubs)
        caught = self.dags.warnings_of(dag)[:]
        if tasks is not None:
            dag = subset(dag, [tasks] if isinstance(tasks, str) else list(tasks))
        clients = Clients(self._pool, self._sandbox)
        watchdog = Watchdog(self._settings.task_limit, clients)
        try:
            for service in self._sandbox.services.values():
                service.before_run(dates.start)
            with self._dag_code(caught):
                process = Process(self._sandbox, self._runtime.output, self._modules)
                simulation = Simulation(self._clock, process, watchdog, self.dags, stubs, clients)
                run = simulation.run(dag, dates, conf and dict(conf), self._own_work)
        finally:
            self.dags.forget()
            self._pool.check()
            for service in self._sandbox.services.values():
                service.after_run()
        self._raise_hidden_error()
        run.warnings = list(dict.fromkeys(caught))
        run.hints += [hint for task in run.instances if task.error for hint in self._hints_for(task.error)]
        return run

    def checkpoint(self) -> Callable[[], None]:
        restore_database = self._runtime.database.checkpoint()

        def restore() -> None:
            restore_database()
            self._forget_code()

        return restore

    def close(self) -> None:
        self._forget_code()
        with warnings.catch_warnings(action="ignore", category=ResourceWarning):  # for log files that tasks left open
            self._exit.close()

    def _dag_and_dates(self, wanted: Any, logical_date: DateLike | None) -> tuple[Any, Dates]:
        __tracebackhide__ = True
        is_fresh = isinstance(wanted, str) and not self.dags.holds(wanted)
        dag = self.dags[wanted] if isinstance(wanted, str) else self._adopt(wanted)
        dates = dates_for(dag, logical_date, self._settings.now or datetime.now(UTC))
        # A worker imports the file when the task starts, so that is the day that its top-level code must see.
        files = [str(module.__file__) for module in self.dags.code_of(dag)]
        if is_fresh and any(_READS_THE_CLOCK.search(Path(file).read_bytes()) for file in files):
            self._forget_code()
            with time_machine.travel(dates.start.timestamp()):
                later = self.dags[wanted]
            dag = later if runs_on(later, dates.logical) else dag  # its start_date may be "now"
        if not runs_on(dag, dates.logical):
            raise outside_its_dates(dag, dates.logical)
        return dag, dates

    def _hints_for(self, error: BaseException) -> list[str]:
        return hints_for(error, self._bindings, self.variables)

    def _adopt(self, dag: Any) -> Any:
        if not isinstance(dag, versions.DAG):
            call = " Call the function to get its DAG." if callable(dag) else ""
            raise DagrigError(f"rig.run takes a DAG id or a DAG object, not {dag!r}.{call}")
        if self.dags.made_in_test.get(dag.dag_id) is not dag and not self.dags.module_of(dag):
            with self._dag_code([]):
                prepare(dag)
            self.dags.made_in_test[dag.dag_id] = dag
        return dag

    def _check_stubs(self, dag: Any, stubs: Stubs) -> None:
        dags = [dag, *self.dags.made_in_test.values()]
        if stubs.matching_none_of(dags) and self._settings.dags.is_dir():
            dags += self.dags.scan()[0].values()
        for pattern in stubs.matching_none_of(dags):
            known = suggest(pattern, dag.task_ids) or f" Its tasks: {', '.join(dag.task_ids)}"
            raise DagrigError(f"rig.stub({pattern!r}) matches no task of {dag.dag_id!r}.{known}")

    def _connection(self, conn_id: str) -> dict[str, Any] | None:
        if (binding := self._bindings.get(conn_id)) is None:
            return None
        try:
            with self._runtime.output.paused(), self._clock.paused():
                return self._sandbox.connection(binding)
        except Exception as error:  # Airflow would log it, and say that the id is not defined
            self._errors.append(error)
            raise

    def _raise_hidden_error(self) -> None:
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    @contextmanager
    def _importing(self, caught: list[str]) -> Iterator[None]:
        try:
            with self._dag_code(caught), versions.talking_to_airflow():
                yield
        finally:
            if not self._clock.fiber:  # during a run, they are raised at its end
                self._raise_hidden_error()
                self._sandbox.raise_refusals()

    @contextmanager
    def _dag_code(self, caught: list[str]) -> Iterator[None]:
        def note(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if issubclass(category, DeprecationWarning | FutureWarning) or "Deprecat" in category.__name__:
                caught.append(f"{category.__name__}: {message}")

        self._exit.callback(process_state.of_interpreter())
        with (
            self._runtime.output.capturing(),
            self._sandbox.inside(),
            self._modules.noting(),
            exits_contained(),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("always")  # pytest's -W error must not change what a task does
            warnings.showwarning = note
            yield

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        with self._sandbox.outside(), self._runtime.output.paused(), self._clock.paused():
            yield

    def _forget_code(self) -> None:
        """The project's modules may hold what they read or opened in this test, so the next imports them again."""
        self.dags.forget()
        self._modules.keep_only({})
