"""Mistake: `op_kwargs` passes `file_name` to a callable that takes `file_path`."""

from airflow.providers.standard.operators.python import PythonOperator
from common import DAG, START
from hooks.csv_postgres import CsvPostgresHook


def load(file_path, **context):
    CsvPostgresHook().load_csv("nshopping.search", file_path)


with DAG("wrong_keyword", schedule=None, start_date=START):
    PythonOperator(task_id="load", python_callable=load, op_kwargs={"file_name": "/opt/airflow/files/shop.csv"})
