"""A DAG that takes Airflow through its common paths, so that a forked process finds them ready."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from dagrig.runner import versions
from dagrig.runner.internals import find

_REMEMBER_PLUGINS = ("plugins_manager", "sdk.plugins_manager", "listeners.listener", "sdk.listener")


def warm_up_dag() -> Any:
    task = find("airflow.sdk:task", "airflow.decorators:task")

    def step(value: int) -> int:
        return value

    with versions.DAG("dagrig_warm_up", start_date=datetime(2000, 1, 1, tzinfo=UTC), schedule=None) as dag:
        task(step)(task(step)(1))
    return dag


@contextmanager
def plugins_held_back(empty_folder: Path) -> Iterator[None]:
    """Airflow loads plugins once in a process. Make it forget that it looked, so that each fork loads them afresh."""
    modules = []
    for name in _REMEMBER_PLUGINS:
        with suppress(ImportError):
            modules.append(import_module(f"airflow.{name}"))
    before = [
        {name: copy(value) for name, value in vars(module).items() if _is_state(name, value)} for module in modules
    ]
    settings = find("airflow.settings:")
    folder, settings.PLUGINS_FOLDER = settings.PLUGINS_FOLDER, str(empty_folder)
    try:
        yield
    finally:
        settings.PLUGINS_FOLDER = folder
        for module, state in zip(modules, before, strict=True):
            vars(module).update(state)
            for value in vars(module).values():
                getattr(value, "cache_clear", lambda: None)()


def _is_state(name: str, value: object) -> bool:
    return not name.startswith("__") and isinstance(value, list | dict | set | None)
