"""In production each task has a process. Here they share one, so each keeps its process-wide state to itself."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from airflow import settings

from dagrig.runner.logs import Output
from dagrig.runner.versions import CURRENT_CONTEXT, connection_set_aside
from dagrig.sandbox.clock_asyncio import loop_set_aside
from dagrig.sandbox.sandbox import Sandbox


class Process:
    """The state that every fiber of a run starts from."""

    def __init__(self, sandbox: Sandbox, output: Output) -> None:
        self._sandbox, self._output = sandbox, output
        self._restore = _remember()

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
            self._restore()

    @contextmanager
    def set_aside(self, write_log: Callable[[str], object]) -> Iterator[None]:
        """While the fiber waits."""
        write_log(self._output.take())
        restore, task, contexts = _remember(), self._sandbox.task, CURRENT_CONTEXT[:]
        self._restore()
        self._sandbox.task = None
        CURRENT_CONTEXT.clear()
        try:
            with session_set_aside(), connection_set_aside(), loop_set_aside():
                yield
        finally:
            CURRENT_CONTEXT[:] = contexts
            self._sandbox.task = task
            restore()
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


def _remember() -> Callable[[], None]:
    environment, folder = os.environ.copy(), "/"
    with suppress(OSError):  # a task may remove its own working folder
        folder = os.getcwd()  # noqa: PTH109

    def restore() -> None:
        now = os.environ.copy()
        for name in now.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment.items() - now.items())
        with suppress(OSError):
            os.chdir(folder)

    return restore
