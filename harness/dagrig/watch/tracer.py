"""Sees which of the project's files are read, run and written, through Python's audit events."""

import linecache
import os
import sys
import sysconfig
import threading
from collections.abc import Collection
from pathlib import Path
from traceback import walk_stack
from types import CodeType
from typing import Any

import dagrig
from dagrig.watch.messages import Outcome

_OURS = os.path.dirname(dagrig.__file__) + os.sep  # noqa: PTH120
INSTALLED = (_OURS, *{sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")})
_RUNNER = f"{_OURS}runner{os.sep}"
_ONLY_LOOKING = (f"{_RUNNER}sources.py", linecache.__file__)  # for a DAG's id, and for the lines of a traceback
_ON_THEIR_OWN_ACCOUNT = ("<frozen importlib", f"{_OURS}rig.py", _RUNNER)
_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "os.forkpty"}


class Tracer:
    def __init__(self, folders: Collection[Path], outcome: Outcome) -> None:
        self.node = ""  # what is being run or collected
        self._folders = tuple(f"{folder}{os.sep}" for folder in folders)
        self._outcome = outcome
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if isinstance(args[0], str | bytes | os.PathLike) and (file := self._in_project(args[0])):
                self._opened(file, writing=bool(args[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event == "exec":
            if file := self._in_project(getattr(args[0], "co_filename", "<")):
                trace = self._outcome.traces[self.node]
                is_dag_file = sys._getframe(1).f_code.co_filename.startswith(_RUNNER)
                (trace.entered if is_dag_file else trace.executed).add(file)
        elif event == "os.rename":
            if file := self._in_project(args[1]):
                self._outcome.written.add(file)
        elif event in _STARTS_A_PROGRAM and not threading.current_thread().name.startswith("dagrig-"):
            self._outcome.traces[self.node].opaque = True

    def _opened(self, file: Path, writing: bool) -> None:
        if writing:
            self._outcome.written.add(file)
            return
        if file.parent.name == "__pycache__":
            file = file.parent.with_name(f"{file.name.partition('.')[0]}.py")
        reader = self._reader()
        if reader and reader.co_filename in _ONLY_LOOKING:
            return
        self._outcome.traces[self.node].read.add(file)
        # The project's code may keep what it read for later tests, unless it is a test's own body.
        if reader and (module := self._in_project(reader.co_filename)) and not reader.co_name.startswith("test"):
            self._outcome.kept[module].add(file)

    def _reader(self) -> CodeType | None:
        """The innermost code on the stack that is more than a library doing as it is told."""
        for frame, _ in walk_stack(sys._getframe()):
            name = frame.f_code.co_filename
            if name.startswith(_ON_THEIR_OWN_ACCOUNT) or name in _ONLY_LOOKING or self._in_project(name):
                return frame.f_code
        return None

    def _in_project(self, name: Any) -> Path | None:
        name = os.fsdecode(name)
        if name.startswith(("<", *INSTALLED)):
            return None
        name = os.path.abspath(name)  # noqa: PTH100 - pathlib is slower, and this runs for every file opened
        return Path(name) if name.startswith(self._folders) else None
