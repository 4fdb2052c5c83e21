"""Importing Airflow makes a million objects that live for ever, and the collector would walk them again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def left_alone() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(max(gc.get_threshold()[0], 20_000))  # each SQL statement makes thousands more
        if was_on:
            gc.enable()
