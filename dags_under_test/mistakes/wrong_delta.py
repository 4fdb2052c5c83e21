"""Reports at six wait for the export at four. One looks back an hour, where there is no run; the other, two."""

from datetime import timedelta

from airflow import __version__
from common import DAG, START, task

if __version__.startswith("2."):
    from airflow.sensors.external_task import ExternalTaskSensor
else:
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

with DAG("early_export", schedule="0 4 * * *", start_date=START, catchup=False):
    task(lambda: "exported", task_id="export")()

for name, hours in ("wrong_delta", 1), ("right_delta", 2):
    with DAG(name, schedule="0 6 * * *", start_date=START, catchup=False):
        ExternalTaskSensor(
            task_id="wait", external_dag_id="early_export", execution_delta=timedelta(hours=hours), timeout=6 * 3600
        )
