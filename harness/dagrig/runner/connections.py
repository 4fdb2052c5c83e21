"""Answers Airflow's look-ups of connection ids, starting a server the first time that a DAG asks for it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from airflow.secrets.environment_variables import EnvironmentVariablesBackend

from dagrig.runner.internals import patch

Lookup = Callable[[str], dict[str, Any] | None]
_lookups: list[Lookup] = []


def install() -> None:
    # This backend comes first in every context: DAG files, tasks, templates, triggers and the Execution API.
    patch(EnvironmentVariablesBackend, "get_conn_value", _get_connection)


@contextmanager
def answered_by(lookup: Lookup) -> Iterator[None]:
    _lookups.append(lookup)
    try:
        yield
    finally:
        _lookups.remove(lookup)


def _get_connection(original: Callable[..., Any], backend: Any, conn_id: str, *args: Any, **kwargs: Any) -> Any:
    fields = _lookups[-1](conn_id) if _lookups else None
    if fields is None:
        return original(backend, conn_id, *args, **kwargs)
    return json.dumps({"conn_type": "generic"} | fields, default=str)
