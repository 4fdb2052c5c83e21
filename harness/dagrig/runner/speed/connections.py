"""Keeps connections to the metadata database open, and spares it the waits for the disk."""

from typing import Any

from airflow import settings
from sqlalchemy import event
from sqlalchemy.pool import NullPool, QueuePool


def install() -> None:
    engine = settings.engine
    engine.dispose()
    if isinstance(old := engine.pool, NullPool):  # Airflow 2, which has SQLite parse the whole schema for each session
        engine.pool = QueuePool(old._creator, max_overflow=-1, _dispatch=old.dispatch, dialect=old._dialect)
        event.listen(engine, "do_connect", _share_between_threads)
    event.listen(engine, "connect", _relax)


def _share_between_threads(dialect: Any, record: Any, arguments: Any, options: dict[str, Any]) -> None:
    options["check_same_thread"] = False


def _relax(connection: Any, record: Any) -> None:
    connection.execute("PRAGMA synchronous = OFF")
