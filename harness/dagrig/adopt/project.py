"""Adds dagrig to one project."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dagrig.adopt.addresses import plan_hosts
from dagrig.adopt.clues import Clue, Place, Text, calls, is_known
from dagrig.adopt.connections import plan_connections
from dagrig.adopt.layout import Layout
from dagrig.adopt.objects import import_dags
from dagrig.adopt.paths import plan_paths
from dagrig.adopt.plan import Plan
from dagrig.adopt.pyproject import Pyproject
from dagrig.adopt.pythonpath import plan_pythonpath
from dagrig.adopt.source import Source
from dagrig.adopt.starter import starter, write_tests
from dagrig.adopt.variables import plan_variables
from dagrig.errors import DagrigError


@dataclass(frozen=True)
class Adoption:
    layout: Layout
    settings: list[str]  # those that were added
    tests: dict[Path, bool]  # whether each was written now
    questions: list[str]


def adopt(root: Path, dags: Path | None = None) -> Adoption:
    pyproject = Pyproject(root)
    configured = pyproject.settings_with(Plan())
    if "dags" in pyproject.table:
        if dags not in (None, configured.dags):
            raise DagrigError(f"pyproject.toml has the DAGs in {configured.dags}. To move them, change `dags` there.")
        dags = configured.dags
    if dags and not dags.is_dir():
        raise DagrigError(f"There is no folder {dags}. Pass --dags with the folder that holds the DAG files.")
    layout = Layout(root, dags)

    # The source comes first: a DAG file may need the settings that it leads to, just to be imported.
    source = Source(replace(configured, dags=layout.dags), layout.env | dict(configured.env))
    objects = import_dags(pyproject.settings_with(make_plan(source.clues, layout)))
    clues = source.clues + objects.clues
    plan = make_plan(clues, layout)
    for file, problem in (layout.unreadable | source.unreadable | objects.unimportable).items():
        plan.ask(Place(file), problem)

    settings, schema, bodies = pyproject.settings_with(plan), layout.schema_file(), {}
    for dag_id, file in (_dags_in(clues, set(objects.unimportable)) | objects.dags).items():
        files = source.files_behind(file)
        bodies[dag_id] = starter(dag_id, [clue for clue in clues if clue.place.file in files], settings, schema)
    questions = [text for text, setting in plan.questions.items() if not (setting and pyproject.settles(*setting))]
    try:
        return Adoption(layout, pyproject.add(plan), write_tests(bodies, pyproject.tests_folder()), questions)
    except OSError as error:
        raise DagrigError(f"Cannot write {error.filename}: {error.strerror}.") from None


def make_plan(clues: Sequence[Clue], layout: Layout) -> Plan:
    plan = Plan()
    if layout.dags != layout.root / "dags":
        plan.table["dags"] = os.path.relpath(layout.dags, layout.root)
    plan_pythonpath(plan, layout)
    plan_connections(plan, clues, layout.connections)
    plan_paths(plan, clues, layout)
    plan_variables(plan, clues, layout)
    in_variables = (Text(value, Place("pyproject.toml")) for value in plan.table.get("variables", {}).values())
    plan_hosts(plan, [*clues, *in_variables])
    return plan


def _dags_in(clues: Sequence[Clue], files: set[str]) -> dict[str, str]:
    """The file of each DAG that the source of these files spells out."""
    made = (call for call in calls(clues) if call.place.file in files and call.callee.endswith((".DAG", ".dag")))
    return {dag_id: call.place.file for call in made if is_known(dag_id := call.first("dag_id"))}
