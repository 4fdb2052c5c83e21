"""The project's own modules that DAG code has imported. They hold what it read or opened, so none may outlive it."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from dagrig.config import Settings
from dagrig.tracebacks import is_library

_CLIENTS = ("psycopg", "sqlalchemy.engine", "sqlalchemy.orm.session", "pymongo", "paramiko", "sqlite3")


class ProjectModules:
    """Those that the test itself imported are left alone: it may have patched them."""

    def __init__(self, settings: Settings) -> None:
        self._folders = (f"{settings.root}/", f"{settings.dags}/")
        self._loaded: dict[str, Any] = {}
        self._seen: set[str] | None = None  # every module's name, while DAG code runs

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Around DAG code."""
        if self._seen is not None:
            yield
            return
        self._seen = set(sys.modules)
        try:
            yield
        finally:
            self.loaded()
            self._seen = None

    def loaded(self) -> dict[str, Any]:
        if self._seen is not None and len(self._seen) != len(sys.modules):
            modules = sys.modules.copy()
            self._loaded |= {name: modules[name] for name in modules.keys() - self._seen if self._is_own(modules[name])}
            self._seen = set(modules)
        return dict(self._loaded)

    def keep_only(self, wanted: Mapping[str, Any]) -> None:
        """Go back to what `loaded` once returned."""
        present = self.loaded()
        if present == wanted:
            return
        for name in present.keys() - wanted.keys():
            sys.modules.pop(name, None)
            _package_of(name).pop(name.rpartition(".")[2], None)
        sys.modules.update(wanted)
        for name in wanted.keys() - present.keys():
            _package_of(name).setdefault(name.rpartition(".")[2], wanted[name])
        self._loaded = dict(wanted)
        self._seen = self._seen and set(sys.modules)

    def _is_own(self, module: object) -> bool:
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        return file.startswith(self._folders) and not is_library(file)


def connections_in(modules: Iterable[ModuleType]) -> list[Any]:
    """The database and SSH clients that they hold in a global, or in an object of a class of their own."""
    own = {module.__name__: vars(module) for module in modules}
    values = [value for names in own.values() for value in names.values()]
    values += [
        part for value in values if type(value).__module__ in own for part in getattr(value, "__dict__", {}).values()
    ]
    return [value for value in values if type(value).__module__.startswith(_CLIENTS)]


def _package_of(name: str) -> dict[str, Any]:
    return getattr(sys.modules.get(name.rpartition(".")[0]), "__dict__", {})
