"""The project's DAGs, by id. Imports only the files that may hold the one asked for."""

import importlib.util
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from hashlib import sha1
from pathlib import Path
from types import ModuleType
from typing import Any

from airflow.configuration import conf
from airflow.exceptions import AirflowClusterPolicySkipDag

from dagrig.config import Settings
from dagrig.errors import DagrigError, suggest
from dagrig.runner import versions
from dagrig.runner.internals import AIRFLOW_2
from dagrig.runner.modules import ProjectModules
from dagrig.runner.sources import Sources
from dagrig.tracebacks import format_error

_FILE_PREFIX = "unusual_prefix_"  # as Airflow names the module of a DAG file


class UnknownDag(DagrigError, KeyError):
    __str__ = Exception.__str__  # KeyError would quote the message


class DagImportError(DagrigError, AssertionError):
    pass


@dataclass
class DagFile:
    dags: dict[str, Any] = field(default_factory=dict)
    module: ModuleType | None = None
    error: BaseException | None = None
    warnings: list[str] = field(default_factory=list)


class Dags(Mapping[str, Any]):
    def __init__(
        self,
        settings: Settings,
        sources: Sources,
        modules: ProjectModules,
        importing: Callable[[list[str]], AbstractContextManager[object]],
        on_error: Callable[[str, BaseException], object],
        hints_for: Callable[[BaseException], list[str]],
    ) -> None:
        self._settings = settings
        self._hints_for = hints_for
        self._sources = sources
        self._modules = modules
        self._importing = importing
        self._on_error = on_error
        self.made_in_test: dict[str, Any] = {}
        self._files: dict[Path, DagFile] = {}

    def __getitem__(self, dag_id: str) -> Any:
        __tracebackhide__ = True
        # The test may since have supplied what a file lacked.
        self._files = {path: file for path, file in self._files.items() if not file.error}
        if not self._sources.mentioning(dag_id):
            self._sources.look_again()  # the test may have just written the file
        likely = self._sources.mentioning(dag_id)
        homes = [path for path in likely if dag_id in self._import(path).dags]
        homes = homes or [path for path in self._sources.paths() if dag_id in self._import(path).dags]
        if len(homes) > 1:
            names = " and ".join(map(self._name, homes))
            raise DagrigError(f"{names} both define the DAG {dag_id!r}, and Airflow would keep only one. Rename one.")
        if homes:
            self._sources.found(dag_id, homes[0])
            return self._files[homes[0]].dags[dag_id]
        if errors := {path: error for path in likely if (error := self._files[path].error)}:
            self._on_error(dag_id, next(iter(errors.values())))
            raise self._import_error(errors)
        dags, broken = self.scan()
        known = suggest(dag_id, dags) or (f" It has: {', '.join(sorted(dags)[:20])}." if dags else "")
        lines = [f"There is no DAG {dag_id!r} in {self._name(self._settings.dags)}/.{known}"]
        if broken:
            lines.append("It may be in a file that fails to import:")
            lines += [f"  {name}: {type(error).__name__}: {error}" for name, error in broken.items()]
        elif not dags:
            lines.append('If the DAGs are elsewhere, add to [tool.dagrig] in pyproject.toml: dags = "their/folder"')
        raise UnknownDag("\n".join(lines))

    def __iter__(self) -> Iterator[str]:
        __tracebackhide__ = True
        dags, _ = self.scan()
        if errors := {path: file.error for path, file in self._files.items() if file.error}:
            for path, error in errors.items():
                self._on_error(self._name(path), error)
            raise self._import_error(errors)
        return iter(dags)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def scan(self) -> tuple[dict[str, Any], dict[str, BaseException]]:
        """Every DAG by id, and every import error by file."""
        dags: dict[str, Any] = {}
        for path in self._sources.paths():
            file = self._import(path)
            for dag_id, dag in file.dags.items():
                if dags.setdefault(dag_id, dag).fileloc != dag.fileloc:
                    file.error = DagrigError(f"{self._name(Path(dags[dag_id].fileloc))} also defines {dag_id!r}.")
        return dags, {self._name(path): file.error for path, file in sorted(self._files.items()) if file.error}

    def holds(self, dag_id: str) -> bool:
        """Has this DAG been imported, and so perhaps been changed by the test?"""
        return any(dag_id in file.dags for file in self._files.values())

    def module_of(self, dag: Any) -> ModuleType | None:
        """None for a DAG that was made in a test."""
        return self._files.get(Path(dag.fileloc), DagFile()).module

    def find(self, dag_id: str) -> Any:
        """A DAG that the test made and ran, or else the project's."""
        return self.made_in_test.get(dag_id) or self[dag_id]

    def imported_again(self, dag: Any) -> Any:
        self._modules.keep_only({})
        return _dags_in(Path(dag.fileloc), self._settings.dags)[dag.dag_id]

    def code_of(self, dag: Any) -> list[ModuleType]:
        """Its file, if it has one, and the helpers that DAG code has imported."""
        helpers = [module for name, module in self._modules.loaded().items() if not name.startswith(_FILE_PREFIX)]
        return [*filter(None, [self.module_of(dag)]), *helpers]

    def warnings_of(self, dag: Any) -> list[str]:
        return self._files.get(Path(dag.fileloc), DagFile()).warnings

    def forget(self) -> None:
        """Import afresh from now on: what a DAG file reads, such as a Variable, may have changed."""
        self._files.clear()

    def _import(self, path: Path) -> DagFile:
        if path not in self._files:
            file = self._files[path] = DagFile()
            try:
                with self._importing(file.warnings):
                    file.dags = _dags_in(path, self._settings.dags)
                    file.module = sys.modules[_module_name(path)]
            except (Exception, SystemExit, versions.TaskTimeout) as error:
                file.dags, file.error = {}, error
        return self._files[path]

    def _import_error(self, errors: Mapping[Path, BaseException]) -> DagImportError:
        parts = []
        for path, error in errors.items():
            parts += [f"{self._name(path)} fails to import:", format_error(error, self._settings.root)]
            parts += self._hints_for(error)
        return DagImportError("\n".join(parts))

    def _name(self, path: Path) -> str:
        root = self._settings.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)


