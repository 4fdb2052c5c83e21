"""Log the run in Postgres, with the address and the login written in the code."""

from contextlib import closing

import psycopg2
from airflow.providers.standard.operators.python import PythonOperator
from common import DAG, START


def insert_run(host, port, database, user, password, ti, run_id):
    connection = psycopg2.connect(host=host, port=port, dbname=database, user=user, password=password)
    with closing(connection), connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO dag_run (dag_id, task_id, run_id, message) VALUES (%s, %s, %s, %s)",
            (ti.dag_id, ti.task_id, run_id, "직접 접속해서 기록했습니다"),
        )
        connection.commit()


with DAG("run_log_direct", schedule=None, start_date=START):
    PythonOperator(
        task_id="insert",
        python_callable=insert_run,
        op_args=["172.28.0.3", "5432", "shop", "shop", "shop"],
    )
