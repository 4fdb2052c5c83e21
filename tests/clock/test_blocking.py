"""Tasks that wait in real time: for a lock, for a statement, or for their own pokes."""

import subprocess
import time
from datetime import timedelta

import psycopg
import psycopg2
import pytest
from sdk import DAG, START, task

INSERT = "INSERT INTO orders VALUES (1)"


def through(driver):
    def execute(url, sql):
        with driver.connect(url) as connection:
            connection.cursor().execute(sql)

    return execute


CLIENTS = {
    "psycopg": through(psycopg),
    "psycopg2": through(psycopg2),
    "psql": lambda url, sql: subprocess.run(["psql", url, "-c", sql], check=True),
}


def holding_a_lock(url):
    with psycopg2.connect(url) as connection:
        connection.cursor().execute("TRUNCATE orders")
        for _ in range(10):
            time.sleep(60)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.needs("psql")
def test_a_lock_that_a_sleeping_task_holds_is_waited_for_on_the_clock(rig, client):
    rig.postgres.execute("CREATE TABLE orders (id int)")
    url = rig.postgres.url
    with DAG("locking", start_date=START, schedule=None) as dag:
        task(holding_a_lock, priority_weight=2)(url)
        for name in "first", "second":
            task(CLIENTS[client], task_id=name)(url, INSERT)
        task(CLIENTS[client], task_id="hasty", execution_timeout=timedelta(minutes=3))(url, "SELECT FROM orders")

    tasks = rig.run(dag, expect="failed").tasks

    assert len(rig.postgres.table("orders")) == 2
    assert [round(tasks[name].elapsed / timedelta(minutes=1)) for name in ("first", "second", "hasty")] == [10, 10, 3]
    assert type(tasks["hasty"].error).__name__ == "AirflowTaskTimeout"


def test_a_leaked_transaction_ends_with_its_task_while_a_sleeper_keeps_its_own(rig):
    rig.postgres.execute("CREATE TABLE orders (id int)")
    url, left_open = rig.postgres.url, []

    def leak():
        left_open.append(psycopg2.connect(url))
        left_open[-1].cursor().execute("SELECT FROM orders")

    def poll():
        with psycopg2.connect(url) as connection:
            for _ in range(2):
                connection.cursor().execute("SELECT 1")
                time.sleep(60)

    with DAG("leaking", start_date=START, schedule=None) as dag:
        task(poll, priority_weight=9)()
        task(leak)() >> task(CLIENTS["psycopg2"])(url, "SET lock_timeout = '5s'; DROP TABLE orders")

    assert rig.run(dag).outcome == "success"


def test_execution_timeout_ends_a_slow_statement(rig):
    with DAG("slow", start_date=START, schedule=None) as dag:
        slow = task(CLIENTS["psycopg2"], task_id="slow", execution_timeout=timedelta(seconds=0.3))
        slow(rig.postgres.url, "SELECT pg_sleep(3600)")

    assert type(rig.run(dag, expect="failed").tasks["slow"].error).__name__ == "AirflowTaskTimeout"


def test_each_poke_has_the_whole_limit(project):
    project.write(
        {
            "pyproject.toml": "[tool.dagrig]\ntask_limit = 3\n",
            "test_pokes.py": """
                from threading import Event

                from airflow import DAG
                from airflow.decorators import task

                def test_pokes(rig):
                    with DAG("pokes", schedule=None) as dag:
                        task.sensor(lambda: Event().wait(0.4), task_id="wait", timeout=600, soft_fail=True)()
                    rig.run(dag, expect="skipped")
            """,
        }
    )

    project.pytest().assert_outcomes(passed=1)