def prepare(dag: Any) -> None:
    """What Airflow does to each DAG that it finds: checks, template files and cluster policies."""
    dag.validate()
    versions.DagBag(collect_dags=False).bag_dag(dag, *[dag] * AIRFLOW_2)


def _module_name(path: Path) -> str:
    return f"{_FILE_PREFIX}{sha1(bytes(path)).hexdigest()}_{re.sub(r'[.-]', '_', path.stem)}"


def _dags_in(path: Path, folder: Path) -> dict[str, Any]:
    """Import a file as the DAG processor does. Its DagBag would keep only the text of an error."""
    name = _module_name(path)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    context = versions.DagContext
    context.autoregistered_dags.clear()
    context.current_autoregister_module_name = name
    try:
        with versions.Timeout(conf.getfloat("core", "dagbag_import_timeout"), f"Importing {path.name} timed out"):
            # From the source: cached bytecode can miss an edit that keeps the size within one second.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        found = [value for value in vars(module).values() if isinstance(value, versions.DAG)]
        found += [dag for dag, _ in context.autoregistered_dags]
    finally:
        context.current_autoregister_module_name = None
        context.autoregistered_dags.clear()
    dags = {}
    for dag in {id(dag): dag for dag in found}.values():
        dag.fileloc = str(path)
        if not AIRFLOW_2:
            dag.relative_fileloc = str(path.relative_to(folder))
        try:
            prepare(dag)
        except AirflowClusterPolicySkipDag:
            continue
        dags[dag.dag_id] = dag
    return dags
