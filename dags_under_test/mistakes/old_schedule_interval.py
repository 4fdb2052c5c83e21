"""Mistake on Airflow 3, which removed `schedule_interval`: this file cannot be imported there."""

from airflow.providers.standard.operators.python import PythonOperator
from common import DAG, START

with DAG("old_schedule_interval", schedule_interval="@daily", start_date=START, catchup=False):
    PythonOperator(task_id="report", python_callable=lambda: "done")
