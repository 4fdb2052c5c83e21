"""What one task or test does to the process reaches no other, as if each had its own."""

import io
import logging
import multiprocessing
import os
import signal
import socket
import sys
import time

import pytest
from sdk import DAG, RELEASE, START, task


def settings():
    mask = os.umask(0o22)
    os.umask(mask)
    silent = logging.root.manager.disable
    return [mask, socket.getdefaulttimeout(), "/opt/airflow/lib" in sys.path, time.tzname[0], silent]


def test_the_interpreters_settings_are_put_back(rig):
    def meddle():
        os.umask(0o77)
        socket.setdefaulttimeout(5)
        sys.path.append("/opt/airflow/lib")
        os.environ["TZ"] = "KST-9"
        time.tzset()
        logging.basicConfig(filename="/tmp/all.log", level=logging.ERROR, force=True)
        logging.disable()
        sys.stdout = io.TextIOWrapper(sys.stdout.buffer)

    with DAG("meddling", start_date=START, schedule=None) as dag:
        task(meddle)() >> task(settings)() >> task(lambda: logging.info("heard"), task_id="talk")()
    before = settings()

    tasks = rig.run(dag).tasks

    assert tasks["settings"].xcom == before == settings()
    assert "heard" in tasks["talk"].log


@pytest.mark.parametrize("turn", [1, 2])
def test_a_log_file_is_opened_anew_in_each_task_and_test(rig, turn):
    def work():
        log = logging.getLogger("etl")
        log.addHandler(logging.FileHandler("/opt/airflow/logs/etl.log"))
        log.warning("turn %d", turn)

    with DAG("logging", start_date=START, schedule=None) as dag:
        task(work)() >> task(work)()

    rig.run(dag)

    assert rig.files.read("/opt/airflow/logs/etl.log") == f"turn {turn}\n".encode() * 2


def test_a_pool_of_processes_starts_and_ends(rig):
    def work():
        with multiprocessing.get_context("fork").Pool(8) as pool:
            for _ in range(7):  # so that every worker must have started
                pool.apply_async(signal.pause)
            return pool.map_async(abs, [-1, -2]).get(timeout=60)

    with DAG("pool", start_date=START, schedule=None) as dag:
        task(work)()

    assert rig.run(dag).tasks["work"].xcom == [1, 2]


def test_each_try_starts_as_if_just_imported(project):
    project.write(
        {
            "pyproject.toml": '[tool.dagrig.hosts]\ndb = { service = "postgres", user = "u", password = "p" }\n',
            "dags/helpers/__init__.py": "",
            "dags/helpers/early.py": "seen = []",
            "dags/helpers/late.py": "seen = []",
            "dags/helpers/db.py": """
                import psycopg2

                class Db:
                    def __init__(self):
                        self.connection = psycopg2.connect("postgresql://u:p@db/postgres")
                        self.run = self.connection.cursor().execute

                db = Db()
                db.run("SELECT FROM orders")
            """,
            "dags/counting.py": """
                import time
                from airflow.decorators import dag, task
                from helpers import early

                @task
                def count():
                    from helpers import late
                    early.seen.append(1)
                    late.seen.append(1)
                    time.sleep(60)
                    import helpers.late
                    return len(early.seen), len(helpers.late.seen)

                @dag(schedule=None)
                def counting():
                    [count(), count()] >> count()

                counting()
            """,
            "dags/uncommitted.py": """
                from airflow.decorators import dag, task
                from helpers.db import db

                @task
                def forget_to_commit():
                    db.run("TRUNCATE orders")

                @task
                def commit():
                    db.connection.commit()

                @dag(schedule=None)
                def uncommitted():
                    forget_to_commit() >> commit()

                uncommitted()
            """,
            "dags/retried.py": """
                from airflow import DAG
                from airflow.models import BaseOperator

                class Collect(BaseOperator):
                    def __init__(self, **options):
                        super().__init__(**options)
                        self.rows = []

                    def execute(self, context):
                        self.rows.append(context["ti"].try_number)
                        assert self.rows[-1] == 2
                        return self.rows

                with DAG("retried", schedule=None):
                    Collect(task_id="collect", retries=1)
            """,
            "dags/configured.py": """
                from airflow import DAG

                dag = DAG("configured", description=open("/opt/airflow/about").read(), schedule=None)
            """,
            "test_dags.py": """
                import pytest

                def test_globals(rig):
                    assert [list(task.xcom) for task in rig.run("counting").tasks.values()] == [[1, 1]] * 3

                def test_fields(rig):
                    assert rig.run("retried").tasks["collect"].xcom == [2]

                def test_connections(rig):
                    rig.postgres.load("orders", [{"id": "1"}])
                    rig.run("uncommitted")
                    assert len(rig.postgres.table("orders")) == 1

                def test_a_failed_import_is_tried_again(rig):
                    with pytest.raises(AssertionError, match="about"):
                        rig.dags["configured"]
                    rig.files.put("/opt/airflow/about", "now there")
                    assert rig.dags["configured"].description == "now there"
            """,
        }
    )

    project.pytest().assert_outcomes(passed=4)


def test_a_task_that_ends_its_process_fails_alone(rig):
    with DAG("exiting", start_date=START, schedule=None) as dag:
        task(lambda: os._exit(3), task_id="exit", retries=1)()

    ended = rig.run(dag, expect="failed").tasks["exit"]

    assert ended.tries == (1 if RELEASE == (3, 0) else 2)  # its supervisor reports a failure, with no retry
