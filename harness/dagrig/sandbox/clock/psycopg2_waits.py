"""psycopg2 waits for a lock in C, from where no other fiber can be given a turn, not even the one that holds it.

So a connection that is opened while another task sleeps runs its statements on a thread, and the task waits in Python.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

_STATEMENTS = ("execute", "executemany", "callproc", "copy_expert", "copy_from", "copy_to")


def install(psycopg2: Any, others_sleep: Callable[[], bool]) -> None:
    def cursor(connection: Any, name: Any = None, cursor_factory: Any = None, *args: Any, **kwargs: Any) -> Any:
        kind = _on_a_thread(cursor_factory or connection.cursor_factory or psycopg2.extensions.cursor)
        return plain.cursor(connection, name, kind, *args, **kwargs)

    def connect(dsn: str, connection_factory: Any = None, **options: Any) -> Any:
        return original(dsn, connection_factory=connection_factory or (waiting if others_sleep() else None), **options)

    plain = psycopg2.extensions.connection
    waiting = type(plain.__name__, (plain,), {"cursor": cursor, "__module__": plain.__module__})
    original, psycopg2._connect = psycopg2._connect, connect


@cache
def _on_a_thread(kind: Any) -> type:
    def moved(statement: Callable[..., Any]) -> Callable[..., Any]:
        def call(cursor: Any, *args: Any, **kwargs: Any) -> Any:
            with ThreadPoolExecutor(1) as thread:
                answer = thread.submit(statement, cursor, *args, **kwargs)
                try:
                    return answer.result()
                finally:
                    if not answer.done():  # the task has timed out, or been stopped
                        cursor.connection.cancel()

        return call

    return type(kind.__name__, (kind,), {name: moved(getattr(kind, name)) for name in _STATEMENTS})
