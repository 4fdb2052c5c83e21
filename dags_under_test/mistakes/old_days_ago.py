"""Mistake on Airflow 3, which removed `days_ago`: this file cannot be imported there."""

from airflow.providers.standard.operators.python import PythonOperator
from airflow.utils.dates import days_ago
from common import DAG

with DAG("old_days_ago", schedule=None, start_date=days_ago(2)):
    PythonOperator(task_id="report", python_callable=lambda: "done")
