"""The names that DAGs made in tests need, on Airflow 2 and 3."""

import airflow

AIRFLOW_3 = not airflow.__version__.startswith("2.")

if AIRFLOW_3:
    from airflow.sdk import DAG, Asset, Param, Variable, task, task_group
else:
    from airflow import DAG
    from airflow import Dataset as Asset
    from airflow.decorators import task, task_group
    from airflow.models import Param, Variable

try:
    from airflow.sdk import BaseHook
except ImportError:
    from airflow.hooks.base import BaseHook

__all__ = ["AIRFLOW_3", "DAG", "Asset", "BaseHook", "Param", "Variable", "task", "task_group"]
