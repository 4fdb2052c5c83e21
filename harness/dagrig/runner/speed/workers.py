"""Builds once, in the test's process, what Airflow 3 would build again in every worker."""

from functools import cache

from airflow.sdk.execution_time import comms


def install() -> None:
    comms.TypeAdapter = cache(comms.TypeAdapter)
    comms.TypeAdapter(comms.ToTask)
