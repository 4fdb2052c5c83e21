"""Clears up after runs that were killed."""

from contextlib import suppress
from pathlib import Path

import psutil

from dagrig.backends.engine import PROJECT_FILE, Engine
from dagrig.backends.process import PID_FILE, end
from dagrig.errors import DagrigError
from dagrig.workspace import Workspace


def sweep() -> list[Path]:
    """Stop what dead runs left running, and remove their folders. Returns the folders."""
    swept = []
    for workspace in Workspace.abandoned():
        try:
            _end_process(workspace.path)
            if (workspace.path / PROJECT_FILE).exists():
                Engine().remove_project(workspace.path.name)
            workspace.close()
            swept.append(workspace.path)
        except (DagrigError, OSError):  # such as Docker being down: a later run tries again
            workspace.let_go()
    return swept


def _end_process(folder: Path) -> None:
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        process = psutil.Process(int((folder / PID_FILE).read_text()))
        if any(str(folder) in argument for argument in process.cmdline()):  # else the id has passed to another
            end(process)
