"""Everything that DAG code prints or logs, its children included, goes to one file, which is read task by task."""

import logging
import os
import sys
import time
import traceback
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from io import BufferedWriter, TextIOWrapper
from pathlib import Path
from typing import Any

# What these say is about running Airflow, not about the task.
_MACHINERY = ("httpx", "airflow.api_fastapi", "airflow.sdk.execution_time.supervisor", "airflow.models.dagrun")
_MASKERS = ("_shared.secrets_masker", "sdk._shared.secrets_masker", "sdk.execution_time")
_CLUTTER = ("::group::", "::endgroup::", "Skipping masking for a secret")


class _KeptOpen(BufferedWriter):
    """A task may close its standard output, if only by dropping a wrapper of its own round it."""

    def close(self) -> None:
        if not self.closed:
            self.flush()


class Output(logging.Handler):
    def __init__(self, file: Path) -> None:
        super().__init__()
        self._writer = TextIOWrapper(_KeptOpen(file.open("ab", 0)), "utf-8", "backslashreplace", line_buffering=True)
        self._reader = file.open(encoding="utf-8", errors="replace")
        self._terminal: dict[int, int] = {}

    @contextmanager
    def capturing(self) -> Iterator[None]:
        if self._terminal:
            yield
            return
        self._writer.truncate(0)
        self._reader.seek(0)
        root = logging.getLogger()
        handlers, level = root.handlers, root.level
        with ExitStack() as stack:
            sys.stdout.flush()
            stack.enter_context(redirect_stdout(self._writer))
            stack.enter_context(redirect_stderr(self._writer))
            self._terminal = {stream: os.dup(stream) for stream in (1, 2)}
            self._point_streams(to_terminal=False)
            root.handlers = [self]
            root.setLevel(logging.INFO)
            try:
                yield
            finally:
                root.handlers = handlers
                root.setLevel(level)
                self._point_streams(to_terminal=True)
                while self._terminal:
                    os.close(self._terminal.popitem()[1])

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Around dagrig's own work, whose progress bars are for the user."""
        self._point_streams(to_terminal=True)
        try:
            with redirect_stdout(sys.__stdout__), redirect_stderr(sys.__stderr__):
                yield
        finally:
            self._point_streams(to_terminal=False)

    def take(self) -> str:
        """What was written since the last call."""
        self._writer.flush()
        return self._reader.read()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._write(record.name, record.levelname, self.format(record))
        except Exception:
            self.handleError(record)

    def take_over_airflows_logging(self) -> None:
        for masker in _MASKERS:  # it warns of each short Variable, even when the test sets one
            logging.getLogger(f"airflow.{masker}.secrets_masker").addFilter(
                lambda record: not str(record.msg).startswith(_CLUTTER)
            )
        # With no stream handler here, dag.test() would add one, and every line would stand twice.
        silent = logging.StreamHandler()
        silent.setLevel(logging.CRITICAL + 1)
        task_log = logging.getLogger("airflow.task")
        task_log.handlers, task_log.propagate = [silent], True
        if "structlog" in sys.modules:
            self._take_over_structlog()

    def _take_over_structlog(self) -> None:
        """Airflow 3 logs through structlog, to whatever standard output was when it was imported."""
        import structlog

        def write(logger: Any, level: str, event: MutableMapping[str, Any]) -> Any:
            if level == "debug":
                raise structlog.DropEvent
            event = dict(event)
            message = str(event.pop("event", ""))
            if arguments := event.pop("positional_args", None):
                message %= arguments
            for clutter in ("logger_name", "ti"):
                event.pop(clutter, None)
            modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(sys._getframe(1)))
            name = next(module for module in modules if "structlog" not in module)
            error = event.pop("exc_info", None)
            text = " ".join([message, *(f"{key}={value!r}" for key, value in event.items())])
            if error:
                error = error if isinstance(error, BaseException) else sys.exception()
                text += "\n" + "".join(traceback.format_exception(error)).rstrip()
            self._write(name, "ERROR" if level == "exception" else level.upper(), text)
            raise structlog.DropEvent

        structlog.configure(processors=[write], cache_logger_on_first_use=False)

    def close_file(self) -> None:
        self._writer.buffer.raw.close()
        self._reader.close()

    def _write(self, logger: str, level: str, text: str) -> None:
        is_noise = text.startswith(_CLUTTER) or (level == "INFO" and logger.startswith(_MACHINERY))
        if self._terminal and not is_noise:
            self._writer.write(f"[{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime())}] {level} - {text}\n")

    def _point_streams(self, *, to_terminal: bool) -> None:
        for stream, terminal in self._terminal.items():
            os.dup2(terminal if to_terminal else self._writer.fileno(), stream)
