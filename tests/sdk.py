"""The names that DAGs made in tests need, on Airflow 2 and 3."""

from datetime import UTC, datetime

import airflow
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from packaging.version import Version

RELEASE = Version(airflow.__version__).release[:2]
AIRFLOW_3 = RELEASE >= (3, 0)
START = datetime(2024, 1, 1, tzinfo=UTC)

if AIRFLOW_3:
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sdk import DAG, Asset, BaseOperator, Param, Variable, task, task_group
else:
    from airflow import DAG
    from airflow import Dataset as Asset
    from airflow.decorators import task, task_group
    from airflow.models import BaseOperator, Param, Variable
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator

try:
    from airflow.sdk import BaseHook
except ImportError:
    from airflow.hooks.base import BaseHook
