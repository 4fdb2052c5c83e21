"""Each command on a small and a large input, in wall seconds. Run: python benchmarks/commands.py"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

DAG = """
from airflow import DAG
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

with DAG("copy_{number}"):
    SQLExecuteQueryOperator(task_id="copy", conn_id="warehouse", sql="CREATE TABLE copied AS TABLE items")
"""
TEST = """
import pytest

@pytest.mark.parametrize("number", range({runs}))
def test_copy(rig, number):
    rig.postgres.execute("CREATE TABLE items AS SELECT 1 AS id")
    rig.run("copy_0")
"""
SIZES = {"small": (1, 10, 5), "large": (200, 100_000, 200)}  # DAG files, rows, runs
RUN = "dagrig run copy_0 --load items=items.csv"
COMMANDS = [
    "dagrig --help",
    "dagrig init",
    "dagrig run",
    RUN,
    f"{RUN} --report run.html",
    f"{RUN} --print-test",
    "dagrig doctor",
    "pytest test_many.py",
    "pytest test_many.py --dagrig-report=many.html",
]


def timings(files, rows, runs):
    with TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "dags").mkdir()
        for number in range(files):
            (project / f"dags/copy_{number}.py").write_text(DAG.format(number=number))
        (project / "items.csv").write_text("id,title\n" + "".join(f"{row},item {row}\n" for row in range(rows)))
        (project / "test_many.py").write_text(TEST.format(runs=runs))
        for command in COMMANDS:
            started = time.perf_counter()
            subprocess.run([sys.executable, "-m", *command.split()], cwd=project, check=True, capture_output=True)
            yield time.perf_counter() - started


def main():
    for name, (files, rows, runs) in SIZES.items():
        print(f"{name}: {files} DAG files, {rows:,} rows, {runs} test runs")
    columns = [list(timings(*size)) for size in SIZES.values()]
    print(f"\n{'':60}{'small':>8}{'large':>8}")
    for command, small, large in zip(COMMANDS, *columns, strict=True):
        print(f"{command:60}{small:8.2f}{large:8.2f}")


if __name__ == "__main__":
    main()
