"""Calls on a rig that can be both made and written down, so that a printed test does just what the command did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dagrig.report.literals import literal

if TYPE_CHECKING:
    from dagrig.rig import Rig


@dataclass(frozen=True)
class Step:
    function: str  # as a test writes it, such as "rig.sftp.put"
    args: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, rig: "Rig") -> Any:
        return eval(self.function, {"rig": rig})(*self.args, **self.keywords)

    def source(self, root: Path) -> str:
        """Files of the project are named from its root, so that the test works in any checkout."""
        args = [
            arg.relative_to(root) if isinstance(arg, Path) and arg.is_relative_to(root) else arg for arg in self.args
        ]
        listed = [*map(literal, args), *(f"{name}={literal(value)}" for name, value in self.keywords.items())]
        return f"{self.function}({', '.join(listed)})"
