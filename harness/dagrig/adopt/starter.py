"""Writes a first test for each DAG."""

from collections.abc import Iterable
from pathlib import Path

from dagrig.adopt.findings import UNKNOWN, Findings
from dagrig.report.literals import identifier, literal
from dagrig.report.masking import Masker


def write_starters(findings: Findings, folder: Path, schema: str) -> dict[Path, bool]:
    """Each DAG's test file, and whether it was written now. One that is there is left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    taken = {file.name for file in folder.glob("*/**/test_*.py")}  # pytest refuses two test files of one name
    files = {}
    for dag_id in sorted(findings.dags):
        name = identifier(dag_id)
        while f"test_{name}.py" in taken:
            name += "_dag"
        file = folder / f"test_{name}.py"
        taken.add(file.name)
        try:
            with file.open("x", encoding="utf-8") as out:
                out.write(_starter(dag_id, name, findings, schema))
            files[file] = True
        except FileExistsError:
            files[file] = False
    return files


def _starter(dag_id: str, name: str, findings: Findings, schema: str) -> str:
    hints = findings.hints[findings.dags[dag_id]]
    kinds = {findings.connections[conn_id].kind for conn_id in hints.conn_ids}
    tables = f"rig.postgres.execute({literal(Path(schema))})"
    seeds = [
        *[tables] * ("postgres" in kinds),
        *['rig.mongo.load("database.collection", [{"field": "value"}])'] * ("mongo" in kinds),
        *(f'rig.http.serve({url}, "content")' for url in _literals(hints.urls)),
        *(f'rig.sftp.put({path}, "content")' for path in _literals(hints.remote_files)),
        *(f'rig.files.put({path}, "content")' for path in _literals(hints.awaited_files)),
    ] or [tables]
    checks = [f"assert len(rig.postgres.table({table})) == ..." for table in _literals(hints.tables)]
    lines = [
        "# The servers start empty. Seed what the DAG needs:",
        *(f"# {seed}" for seed in seeds),
        "",
        f"rig.run({literal(dag_id)})  # fails the test if a task fails",
        "",
        f"# Check what it leaves. `dagrig run {dag_id} --print-test` writes these lines for you.",
        *(f"# {check}" for check in checks),
    ]
    imports = "# from pathlib import Path\n\n\n" * (tables in seeds)
    return f"{imports}def test_{name}(rig):\n" + "".join(f"    {line}\n" if line else "\n" for line in lines)


def _literals(texts: Iterable[str]) -> list[str]:
    return [literal(Masker(())(text.replace(UNKNOWN, "<...>"))) for text in sorted(texts)]
