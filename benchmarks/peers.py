"""dagrig beside pytest-airflow-in-a-box and the stock recipe. Run: python benchmarks/peers.py [PART...]

Every side runs the same DAG files, chains of TaskFlow tasks that pass a number on, and checks the last task's result.
The sides take turns, after one round that warms the disk caches.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

ROUNDS = 5
CHAIN = """
import pendulum
from airflow.sdk import DAG, task

with DAG("{name}", start_date=pendulum.datetime(2024, 1, 1), schedule=None) as dag:
    @task
    def step(number):
        return number + 1

    number = 0
    for index in range({tasks}):
        number = step.override(task_id=f"step_{{index + 1}}")(number)
"""
TIMER = """
import collections, json, pathlib
seconds = collections.Counter()
def pytest_runtest_logreport(report):
    seconds[report.nodeid] += report.duration
def pytest_sessionfinish():
    pathlib.Path("seconds.json").write_text(json.dumps(list(seconds.values())))
"""
STOCK_HOME = """
import os, subprocess, sys, tempfile
home = tempfile.TemporaryDirectory()
os.environ.update(AIRFLOW_HOME=home.name, AIRFLOW__CORE__LOAD_EXAMPLES="False")
os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = os.path.abspath("dags")
subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
sys.path.append(os.path.abspath("dags"))
"""
TESTS = {
    "dagrig": """
def test(rig, tasks):
    assert rig.run(f"chain_{tasks}").tasks[f"step_{tasks}"].xcom == tasks
""",
    "in-a-box": """
def test(dag_bag, run_dag, tasks):
    assert run_dag(dag_bag.dags[f"chain_{tasks}"]).xcoms[f"step_{tasks}"] == tasks
""",
    "stock": """
def test(tasks):
    assert __import__(f"chain_{tasks}").dag.test().state == "success"
""",
    "servers": """
def test(rig, tasks):
    rig.postgres.execute("create table brands as select 1 as id")
    rig.mongo.load("shop.brands", [{"id": 1}])
    rig.sftp.put("/outbox/brands.csv", "id")
    assert rig.run(f"chain_{tasks}").tasks[f"step_{tasks}"].xcom == tasks
""",
}
# The peers load no plugin that they do not need. dagrig loads all that its installation brings.
OURS = ["-p", "no:pytest_airflow_in_a_box", "-p", "no:timeout"]
OPTIONS = {
    "dagrig": OURS,
    "servers": OURS,
    "in-a-box": ["--disable-plugin-autoload", "-p", "pytest_airflow_in_a_box", "-p", "timeout", "--dag-folder=dags"],
    "stock": ["--disable-plugin-autoload"],
}
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTEST_ADDOPTS"}
PEERS = ("dagrig", "in-a-box", "stock")


class Project:
    def __init__(self, scratch, side, runs, other_files=0, imports=""):
        """One test for each entry of `runs`, which is the number of tasks in its DAG."""
        self.side = side
        self.path = Path(TemporaryDirectory(dir=scratch).name)
        (self.path / "dags").mkdir(parents=True)
        chains = {f"chain_{tasks}": tasks for tasks in runs} | {f"other_{number}": 4 for number in range(other_files)}
        for name, tasks in chains.items():
            (self.path / f"dags/{name}.py").write_text(imports + CHAIN.format(name=name, tasks=tasks))
        (self.path / "pyproject.toml").write_text("[tool.dagrig]\n")
        (self.path / "conftest.py").write_text(TIMER + STOCK_HOME * (side == "stock"))
        (self.path / "test_it.py").write_text(f"import pytest\n@pytest.mark.parametrize('tasks', {runs}){TESTS[side]}")

    def process(self, *options):
        """The seconds that a whole pytest process takes."""
        command = [sys.executable, "-m", "pytest", "-q", *OPTIONS[self.side], *options]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=self.path, env=ENVIRONMENT, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        return time.perf_counter() - start

    def tests(self):
        """The seconds that each test takes, with its set-up and tear-down."""
        self.process()
        return json.loads((self.path / "seconds.json").read_text())


def in_turn(measures, rounds=ROUNDS):
    taken = [{name: measure() for name, measure in measures.items()} for _ in range(rounds + 1)][1:]
    return {name: median(round[name] for round in taken) for name in measures}


def show(title, seconds, base="dagrig"):
    print(title)
    for name, value in seconds.items():
        print(f"  {name:24} {value * 1000:9.1f} ms  {value / seconds[base]:6.2f}x", flush=True)


def process(scratch):
    sides = {side: Project(scratch, side, [4]).process for side in (*PEERS, "servers")}
    sides["dagrig, 200 files"] = Project(scratch, "dagrig", [4], other_files=199).process
    show("A whole pytest process with one four-task test", in_turn(sides))


def further_run(scratch):
    projects = {side: Project(scratch, side, [4] * 4, other_files=199) for side in PEERS}
    measures = {side: lambda project=project: median(project.tests()[1:]) for side, project in projects.items()}
    show("Each further run, with 200 DAG files", in_turn(measures, rounds=2))


def further_task(scratch):
    for tasks, repeats, imports in ((4, 12, ""), (4, 12, "import pandas"), (100, 2, "")):

        def measure(project, tasks=tasks):
            seconds = project.tests()[2:]
            return (median(seconds[1::2]) - median(seconds[::2])) / (tasks - 1)

        projects = {side: Project(scratch, side, [1, 4, *[1, tasks] * repeats], imports=imports) for side in PEERS}
        measures = {side: lambda project=project: measure(project) for side, project in projects.items()}
        show(f"Each further task, in a DAG of {tasks} {imports}", in_turn(measures, rounds=3))


def watch(scratch):
    project = Project(scratch, "dagrig", [4])
    command = [sys.executable, "-m", "dagrig", "watch", "--", *OURS]
    with subprocess.Popen(command, cwd=project.path, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as watcher:

        def wait_for_result():
            assert "1 passed" in next(line for line in watcher.stdout if line.startswith("dagrig watch: round"))

        def save():
            time.sleep(2)
            start = time.perf_counter()
            with (project.path / "dags/chain_4.py").open("a") as file:
                file.write("number = 0\n")
            wait_for_result()
            return time.perf_counter() - start

        try:
            wait_for_result()
            seconds = in_turn({"dagrig": save, "in-a-box": Project(scratch, "in-a-box", [4]).process})
        finally:
            watcher.send_signal(signal.SIGINT)
    show("From saving a DAG file to the result", seconds)


def unused(scratch):
    project = Project(scratch, "dagrig", [4])
    (project.path / "test_it.py").write_text("import sys\ndef test():\n    assert 'airflow' not in sys.modules\n")
    seconds = in_turn({"without dagrig": lambda: project.process("-p", "no:dagrig"), "dagrig": project.process}, 21)
    show("A pytest run that does not use rig", seconds, base="without dagrig")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (process, further_run, further_task, watch, unused)}
    with TemporaryDirectory() as folder:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](folder)
