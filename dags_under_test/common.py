"""What the DAGs share: their start date, and the names that moved between Airflow 2.11 and 3."""

import pendulum

try:
    from airflow.sdk import DAG, Asset, dag, task
except ImportError:
    from airflow import DAG
    from airflow import Dataset as Asset
    from airflow.decorators import dag, task

try:
    from airflow.sdk import BaseHook
except ImportError:  # it moved in 3.1
    from airflow.hooks.base import BaseHook

__all__ = ["DAG", "START", "Asset", "BaseHook", "dag", "task"]

START = pendulum.datetime(2024, 1, 1, tz="Asia/Seoul")
