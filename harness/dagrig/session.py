"""What a whole pytest run or command shares: a private Airflow, the servers and the clock."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

from dagrig.config import Settings
from dagrig.runner import doubles
from dagrig.runner.home import Home
from dagrig.workspace import Workspace

# Making a Session must cost a pytest run next to nothing, so each part is imported when it is first used.
if TYPE_CHECKING:
    from dagrig.results import Run
    from dagrig.rig import Rig
    from dagrig.runner.own_imports import OwnImports
    from dagrig.runner.runtime import Runtime
    from dagrig.runner.workers.mirrors import Mirror
    from dagrig.sandbox.clock.clock import Clock
    from dagrig.services.pool import Pool


class Observer(Protocol):
    def before_run(self, rig: "Rig") -> None: ...
    def after_run(self, rig: "Rig", runs: "list[Run]") -> None: ...
    def import_failed(self, rig: "Rig", dag_id: str, error: BaseException) -> None: ...


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.observers: list[Observer] = []
        self.mirrors: list[Mirror] = []
        self.terminal: Callable[[], AbstractContextManager[object]] = nullcontext  # around talk with a person
        self.current_rig: Rig | None = None
        self.on_run_end: Callable[[Run], object] | None = None  # to show the progress of many runs
        self.workspace = Workspace()
        try:
            self.home = Home(settings, self.workspace.path / "airflow")
        except BaseException:
            self.workspace.close()
            raise
        self.home.enter()
        doubles.track()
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
        from dagrig.backends.janitor import Janitor, sweep
        from dagrig.services.pool import Pool

        sweep()
        self._janitor = Janitor(self.workspace.path)
        return Pool(self.settings, self.clock)

    @cached_property
    def runtime(self) -> "Runtime":
        from dagrig.runner.runtime import Runtime

        return Runtime(self.home, lambda: self.terminal())

    @contextmanager
    def rig(self, own_imports: "OwnImports | None" = None) -> Iterator["Rig"]:
        """A clean rig."""
        from dagrig.rig import Rig
        from dagrig.runner.library_patches import library_patches

        with self.home.private():
            with library_patches.lifted():
                rig = self.current_rig = Rig(self, own_imports)
            try:
                yield rig
            finally:
                self._secrets |= rig.secrets()
                self.current_rig = None
                rig.close()

    def warm_up(self) -> None:
        """Import Airflow and do its slow first-time work, with none of the project's code."""
        runtime = self.runtime
        from dagrig.runner.warm_up import warm_up

        with self.home.private():
            warm_up(runtime, self.workspace.path / "warm-up")

    def secrets(self) -> set[str]:
        """The passwords and keys that reports must mask."""
        return self._secrets | (self.current_rig.secrets() if self.current_rig else set())

    def close(self) -> None:
        try:
            if "pool" in vars(self):
                self.pool.close()
                self._janitor.dismiss()
        finally:
            if "runtime" in vars(self):
                self.runtime.close()
            self.home.leave()
            self.workspace.close()
