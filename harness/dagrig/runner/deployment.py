"""One test's Airflow: its DAGs, connections, Variables and earlier runs."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from dagrig.config import Binding
from dagrig.errors import DagrigError, suggest
from dagrig.results import Run
from dagrig.runner import connections, versions
from dagrig.runner.dags import Dags, prepare
from dagrig.runner.dates import DateLike, dates_for
from dagrig.runner.hints import hints_for
from dagrig.runner.isolation import Process
from dagrig.runner.runtime import Runtime
from dagrig.runner.simulation import Simulation
from dagrig.runner.subset import subset
from dagrig.runner.variables import Variables
from dagrig.sandbox.clock import Clock
from dagrig.sandbox.clock_watchdog import Watchdog
from dagrig.sandbox.sandbox import Sandbox
from dagrig.services.pool import Pool


class Deployment:
    def __init__(
        self,
        runtime: Runtime,
        clock: Clock,
        pool: Pool,
        sandbox: Sandbox,
        bindings: Mapping[str, Binding],
        on_import_error: Callable[[str, BaseException], object],
        on_missing: Callable[[str, str], object],
    ) -> None:
        self._on_missing = on_missing
        self._runtime, self._clock, self._pool, self._sandbox = runtime, clock, pool, sandbox
        self._settings = runtime.home.settings
        self._bindings = bindings
        self._objects: dict[str, Any] = {}  # DAGs made in the test, which another may trigger
        self._errors: list[Exception] = []
        self._modules: set[str] = set()
        self._exit = ExitStack()
        self._exit.enter_context(connections.answered_by(self._connection, self._note_variable))
        runtime.database.reset()
        versions.forget_secrets()
        self.dags = Dags(self._settings, runtime.sources, self._importing, on_import_error, self._hints_for)
        self.variables = Variables(self.dags.forget)
        self.variables.update(self._settings.variables)

    def run(
        self,
        dag: Any,
        logical_date: DateLike | None,
        conf: Mapping[str, Any] | None,
        tasks: Iterable[str] | None,
        stubs: Mapping[str, Any],
    ) -> Run:
        __tracebackhide__ = True
        dag = self.dags[dag] if isinstance(dag, str) else self._adopt(dag)
        self._check_stubs(dag, stubs)
        caught = self.dags.warnings_of(dag)[:]
        if tasks is not None:
            dag = subset(dag, [tasks] if isinstance(tasks, str) else list(tasks))
        watchdog = Watchdog(self._settings.task_limit, self._end_lock_waits, self._drop_clients)
        try:
            dates = dates_for(dag, logical_date, self._settings.now or datetime.now(UTC))
            for service in self._sandbox.services.values():
                service.before_run(dates.start)
            with self._dag_code(caught):
                process = Process(self._sandbox, self._runtime.output)
                simulation = Simulation(self._clock, process, watchdog, stubs, self._find)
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
        self._exit.close()

    def _hints_for(self, error: BaseException) -> list[str]:
        return hints_for(error, self._bindings, self.variables)

    def _find(self, dag_id: str) -> Any:
        return self._objects.get(dag_id) or self.dags[dag_id]

    def _adopt(self, dag: Any) -> Any:
        if not isinstance(dag, versions.DAG):
            call = " Call the function to get its DAG." if callable(dag) else ""
            raise DagrigError(f"rig.run takes a DAG id or a DAG object, not {dag!r}.{call}")
        if dag.last_loaded is None or self._objects.get(dag.dag_id) is not dag:
            with self._dag_code([]):
                prepare(dag)
        self._objects[dag.dag_id] = dag
        return dag

    def _check_stubs(self, dag: Any, stubs: Iterable[str]) -> None:
        def matches(pattern: str, dags: Iterable[Any]) -> bool:
            return any(fnmatchcase(task_id, pattern) for dag in dags for task_id in dag.task_ids)

        for pattern in stubs:
            if not matches(pattern, [dag, *self._objects.values()]):
                others = self.dags.scan()[0].values() if self._settings.dags.is_dir() else ()
                if not matches(pattern, others):
                    known = suggest(pattern, dag.task_ids) or f" Its tasks: {', '.join(dag.task_ids)}"
                    raise DagrigError(f"rig.stub({pattern!r}) matches no task of {dag.dag_id!r}.{known}")

    def _connection(self, conn_id: str) -> dict[str, Any] | None:
        if (binding := self._bindings.get(conn_id)) is None:
            self._on_missing("connection", conn_id)
            return None
        try:
            with self._runtime.output.paused(), self._clock.paused():
                return self._sandbox.connection(binding)
        except Exception as error:  # Airflow would log it, and say that the id is not defined
            self._errors.append(error)
            raise

    def _note_variable(self, key: str) -> None:
        if key not in self._settings.variables:
            self._on_missing("variable", key)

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

        before = set(sys.modules)
        with self._runtime.output.capturing(), self._sandbox.inside(), warnings.catch_warnings():
            warnings.simplefilter("always")  # pytest's -W error must not change what a task does
            warnings.showwarning = note
            try:
                yield
            finally:
                self._modules |= sys.modules.keys() - before

    @contextmanager
    def _own_work(self) -> Iterator[None]:
        with self._sandbox.outside(), self._runtime.output.paused(), self._clock.paused():
            yield

    def _forget_code(self) -> None:
        """The project's modules may hold what they read or opened in this test, so the next imports them again."""
        self.dags.forget()
        project = (f"{self._settings.root}/", f"{self._settings.dags}/")
        for name in self._modules:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
            if file.startswith(project) and "/site-packages/" not in file and not name.startswith("dagrig."):
                del sys.modules[name]
                package, _, attribute = name.rpartition(".")
                getattr(sys.modules.get(package), "__dict__", {}).pop(attribute, None)
        self._modules.clear()

    def _end_lock_waits(self) -> str:
        return "\n".join(filter(None, (service.blocked() for service in list(self._pool.used.values()))))

    def _drop_clients(self) -> None:
        for service in list(self._pool.used.values()):
            service.after_run()
