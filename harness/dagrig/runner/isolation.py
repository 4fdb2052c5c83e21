"""In production each task has a process. Here they share one, so each keeps its process-wide state to itself."""

import os
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from airflow import settings

from dagrig.runner import process_state
from dagrig.runner.logs import Output
from dagrig.runner.modules import ProjectModules
from dagrig.runner.process_state import Restore, all_of
from dagrig.runner.versions import CURRENT_CONTEXT, connection_set_aside
from dagrig.sandbox.clock.event_loops import loop_set_aside
from dagrig.sandbox.sandbox import Sandbox


class Process:
    """The state that every fiber of a run starts from."""

    def __init__(self, sandbox: Sandbox, output: Output, modules: ProjectModules) -> None:
        self._sandbox, self._output, self._modules = sandbox, output, modules
        self._on_terminate = signal.getsignal(signal.SIGTERM)
        self._watched: set[ModuleType] = set()
        self.start_from(())

    def stay_terminable(self) -> None:
        """Airflow points SIGTERM at the running task, which would keep it from ending pytest."""
        signal.signal(signal.SIGTERM, self._on_terminate)

    def start_from(self, watched: Iterable[ModuleType]) -> None:
        """A DAG has been imported. Tasks start as things are now, the globals of these modules included."""
        self._watched.update(watched)
        self._shared, self._restore = self._modules.loaded(), self._remember()

    @contextmanager
    def owned(self, task: str | None, write_log: Callable[[str], object]) -> Iterator[None]:
        """Around a fiber's whole life."""
        self._output.take()
        self._sandbox.task = task
        try:
            yield
        finally:
            write_log(self._output.take())
            settings.Session.remove()
            self._reset()

    @contextmanager
    def set_aside(self, write_log: Callable[[str], object]) -> Iterator[None]:
        """While the fiber waits."""
        write_log(self._output.take())
        restore, modules = self._remember(), self._modules.loaded()
        task, contexts = self._sandbox.task, CURRENT_CONTEXT[:]
        self._reset()
        CURRENT_CONTEXT.clear()
        try:
            with session_set_aside(), connection_set_aside(), loop_set_aside():
                yield
        finally:
            CURRENT_CONTEXT[:] = contexts
            self._sandbox.task = task
            self._modules.keep_only(self._shared | modules)
            restore()
            self._output.take()

    def _remember(self) -> Restore:
        modules = map(process_state.of_attributes, self._watched)
        return all_of(process_state.of_process(), process_state.of_interpreter(), *modules)

    def _reset(self) -> None:
        self._sandbox.task = None
        self._modules.keep_only(self._shared)
        self._restore()
        self.stay_terminable()


@contextmanager
def exits_contained() -> Iterator[None]:
    """`os._exit` in DAG code would end pytest, with whatever status it was given. It is real only in a fork."""
    real, ours = os._exit, os.getpid()
    os._exit = lambda status: sys.exit(status) if os.getpid() == ours else real(status)
    try:
        yield
    finally:
        os._exit = real


@contextmanager
def session_set_aside() -> Iterator[None]:
    """Airflow keeps one database session for each thread, and closes it whenever any user of it is done."""
    sessions = settings.Session.registry
    session = sessions() if sessions.has() else None
    if session is not None:
        session.commit()  # SQLite has one writer
        sessions.clear()
    try:
        yield
    finally:
        settings.Session.remove()
        if session is not None:
            sessions.set(session)
