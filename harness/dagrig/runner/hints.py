"""The remedies for failures whose cause is something that the test has not set up."""

import re
from collections.abc import Iterable

from dagrig.errors import suggest
from dagrig.runner.internals import AIRFLOW_2

_NO_CONNECTION = re.compile(r"The conn_id `(.+?)` isn't defined")
_NO_VARIABLE = re.compile(r"Variable (\S+) (?:does not exist|not found)|VARIABLE_NOT_FOUND.*?'key': '(.+?)'")
_NO_DAYS_AGO = "Airflow 3 has no days_ago. Use a fixed start_date, such as pendulum.datetime(2025, 1, 1)."
_GONE_IN_AIRFLOW_3 = {
    "schedule_interval": "Airflow 3 calls the schedule_interval argument `schedule`.",
    "days_ago": _NO_DAYS_AGO,
    "airflow.utils.dates": _NO_DAYS_AGO,
    "execution_date": "Airflow 3 has no execution_date. Use logical_date or data_interval_start.",
}


def hints_for(error: BaseException, connections: Iterable[str], variables: Iterable[str]) -> list[str]:
    text = _text_of(error)
    conn_ids, keys = missing_in(error)
    hints = [] if AIRFLOW_2 else [hint for name, hint in _GONE_IN_AIRFLOW_3.items() if name in text]
    for conn_id in conn_ids:
        kind = next((kind for kind in ("mongo", "sftp") if kind in conn_id.lower()), "postgres")
        hints.append(
            f"The connection id {conn_id!r} is not bound.{suggest(conn_id, connections)}\n"
            f'Add to [tool.dagrig.connections] in pyproject.toml: {_toml_key(conn_id)} = "{kind}" '
            f'(postgres, mongo, sftp, http or files), or to the test: rig.connect("{conn_id}", "{kind}")'
        )
    for key in keys:
        hints.append(
            f"The Variable {key!r} is not set.{suggest(key, variables)}\n"
            f'Add to [tool.dagrig.variables] in pyproject.toml: {_toml_key(key)} = "...", '
            f'or to the test: rig.variables["{key}"] = "..."'
        )
    return list(dict.fromkeys(hints))


def missing_in(error: BaseException) -> tuple[list[str], list[str]]:
    """The connection ids and the Variables that an error says are not there."""
    text = _text_of(error)
    return _NO_CONNECTION.findall(text), ["".join(groups) for groups in _NO_VARIABLE.findall(text)]


def _text_of(error: BaseException) -> str:
    return " ".join(str(link) for link in (error, error.__cause__, error.__context__) if link)


def _toml_key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'"{key}"'
