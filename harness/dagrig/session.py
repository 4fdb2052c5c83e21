"""What a whole pytest run or command shares: a private Airflow, the servers and the clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from dagrig.config import Settings
from dagrig.runner.home import Home
from dagrig.sandbox.clock import functions as clock_functions
from dagrig.workspace import Workspace

# Making a Session must cost a pytest run next to nothing, so each part is imported when it is first used.
if TYPE_CHECKING:
    from dagrig.results import Run
    from dagrig.rig import Rig
    from dagrig.runner.runtime import Runtime
    from dagrig.sandbox.clock.clock import Clock
    from dagrig.services.pool import Pool


class Observer(Protocol):
    def before_run(self, rig: "Rig") -> None: ...
    def after_run(self, rig: "Rig", run: "Run") -> None: ...
    def import_failed(self, rig: "Rig", dag_id: str, error: BaseException) -> None: ...


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.observers: list[Observer] = []
        self.current_rig: Rig | None = None
        self.workspace = Workspace()
        try:
            self.home = Home(settings, self.workspace.path / "airflow")
        except BaseException:
            self.workspace.close()
            raise
        self.home.enter()
        clock_functions.install()
        self._secrets: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def clock(self) -> "Clock":
        from dagrig.sandbox.clock.clock import Clock

        return Clock()

    @cached_property
    def pool(self) -> "Pool":
        from dagrig.backends.janitor import sweep
        from dagrig.services.pool import Pool

        sweep()
        return Pool(self.settings, self.clock)

    @cached_property
    def runtime(self) -> "Runtime":
        from dagrig.runner.runtime import Runtime

        return Runtime(self.home)

    @contextmanager
    def rig(self, tmp_path: Path | None = None) -> Iterator["Rig"]:
        """A clean rig, whose DAGs may also write to `tmp_path`."""
        from dagrig.rig import Rig

        rig = self.current_rig = Rig(self, tmp_path)
        try:
            yield rig
        finally:
            self._secrets |= rig.secrets()
            self.current_rig = None
            rig.close()

    def warm_up(self) -> None:
        """Import Airflow and do its slow first-time work, with none of the project's code."""
        runtime = self.runtime
        from dagrig.runner.warm_up import plugins_held_back, warm_up_dag

        with plugins_held_back(runtime.home.empty_folder), self.rig() as rig:
            rig.run(warm_up_dag())

    def secrets(self) -> set[str]:
        """The passwords and keys that reports must mask."""
        return self._secrets | (self.current_rig.secrets() if self.current_rig else set())

    def close(self) -> None:
        try:
            if "pool" in vars(self):
                self.pool.close()
        finally:
            if "runtime" in vars(self):
                self.runtime.close()
            self.home.leave()
            self.workspace.close()
