"""What `--dagrig-record` writes, and the gate reads."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypedDict

from dagrig.data.pairing import row_text
from dagrig.data.snapshot import Snapshot, Stored
from dagrig.errors import DagrigError
from dagrig.report.plain import PlainRun

VERSION = 1
INDEX = "recording.json"
RUNS = "dagrig-runs"  # a JSON file for each test that ran a DAG, and a file of rows for each run

# How the gate steers the recorder on its sides.
ONLY_VARIABLE = "DAGRIG_RECORD_ONLY"  # a JSON file that lists the tests to run
PAGES_VARIABLE = "DAGRIG_RECORD_PAGES"  # set: keep what the HTML report shows, too


class Error(TypedDict):
    type: str
    message: str


class XCom(TypedDict):
    text: str
    types: dict[str, int]  # how many values of each it holds


class TaskRecord(TypedDict):
    id: str
    operator: str
    upstream: list[str]
    state: str
    tries: int
    error: Error | None
    xcoms: dict[str, XCom]


class Data(TypedDict):
    file: str
    datasets: list[dict[str, object]]


class RunRecord(TypedDict):
    dag: str
    state: str
    tasks: dict[str, TaskRecord]  # by name, in dependency order
    warnings: list[str]
    data: Data | None  # of the runs of one call, only the last that no task triggered has it


class ScenarioRecord(TypedDict):
    runs: dict[str, RunRecord]  # by DAG id and occurrence: "load#1"
    import_errors: dict[str, Error]
    spans: dict[str, tuple[float, float, float]]  # each clock's start, end, and the real seconds it may drift by
    literals: dict[str, str]  # what the ids, ports and paths of this process stand for
    pages: list[PlainRun]


class Outcome(TypedDict):
    outcome: str
    message: str


def empty_scenario() -> ScenarioRecord:
    return {"runs": {}, "import_errors": {}, "spans": {}, "literals": {}, "pages": []}


def scenario_file(folder: Path, test: str) -> Path:
    return folder / RUNS / f"{hashlib.sha256(test.encode(errors='replace')).hexdigest()[:24]}.json"


@dataclass(frozen=True)
class Recording:
    folder: Path
    now: str | None
    packages: dict[str, str]
    tests: dict[str, Outcome]
    finished: bool

    @classmethod
    def read(cls, folder: Path) -> "Recording":
        try:
            index = json.loads((folder / INDEX).read_text("utf-8"))
            if (version := index.pop("version")) != VERSION:
                raise DagrigError(f"{folder} is a recording in format {version}, not {VERSION}. Record it again.")
            return cls(folder, **index)
        except (OSError, ValueError, KeyError, TypeError):
            raise DagrigError(f"{folder} holds no recording. Make one with: pytest --dagrig-record={folder}") from None

    def outcome(self, test: str) -> str:
        return self.tests[test]["outcome"] if test in self.tests else "not collected"

    def scenario(self, test: str) -> ScenarioRecord:
        file = scenario_file(self.folder, test)
        return json.loads(file.read_text("utf-8")) if file.exists() else empty_scenario()

    def texts(self, test: str) -> Iterator[str]:
        """All that a test's runs left."""
        for run in self.scenario(test)["runs"].values():
            yield from (xcom["text"] for task in run["tasks"].values() for xcom in task["xcoms"].values())
            if run["data"]:
                snapshot = self.snapshot(run["data"])
                for dataset in snapshot.datasets.values():
                    yield from (dataset.name, *chain(*dataset.columns.items(), *dataset.traits.items()))
                    yield from map(row_text, snapshot.lines(dataset))

    def snapshot(self, data: Data) -> Snapshot:
        stored = (Stored(**each) for each in data["datasets"])  # type: ignore[arg-type]
        return Snapshot.of(self.folder / RUNS / data["file"], stored)
