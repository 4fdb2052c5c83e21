"""Finds what each run changed in the data."""

from pathlib import Path
from typing import TYPE_CHECKING

from dagrig.data.changes import Change, changes
from dagrig.data.snapshot import Snapshot
from dagrig.results import Run

if TYPE_CHECKING:
    from dagrig.rig import Rig


class Tracker:
    """An observer of a Session, which keeps each run with its changes until they are taken."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.runs: list[tuple[Run, list[Change]]] = []

    def before_run(self, rig: "Rig") -> None:
        self._before = self._snapshot(rig)

    def after_run(self, rig: "Rig", run: Run) -> None:
        after = self._snapshot(rig)
        self.runs.append((run, changes(self._before, after)))
        self._before.file.unlink()
        after.file.unlink()

    def import_failed(self, rig: "Rig", dag_id: str, error: BaseException) -> None:
        """There is no run to show; the error is the test's failure."""

    def take(self) -> list[tuple[Run, list[Change]]]:
        runs, self.runs = self.runs, []
        return runs

    def _snapshot(self, rig: "Rig") -> Snapshot:
        return Snapshot.take({name: service.datasets() for name, service in rig.services.items()}, self._folder)
