"""Takes clues from DAG objects, imported in the sandbox: DAGs made in a loop, computed ids, operators' defaults."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dagrig.adopt.clues import Call, Clue, Place, Text
from dagrig.adopt.connections import uses
from dagrig.backends.server import ADMINISTRATORS
from dagrig.config import KINDS, PLACEHOLDER, Settings
from dagrig.report.masking import Masker
from dagrig.rig import Rig
from dagrig.sandbox.refusals import Refused
from dagrig.session import Session

if TYPE_CHECKING:
    from dagrig.runner.parsing import Outline


@dataclass
class Objects:
    dags: dict[str, str] = field(default_factory=dict)  # the file of each id
    clues: list[Clue] = field(default_factory=list)
    unimportable: dict[str, str] = field(default_factory=dict)  # why, by file


def import_dags(settings: Settings) -> Objects:
    found = Objects()
    with Session(settings) as session, session.rig() as rig:
        from dagrig.runner.hints import hints_for  # not before the session has hidden the user's Airflow

        while True:
            dags, errors = rig.dags.scan()
            lacking = [clue for file, error in errors.items() for clue in _stand_in(rig, error, Place(file))]
            if all(clue in found.clues for clue in lacking):
                break
            found.clues += lacking
        for file, error in errors.items():
            reason = Masker(session.secrets())(str(error).strip().partition("\n")[0])
            lines = [f"could not be imported: {type(error).__name__}: {reason}", *hints_for(error, (), ())]
            found.unimportable[file] = "\n".join(lines)
        for dag_id, dag in dags.items():
            file = found.dags[dag_id] = os.path.relpath(dag.fileloc, settings.root)
            found.clues += (clue for task in dag.tasks.values() for clue in _clues_in(task, Place(file)))
    return found


def _stand_in(rig: Rig, error: BaseException, place: Place) -> Iterator[Clue]:
    """Gives the rig what an import stopped for, so that the next gets further. Yields the code that must have asked."""
    from dagrig.runner.hints import missing_in

    conn_ids, keys = missing_in(error)
    for key in keys:
        rig.variables[key] = PLACEHOLDER
        yield Call("Variable.get", [key], {}, place)
    for conn_id in conn_ids:
        call = Call("BaseHook.get_connection", [conn_id], {}, place)
        if (use := uses([call]).get(conn_id)) and use.kind in KINDS:
            rig.connect(conn_id, use.kind)
        yield call
    for refusal in error.refusals if isinstance(error, Refused) else ():
        if refusal.service in ADMINISTRATORS:
            yield Text(f"{refusal.service}://{refusal.target}", place)


def _clues_in(task: "Outline", place: Place) -> Iterator[Clue]:
    # An operator of the project's own is told apart by the provider's that it extends.
    yield Call(task.provider_class, [], task.texts, place)
    yield from (Text(task.texts[name], place) for name in task.template_fields if name in task.texts)
