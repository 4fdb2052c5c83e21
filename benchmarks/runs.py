"""Long waits, long sessions, wide DAGs and parallel suites. Run: python benchmarks/runs.py [PART...]"""

import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from dagrig.config import find_settings
from dagrig.session import Session

ROOT = Path(__file__).parents[1]
SUITE = """
from pathlib import Path
import pytest

@pytest.mark.parametrize("number", range(200))
def test(rig, number):
    rig.postgres.execute(Path("fixtures/shop.sql"))
    rig.sftp.put("/outbox/shop.csv", Path("fixtures/shop.csv"))
    rig.run("shop_ingest", logical_date="2025-01-01")
    rig.postgres.table("nshopping.search").assert_matches("fixtures/shop.csv")
    assert len(rig.mongo.collection("shop.brand_counts")) == 5
"""


def new_dag(name):
    from airflow.sdk import DAG

    return DAG(name, start_date=datetime(2024, 1, 1, tzinfo=UTC), schedule=None)


def seconds(session, dag, prepare=lambda rig: None, expect="success"):
    with session.rig() as rig:
        prepare(rig)
        start = time.perf_counter()
        rig.run(dag, expect=expect)
        return time.perf_counter() - start


def timeouts(session):
    from airflow.providers.sftp.sensors.sftp import SFTPSensor

    print("The default seven-day timeout of an SFTPSensor, against a run in which the file is there")
    for name, mode in {"poke": {}, "reschedule": {"mode": "reschedule"}, "deferrable": {"deferrable": True}}.items():
        with new_dag(name) as dag:
            SFTPSensor(task_id="wait", path="/in.csv", **mode)
        rounds = [
            (seconds(session, dag, lambda rig: rig.sftp.put("/in.csv", "")), seconds(session, dag, expect="failed"))
            for _ in range(8)
        ]
        present, absent = map(median, zip(*rounds[1:], strict=True))
        print(f"  {name:11} {absent * 1000:5.0f} ms against {present * 1000:4.0f} ms  {absent / present:.1f}x")


def thousand(session):
    taken, memory = [], []
    for _ in range(1000):
        taken.append(seconds(session, "hello"))
        memory.append(psutil.Process().memory_info().rss / 2**20)
    print("1,000 runs in one process")
    print(f"  first hundred {median(taken[:100]) * 1000:.1f} ms each, last {median(taken[-100:]) * 1000:.1f} ms")
    print(f"  memory after 100: {memory[99]:.0f} MB, after 1,000: {memory[-1]:.0f} MB")


def mapped(session):
    from airflow.sdk import task

    print("Mapped tasks")
    for count in (10, 100, 1000):
        with new_dag("mapped") as dag:
            numbers = task(lambda count: list(range(count)), task_id="numbers")(count)
            task(lambda all: sum(all), task_id="total")(task(lambda n: n, task_id="each").expand(n=numbers))
        taken = seconds(session, dag)
        print(f"  {count:5}: {taken:5.1f} s, {taken / (count + 2) * 1000:.0f} ms a task", flush=True)


def parallel(session):
    def suite(*options):
        start = time.perf_counter()
        command = [sys.executable, "-m", "pytest", "-q", "-c", ROOT / "pyproject.toml", file, *options]
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
        return time.perf_counter() - start

    with TemporaryDirectory() as folder:
        file = Path(folder, "test_suite.py")
        file.write_text(SUITE)
        alone, shared = suite(), suite("-n", "2")
    print(f"200 scenarios: {alone:.1f} s, with -n 2 {shared:.1f} s  {alone / shared:.2f}x")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (timeouts, thousand, mapped, parallel)}
    with Session(find_settings(ROOT)) as session:
        session.warm_up()
        for chosen in sys.argv[1:] or parts:
            parts[chosen](session)
