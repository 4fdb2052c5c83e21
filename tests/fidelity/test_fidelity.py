"""dagrig reaches the states, try counts and XComs that a real scheduler and triggerer do."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from sdk import AIRFLOW_3

from dagrig.config import Settings
from dagrig.sandbox.clock.clock import Clock
from dagrig.services.pool import Pool

pytestmark = pytest.mark.fidelity
HERE = Path(__file__).parent
WAITS = ("times_out", "soft_fails", "waits_for_a_sibling", "passes_dagrun_timeout")
DAG_IDS = [
    *(f"{mode}_{wait}" for mode in ("poke", "reschedule", "deferred") for wait in WAITS),
    *("retries_succeed", "retries_run_out", "no_retry_after_giving_up", "execution_timeouts", "backoff_times_out"),
    *("deferred_time_sensor", "clean_up_hides_a_failure", "branch_and_rules", "mapped_naps"),
    *("globals_are_not_shared", "triggers_and_waits", "deferred_execution_timeout"),
]
UNDER_DAGRIG = """
import json, pathlib, sys
from dagrig.config import Settings
from dagrig.session import Session

file, *dag_ids = sys.argv[1:]
results = {}
with Session(Settings.from_table(pathlib.Path.cwd(), {})) as session:
    for dag_id in dag_ids:
        with session.rig() as rig:
            run = rig.run(dag_id, expect=None)
        tasks = {task.name: [task.state, task.tries, task.xcom] for task in run.instances}
        results[dag_id] = {"state": run.state, "tasks": tasks}
pathlib.Path(file).write_text(json.dumps(results))
"""


def stop(process):
    family = [process, *process.children(recursive=True)]
    for member in family:
        member.kill()
    psutil.wait_procs(family)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    shutil.copytree(HERE / "dags", home / "dags")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:
        pool = Pool(Settings.from_table(home, {}), Clock())
        stack.callback(pool.close)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
            "AIRFLOW_HOME": str(home),
            "FIDELITY_FOLDER": str(home),
            "AIRFLOW_CONN_FS_DEFAULT": '{"conn_type": "fs", "extra": {"path": "/"}}',
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": pool.get("postgres").url.replace("://", "+psycopg2://", 1),
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__PARALLELISM": "12",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "AIRFLOW__API_AUTH__JWT_SECRET": os.urandom(32).hex(),
            "AIRFLOW__SCHEDULER__TRIGGER_TIMEOUT_CHECK_INTERVAL": "1",
        }
        log = stack.enter_context((home / "airflow.log").open("w"))

        def start(*command):
            process = psutil.Popen([sys.executable, *command], env=environment, stdout=log, stderr=log, cwd=home)
            stack.callback(lambda: process.poll() is None and stop(process))
            return process

        assert start("-m", "airflow", "db", "migrate").wait() == 0
        parts = ["scheduler --skip-serve-logs", "triggerer --skip-serve-logs"]
        if AIRFLOW_3:
            start("-m", "airflow", "api-server", "--apps", "execution", "--host", "127.0.0.1", "--port", str(port))
            health = ["curl", "-sf", "--retry", "60", "--retry-delay", "2", "--retry-all-errors"]
            subprocess.run([*health, f"http://127.0.0.1:{port}/execution/health"], check=True)
            parts.append("dag-processor")
        for part in parts:
            start("-m", "airflow", *part.split())
        assert start(HERE / "read_results.py", "results.json", *DAG_IDS).wait(timeout=900) == 0
    return json.loads((home / "results.json").read_text())


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    file = tmp_path_factory.mktemp("dagrig") / "results.json"
    subprocess.run([sys.executable, "-c", UNDER_DAGRIG, file, *DAG_IDS], cwd=HERE, check=True)
    return json.loads(file.read_text())


@pytest.mark.parametrize("dag_id", DAG_IDS)
def test_both_reach_the_same_end(simulated, real, dag_id):
    assert simulated[dag_id] == real[dag_id]
