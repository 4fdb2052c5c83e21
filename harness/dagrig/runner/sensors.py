"""Which waits may skip pokes: those that run none of the user's code, and whose answer only someone else can change."""

import re
from typing import Any

_WATCHERS = {
    *("FileSensor", "SFTPSensor", "MongoSensor", "SqlSensor", "ExternalTaskSensor"),
    *("FileTrigger", "SFTPTrigger", "MongoTrigger", "WorkflowTrigger", "DagStateTrigger"),
}
_USER_CODE = ("python_callable", "success", "failure", "execution_date_fn")
_CODE_AT_EVERY_START = ("on_execute_callback", "_pre_execute_hook")
_VOLATILE = re.compile(
    r"\b(now|utcnow|today|random|rand|uuid\w*|current_\w+|localtime\w*|CLUSTER_TIME|where\W*:)", re.I
)
_WRITES = re.compile(r"\b(insert|update|delete|merge|call|do|create|into|tablesample)\b", re.I)
_CALLS = re.compile(r"(\w+)\s*\(")
_PURE_CALLS = {
    *("count", "sum", "min", "max", "avg", "coalesce", "nullif", "cast", "date", "date_trunc", "lower", "upper"),
    *("select", "from", "where", "exists", "in", "and", "or", "not", "as", "on", "join", "any", "all", "filter"),
}


def only_watches(waiter: Any, method: str) -> bool:
    """Is this sensor's `poke`, or this trigger's `run`, Airflow's own look at data?"""
    kind = type(waiter)
    return (
        kind.__name__ in _WATCHERS
        and getattr(getattr(waiter, method), "__module__", "").startswith("airflow.")
        and kind.__module__.startswith("airflow.")
        and not any(getattr(waiter, name, None) for name in _USER_CODE)
        and getattr(getattr(waiter, "selector", None), "__module__", None) in (None, "operator")
        and _only_reads(str(getattr(waiter, "sql", "")))
        and not _VOLATILE.search(str(getattr(waiter, "query", "")))
    )


def restarts_alike(task: Any) -> bool:
    """A rescheduled sensor runs its callbacks and renders its templates again before every poke."""
    templates = str([getattr(task, name, None) for name in task.template_fields])
    has_own_code = task.dag.user_defined_macros or task.dag.user_defined_filters
    return not (
        any(getattr(task, name, None) for name in _CODE_AT_EVERY_START)
        or ("{" in templates and (has_own_code or _VOLATILE.search(templates) or "start_date" in templates))
    )


def keeps_its_interval(sensor: Any, interval: float) -> bool:
    return not sensor.exponential_backoff or (sensor.max_wait and interval >= sensor.max_wait.total_seconds())


def _only_reads(sql: str) -> bool:
    calls = {name.lower() for name in _CALLS.findall(sql)}
    return calls <= _PURE_CALLS and not _WRITES.search(sql) and not _VOLATILE.search(sql)
