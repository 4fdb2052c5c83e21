"""The gate's second look at UUIDs, on recordings that are written here and not by a run."""

import json
from hashlib import md5
from uuid import UUID, uuid4

from dagrig.gate import gate, recording
from dagrig.gate.accepted import Accepted
from dagrig.gate.installed import Packages
from dagrig.gate.recording import Recording


def record(folder, release):
    """One task, with a random UUID and one that the release works out."""
    values = {"random": uuid4(), "derived": UUID(bytes=md5(release.encode()).digest(), version=4)}
    xcoms = {key: {"text": str(value), "types": {"str": 1}} for key, value in values.items()}
    task = {"id": "t", "operator": "", "upstream": [], "state": "success", "tries": 1, "error": None, "xcoms": xcoms}
    run = {"dag": "d", "state": "success", "tasks": {"t": task}, "warnings": [], "data": None}
    file = recording.scenario_file(folder, "test")
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(recording.empty_scenario() | {"runs": {"d#1": run}}))
    return Recording(folder, None, {}, {"test": {"outcome": "passed", "message": ""}}, True)


def test_a_uuid_that_the_base_gives_twice_is_data(tmp_path, monkeypatch):
    def sides(self, pythons, only=None):
        return [record(tmp_path / uuid4().hex, name) for name in pythons]

    monkeypatch.setattr(gate, "current", lambda project: Packages({}, {}, {}))
    monkeypatch.setattr(gate.Resolver, "move", lambda self, packages, asked: packages)
    monkeypatch.setattr(gate, "build", lambda *_: None)
    monkeypatch.setattr(gate.Sides, "record", sides)
    (project := tmp_path / "project").mkdir()
    (project / "pyproject.toml").touch()
    judge = gate.Gate(project, Accepted.read(project / "accepted.toml"), tmp_path, print, print)

    judge.upgrade([], ["library==2"], [])

    assert [cause.title for cause in judge.verdict.changes] == ["XCom derived of d.t changed"]
