"""Log the run in Postgres, through a connection."""

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.python import PythonOperator
from common import DAG, START


def insert_run(conn_id, ti, run_id):
    PostgresHook(conn_id).run(
        "INSERT INTO dag_run (dag_id, task_id, run_id, message) VALUES (%s, %s, %s, %s)",
        parameters=(ti.dag_id, ti.task_id, run_id, "훅으로 기록했습니다"),
    )


with DAG("run_log_hook", schedule=None, start_date=START):
    PythonOperator(task_id="insert", python_callable=insert_run, op_kwargs={"conn_id": "conn-db-postgres-custom"})
