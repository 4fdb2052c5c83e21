"""Adds dagrig to one project."""

from dataclasses import dataclass
from pathlib import Path

from dagrig.adopt.layout import Layout
from dagrig.adopt.plan import make_plan, public_env
from dagrig.adopt.pyproject import Pyproject
from dagrig.adopt.starter import write_starters
from dagrig.adopt.survey import read_objects, read_source
from dagrig.config import Settings
from dagrig.errors import DagrigError


@dataclass(frozen=True)
class Adoption:
    layout: str
    dags: Path
    settings: list[str]  # those that were added
    tests: dict[Path, bool]  # whether each was written now
    questions: list[str]


def adopt(root: Path, dags: Path | None = None) -> Adoption:
    pyproject, layout = Pyproject(root), Layout.read(root)
    configured = Settings.from_table(root, pyproject.table)
    dags = (dags or (configured.dags if "dags" in pyproject.table else layout.dags_folder())).resolve()
    if not dags.is_dir():
        raise DagrigError(f"There is no folder {dags}. Pass --dags with the folder that holds the DAG files.")

    findings = read_source(root, dags, public_env(layout) | dict(configured.env))
    read_objects(Settings.from_table(root, pyproject.merged(make_plan(findings, layout, dags))), findings)
    plan = make_plan(findings, layout, dags)

    questions = [text for text, setting in plan.questions.items() if not (setting and pyproject.settles(*setting))]
    tests, schema = pyproject.tests_folder(), layout.schema_file(dags)
    try:
        return Adoption(layout.name, dags, pyproject.add(plan), write_starters(findings, tests, schema), questions)
    except OSError as error:
        raise DagrigError(f"Cannot write {error.filename}: {error.strerror}.") from None
