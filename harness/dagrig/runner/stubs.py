"""`rig.stub`: tasks that return a value in place of their work."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

log = logging.getLogger("dagrig")


@dataclass(frozen=True)
class Stub:
    value: Any

    def replace(self, operator: Any) -> None:
        def work(*_: object) -> Any:
            log.info("Stubbed: returns %r", self.value)
            return self.value

        def stub(context: Any) -> Any:  # Airflow 2 passes more arguments to anything named "execute"
            return operator.do_branch(context, work()) if hasattr(operator, "do_branch") else work()

        is_short_circuit = hasattr(operator, "ignore_downstream_trigger_rules")  # its own `execute` does the skipping
        vars(operator).update({"execute_callable": work} if is_short_circuit else {"execute": stub})


class Stubs:
    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def of(self, task_id: str) -> Stub | None:
        """The latest that matches."""
        matching = [Stub(value) for pattern, value in self._values.items() if fnmatchcase(task_id, pattern)]
        return matching[-1] if matching else None

    def matching_none_of(self, task_ids: list[str]) -> list[str]:
        return [pattern for pattern in self._values if not any(fnmatchcase(task_id, pattern) for task_id in task_ids)]
