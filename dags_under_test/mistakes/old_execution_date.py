"""Mistake on Airflow 3, which removed `execution_date`: the file is imported, and the task fails."""

from airflow.providers.standard.operators.python import PythonOperator
from common import DAG, START


def report(**context):
    print(f"Reporting on {context['execution_date']}")
    return "done"


with DAG("old_execution_date", schedule="@daily", start_date=START, catchup=False):
    PythonOperator(task_id="report", python_callable=report)
