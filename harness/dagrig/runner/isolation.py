"""In production each task has a process. Here they share one, so each keeps its process-wide state to itself."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from airflow import settings

from dagrig.runner.logs import Output
from dagrig.runner.versions import CURRENT_CONTEXT, connection_set_aside
from dagrig.sandbox.clock_asyncio import loop_set_aside
from dagrig.sandbox.sandbox import Sandbox


class Process:
    """The state that every fiber of a run starts from."""

    def __init__(self, sandbox: Sandbox, output: Output) -> None:
        self._sandbox, self._output = sandbox, output
        self._dag_files: list[dict[str, Any]] = []
        self._restores = [_remember_process()]

    def watch(self, dag_file: ModuleType) -> None:
        """A worker imports the DAG's file afresh, so no task sees what another did to its globals."""
        self._dag_files.append(vars(dag_file))
        self._restores.append(_remember_globals(vars(dag_file)))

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
            self._sandbox.task = None
            _call_all(self._restores)

    @contextmanager
    def set_aside(self, write_log: Callable[[str], object]) -> Iterator[None]:
        """While the fiber waits."""
        write_log(self._output.take())
        restores = [_remember_process(), *map(_remember_globals, self._dag_files)]
        task, contexts = self._sandbox.task, CURRENT_CONTEXT[:]
        _call_all(self._restores)
        self._sandbox.task = None
        CURRENT_CONTEXT.clear()
        try:
            with session_set_aside(), connection_set_aside(), loop_set_aside():
                yield
        finally:
            CURRENT_CONTEXT[:] = contexts
            self._sandbox.task = task
            _call_all(restores)
            self._output.take()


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


def _call_all(restores: list[Callable[[], None]]) -> None:
    for restore in restores:
        restore()


def _remember_globals(names: dict[str, Any]) -> Callable[[], None]:
    values = names.copy()
    contents = [(value, value.copy()) for name, value in values.items() if _is_container(name, value)]

    def restore() -> None:
        for name in names.keys() - values.keys():
            del names[name]
        names.update(values)
        for container, content in contents:
            container.clear()
            container.extend(content) if isinstance(container, list) else container.update(content)

    return restore


def _is_container(name: str, value: object) -> bool:
    return type(value) in (list, dict, set) and not name.startswith("__")


def _remember_process() -> Callable[[], None]:
    environment, folder = os.environ.copy(), "/"
    on_terminate = signal.getsignal(signal.SIGTERM)  # Airflow points it at the running task, and leaves it so
    with suppress(OSError):  # a task may remove its own working folder
        folder = os.getcwd()  # noqa: PTH109

    def restore() -> None:
        signal.signal(signal.SIGTERM, on_terminate)
        now = os.environ.copy()
        for name in now.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment.items() - now.items())
        with suppress(OSError):
            os.chdir(folder)

    return restore
