"""Mistake: generated INSERT statements are written with no semicolon between them."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from common import DAG, START, task

with DAG("no_semicolons", schedule=None, start_date=START, template_searchpath="/tmp"):

    @task
    def write():
        with open("/tmp/inserts.sql", "w") as script:
            for page in ("Busan", "Seoul"):
                script.write(f"INSERT INTO pageviews VALUES ('{page}', 0, '2025-01-01')\n")

    write() >> SQLExecuteQueryOperator(task_id="store", conn_id="postgres_default", sql="inserts.sql")
