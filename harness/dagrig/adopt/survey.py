"""Finds what a project needs: first from its source, then from its DAG objects, imported in the sandbox."""

import ast
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dagrig.adopt.clues import learn
from dagrig.adopt.findings import PLACEHOLDER, Connection, Findings, Lookup, Place, add_lookup
from dagrig.adopt.kinds import kind_of_use
from dagrig.adopt.source import Call, Module, Text
from dagrig.backends.server import ADMINISTRATORS
from dagrig.config import KINDS, Settings
from dagrig.report.masking import Masker
from dagrig.rig import Rig
from dagrig.sandbox.refusals import Refused
from dagrig.session import Session


def read_source(root: Path, dags: Path, env: Mapping[str, str]) -> Findings:
    """This sees into task callables, and into files that cannot be imported."""
    findings = Findings()
    modules: dict[str, Module] = {}
    folders = {dags, *(base / name for base in (root, dags.parent) for name in ("plugins", "include"))}
    pending = sorted({file for folder in folders for file in _files(folder)}, reverse=True)
    while pending:
        file = pending.pop()
        name = os.path.relpath(file, root)
        if file.suffix != ".py":
            learn(Text(file.read_text(encoding="utf-8", errors="replace"), Place(name)), findings)
        elif name not in modules:
            try:
                modules[name] = Module(name, ast.parse(file.read_bytes()), modules, env)
            except (SyntaxError, ValueError) as error:
                findings.ask(f"could not be read: {error}", Place(name))
            else:
                pending += (found for dotted in modules[name].imported_names for found in _files_of(dotted, root))
    for module in modules.values():
        for clue in module.read():
            learn(clue, findings)
    return findings


def read_objects(settings: Settings, findings: Findings) -> None:
    """This sees what the source does not spell out: DAGs made in a loop, computed ids, operators' defaults."""
    with Session(settings) as session, session.rig() as rig:
        from dagrig.runner.hints import hints_for  # not before the session has hidden the user's Airflow

        dags, failed = _scan(rig, findings)
        findings.dags = {dag_id: file for dag_id, file in findings.dags.items() if file in failed}
        for file, error in failed.items():
            for refusal in error.refusals if isinstance(error, Refused) else ():
                if refusal.service in ADMINISTRATORS:
                    findings.hosts.setdefault(refusal.target, {"service": refusal.service})
            reason = Masker(session.secrets())(str(error).strip().partition("\n")[0])
            lines = [f"could not be imported: {type(error).__name__}: {reason}", *hints_for(error, (), ())]
            findings.ask("\n".join(lines), Place(file))
        for dag_id, dag in dags.items():
            file = findings.dags[dag_id] = os.path.relpath(dag.fileloc, settings.root)
            for task in dag.tasks:
                for clue in _clues(task, Place(file)):
                    learn(clue, findings)


def _scan(rig: Rig, findings: Findings) -> tuple[dict[str, Any], dict[str, BaseException]]:
    """Imports again for as long as a file stops at a Variable or a connection that can be stood in for."""
    from dagrig.runner.hints import missing_in

    while True:
        dags, failed = rig.dags.scan()
        before = len(rig.variables), len(findings.connections)
        for file, error in failed.items():
            conn_ids, keys = missing_in(error)
            for key in keys:
                add_lookup(findings.variables, key, Lookup(Place(file), required=True))
                rig.variables[key] = PLACEHOLDER
            for conn_id in conn_ids:
                findings.add_connection(conn_id, Connection(*kind_of_use(conn_id, "", "", frozenset()), Place(file)))
                if (kind := findings.connections[conn_id].kind) in KINDS:
                    rig.connect(conn_id, kind)
        if before == (len(rig.variables), len(findings.connections)):
            return dags, failed


def _clues(task: Any, place: Place) -> Iterator[Call | Text]:
    fields = getattr(task, "partial_kwargs", None) or vars(task)  # a mapped task has no operator yet
    operator = task.operator_class if isinstance(task.operator_class, type) else type(task)
    texts = {name: value for name, value in fields.items() if isinstance(value, str)}
    # An operator of the project's own is told apart by the provider's that it extends.
    known = next((base for base in operator.__mro__ if base.__module__.startswith("airflow.providers.")), operator)
    yield Call(f"{known.__module__}.{known.__name__}", [], texts, place)
    yield from (Text(texts[name], place) for name in task.template_fields if name in texts)


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and not Path(parent, name, "pyvenv.cfg").exists()]
        files = (Path(parent, name) for name in names if name.endswith((".py", ".sql", ".sh")))
        yield from (file for file in files if file.is_file() and file.stat().st_size < 1_000_000)  # beyond that, a dump


def _files_of(dotted: str, root: Path) -> Iterator[Path]:
    """The project's files that importing this name from its root would run."""
    parts = dotted.split(".")
    for length in range(1, len(parts) + 1):
        base = root.joinpath(*parts[:length])
        yield from filter(Path.is_file, (base.with_name(f"{base.name}.py"), base / "__init__.py"))
