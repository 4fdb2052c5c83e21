"""Greet someone, with an operator from plugins/."""

from common import DAG, START
from operators.hello import HelloOperator

with DAG("hello", schedule=None, start_date=START, params={"name": "Airflow"}):
    HelloOperator(task_id="greet", name="{{ params.name }}")
