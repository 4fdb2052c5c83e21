"""One test's Airflow: its DAGs, connections, Variables and earlier runs."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import time_machine
from airflow import configuration, settings

from dagrig.config import Binding
from dagrig.errors import DagrigError, suggest
from dagrig.results import Run
from dagrig.runner import doubles, versions
from dagrig.runner.clients import Clients
from dagrig.runner.dags import Dags
from dagrig.runner.dates import DateLike, Dates, dates_for, outside_its_dates, runs_on
from dagrig.runner.definition import Definition
from dagrig.runner.hints import hints_for
from dagrig.runner.library_patches import library_patches
from dagrig.runner.own_imports import OwnImports
from dagrig.runner.parsing import Parser
from dagrig.runner.runtime import Runtime
from dagrig.runner.simulation import Simulation
from dagrig.runner.stubs import Stubs
from dagrig.runner.variables import Variables
from dagrig.runner.workers.inline import exits_contained
from dagrig.runner.workers.mirrors import Mirror
from dagrig.runner.workers.mirrors.coverage import CoverageMirror
from dagrig.runner.workers.mirrors.debugger import DebuggerMirror
from dagrig.runner.workers.mirrors.disk import DiskMirror
from dagrig.runner.workers.mirrors.mocks import MockMirror
from dagrig.runner.workers.mirrors.mongomock import MongomockMirror
from dagrig.runner.workers.mirrors.patches import PatchMirror
from dagrig.runner.workers.mirrors.secrets import SecretsMirror
from dagrig.runner.workers.workers import Workers
from dagrig.sandbox.clock import functions as clock_functions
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
        mirrors: Iterable[Mirror] = (),
        own_imports: OwnImports | None = None,
    ) -> None:
        self._runtime, self._clock, self._pool, self._sandbox = runtime, clock, pool, sandbox
        self._settings = runtime.home.settings
        self._bindings, self._own_imports = bindings, own_imports
        self._errors: list[Exception] = []
        self._in_dag_code = False
        self._patches = PatchMirror(self._settings)
        own = [runtime.imports, self._patches, DiskMirror(sandbox.files.disk), SecretsMirror(), MockMirror()]
        own += [MongomockMirror(), CoverageMirror(), DebuggerMirror(self._at_the_terminal)]
        self._workers = Workers(runtime, sandbox, clock, [*own, *mirrors])
        sandbox.guard.connection = self._connection
        runtime.database.reset()
        versions.forget_secrets()
        new_parser = partial(Parser, sandbox, runtime.plugins, runtime.imports.modules, self._raise_hidden)
        self.dags = Dags(runtime, self._workers, new_parser, self._dag_code, on_import_error, self._hints_for)
        self.variables = Variables(self.dags.forget)
        self.variables.update(self._settings.variables)

    def run(
        self,
        dag: Any,
        logical_date: DateLike | None,
        conf: Mapping[str, Any] | None,
        tasks: Iterable[str] | None,
        stubs: Stubs,
        inline: bool,
    ) -> Run:
        __tracebackhide__ = True
        names = [tasks] if isinstance(tasks, str) else tasks if tasks is None else list(tasks)
        watchdog = Watchdog(self._settings.task_limit, Clients(self._pool, self._sandbox))
        simulation = Simulation(self._clock, self._workers, watchdog, self.dags, stubs, inline)
        self._workers.begin_run()
        with ExitStack() as afterwards, self._dag_code(inline):
            definition, dates = self._definition_and_dates(dag, logical_date, names, inline)
            self._patches.raise_lost()
            self._check_stubs(definition, stubs)
            afterwards.callback(self._after_run)
            with self._sandbox.outside():
                for service in self._sandbox.services.values():
                    service.before_run(dates.start)
            run = simulation.run(definition, dates, conf and dict(conf), self._action)
        self._raise_server_error()
        self._patches.raise_lost()
        run.warnings = list(dict.fromkeys(self._workers.warnings))
        run.hints += [hint for task in run.instances if task.error for hint in self._hints_for(task.error)]
        return run

    def checkpoint(self) -> Callable[[], None]:
        restore_database = self._runtime.database.checkpoint()

        def restore() -> None:
            restore_database()
            self.dags.forget()

        return restore

    def _after_run(self) -> None:
        self.dags.forget()
        self._pool.check()
        for service in self._sandbox.services.values():
            service.after_run()

    def _definition_and_dates(
        self, wanted: Any, logical_date: DateLike | None, tasks: Sequence[str] | None, inline: bool
    ) -> tuple[Definition, Dates]:
        __tracebackhide__ = True
        definition = self.dags.definition(wanted, tasks, inline)
        dates = dates_for(definition.dag, logical_date, self._settings.now or datetime.now(UTC))
        # On the day of the run, the DAG processor would have seen that day too.
        if any(_READS_THE_CLOCK.search(Path(file).read_bytes()) for file in definition.code):
            self._runtime.imports.modules.forget()
            with time_machine.travel(dates.start.timestamp()):
                later = self.dags.definition(wanted, tasks, inline)
            definition = later if runs_on(later.dag, dates.logical) else definition  # its start_date may be "now"
        if not runs_on(definition.dag, dates.logical):
            raise outside_its_dates(definition.dag, dates.logical)
        return definition, dates

    def _hints_for(self, error: BaseException) -> list[str]:
        return hints_for(error, self._bindings, self.variables)

    def _check_stubs(self, definition: Definition, stubs: Stubs) -> None:
        dag = definition.parsed
        task_ids = [task_id for each in (dag, *self.dags.made_in_test.values()) for task_id in each.task_ids]
        if stubs.matching_none_of(task_ids) and self._settings.dags.is_dir():
            task_ids += [task_id for each in self.dags.scan()[0].values() for task_id in each.task_ids]
        for pattern in stubs.matching_none_of(task_ids):
            known = suggest(pattern, dag.task_ids) or f" Its tasks: {', '.join(dag.task_ids)}"
            raise DagrigError(f"rig.stub({pattern!r}) matches no task of {dag.dag_id!r}.{known}")

    def _connection(self, conn_id: str) -> str | None:
        if (binding := self._bindings.get(conn_id)) is None:
            return None
        try:
            with self._sandbox.guard.addresses.lock, self._runtime.output.paused(), self._clock.paused():
                return json.dumps({"conn_type": "generic"} | self._sandbox.connection(binding), default=str)
        except Exception as error:  # Airflow would log it, and say that the id is not defined
            self._errors.append(error)
            raise

    def _raise_server_error(self) -> None:
        errors, self._errors = self._errors, []
        if errors:
            raise errors[0]

    def _raise_hidden(self) -> None:
        """What an import may have swallowed. During a run, it is raised at the end."""
        if not self._clock.is_running:
            self._raise_server_error()
            self._sandbox.raise_refusals()

    @contextmanager
    def _dag_code(self, inline: bool) -> Iterator[None]:
        """Around all that runs the project's code: in this process, if it is `inline`, or else in workers."""
        if self._in_dag_code:
            with self._sandbox.inside():
                yield
            return
        runtime, home = self._runtime, self._sandbox.files.working_folder
        with (
            library_patches.lifted(),
            patch.object(runtime.imports, "left_by_others", self._left_by_others()),
            patch.object(self, "_in_dag_code", True),
            patch.object(settings, "AIRFLOW_HOME", home),
            patch.object(configuration, "AIRFLOW_HOME", home),
            runtime.output.capturing(),
            runtime.plugins.held_back(),
            clock_functions.switched(),
            self._sandbox.inside(),
            self._workers.noting_warnings(),
            exits_contained() if inline else nullcontext(),
            runtime.imports.modules.borrowed(),
        ):
            yield

    def _left_by_others(self) -> set[str]:
        patched = filter(None, (doubles.module_of(owner) for owner, _ in doubles.patches()))
        return self._runtime.imports.modules.loaded() - self._own_imports.names(patched) if self._own_imports else set()

    @contextmanager
    def _action(self) -> Iterator[None]:
        """Around the test's own code, during a run."""
        before = doubles.fingerprint()
        with self._sandbox.outside(), self._runtime.output.paused(), self._clock.paused():
            with library_patches.in_force():
                yield
            self._sandbox.guard.fence.update()
        if self._workers.alive and doubles.differ(before, doubles.fingerprint()):
            raise DagrigError(
                "A patch or a mock that rig.after changes cannot take effect in a task that is already running, "
                "since that has a process of its own. "
                "Give the mock a side_effect list, or use rig.run(..., inline=True)."
            )

    @contextmanager
    def _at_the_terminal(self) -> Iterator[None]:
        with self._sandbox.outside(), self._runtime.output.paused(), self._clock.paused(), self._runtime.terminal():
            yield
