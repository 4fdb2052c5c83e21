"""A DAG that is to run: as the scheduler has it, and how a worker gets the real thing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dagrig.runner import versions
from dagrig.runner.parsing import ParsedDag


@dataclass
class Definition:
    parsed: ParsedDag
    load: Callable[[], Any]  # called in each worker
    code: list[str]  # the project's files that a worker imports for it

    @cached_property
    def dag(self) -> Any:
        """Deserialized: it holds none of the project's code."""
        return versions.deserialize(self.parsed.serialized)
