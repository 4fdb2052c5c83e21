"""Answers Airflow's look-ups of connection ids, starting a server the first time that a DAG asks for it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from airflow.secrets.environment_variables import EnvironmentVariablesBackend

from dagrig.runner.internals import patch

Lookup = Callable[[str], dict[str, Any] | None]
_listeners: list[tuple[Lookup, Callable[[str], object]]] = []


def install() -> None:
    # This backend comes first in every context: DAG files, tasks, templates, triggers and the Execution API.
    patch(EnvironmentVariablesBackend, "get_conn_value", _get_connection)
    patch(EnvironmentVariablesBackend, "get_variable", _get_variable)


@contextmanager
def answered_by(lookup: Lookup, on_variable: Callable[[str], object]) -> Iterator[None]:
    _listeners.append((lookup, on_variable))
    try:
        yield
    finally:
        _listeners.pop()


def _get_connection(original: Callable[..., Any], backend: Any, conn_id: str, *args: Any, **kwargs: Any) -> Any:
    fields = _listeners[-1][0](conn_id) if _listeners else None
    if fields is None:
        return original(backend, conn_id, *args, **kwargs)
    return json.dumps({"conn_type": "generic"} | fields, default=str)


def _get_variable(original: Callable[..., Any], backend: Any, key: str, *args: Any, **kwargs: Any) -> Any:
    if _listeners:
        _listeners[-1][1](key)
    return original(backend, key, *args, **kwargs)
