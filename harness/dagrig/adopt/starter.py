"""Writes a first test for each DAG."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

from dagrig.adopt.findings import UNKNOWN, Findings, Hints
from dagrig.report.masking import Masker


def write_starters(findings: Findings, folder: Path) -> dict[Path, bool]:
    """Each DAG's test file, and whether it was written now. One that is there is left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = {file.name for file in folder.glob("*/**/test_*.py")}  # pytest refuses two test files of one name
    files = {}
    for dag_id, source in sorted(findings.dags.items()):
        name = identifier(dag_id)
        while f"test_{name}.py" in taken:
            name += "_dag"
        file = folder / f"test_{name}.py"
        taken.add(file.name)
        try:
            with file.open("x", encoding="utf-8") as out:
                out.write(_starter(dag_id, name, findings.hints[source]))
            files[file] = True
        except FileExistsError:
            files[file] = False
    return files


def identifier(dag_id: str) -> str:
    return re.sub(r"\W", "_", dag_id).lower()


def _starter(dag_id: str, name: str, hints: Hints) -> str:
    seeds = [
        *(f'rig.http.serve({url}, "content")' for url in _literals(hints.urls)),
        *(f'rig.sftp.put({path}, "content")' for path in _literals(hints.remote_files)),
        *(f'rig.files.put({path}, "content")' for path in _literals(hints.awaited_files)),
    ] or ['rig.postgres.execute("CREATE TABLE ...")']
    checks = [f"assert len(rig.postgres.table({table})) == ..." for table in _literals(hints.tables)]
    lines = [
        "# Seed what the DAG reads:",
        *(f"# {seed}" for seed in seeds),
        "",
        f"rig.run({json.dumps(dag_id, ensure_ascii=False)})  # fails the test if a task fails",
        "",
        f"# Check what it leaves. `dagrig run {dag_id} --print-test` writes these lines for you.",
        *(f"# {check}" for check in checks),
    ]
    return f"def test_{name}(rig):\n" + "".join(f"    {line}\n" if line else "\n" for line in lines)


def _literals(texts: Iterable[str]) -> list[str]:
    return [json.dumps(Masker(())(text.replace(UNKNOWN, "...")), ensure_ascii=False) for text in sorted(texts)]
