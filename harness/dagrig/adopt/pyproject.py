"""Adds to a project's pyproject.toml, and changes nothing that it already holds."""

from pathlib import Path
from typing import Any

import tomlkit

from dagrig.adopt.findings import PLACEHOLDER
from dagrig.adopt.plan import Plan
from dagrig.errors import DagrigError


class Pyproject:
    def __init__(self, root: Path) -> None:
        self.path = root / "pyproject.toml"
        try:
            self._text = self.path.read_bytes().decode("utf-8-sig") if self.path.exists() else ""
            self.tools: dict[str, Any] = tomlkit.parse(self._text).unwrap().get("tool", {})
        except (ValueError, tomlkit.exceptions.TOMLKitError) as error:
            raise DagrigError(f"{self.path} is not valid TOML in UTF-8: {error}") from None
        self.table: dict[str, Any] = self.tools.get("dagrig", {})

    def settles(self, section: str, key: str) -> bool:
        return self.table.get(section, {}).get(key, PLACEHOLDER) != PLACEHOLDER

    def merged(self, plan: Plan) -> dict[str, Any]:
        """The table as it would be with the plan's settings."""
        table = plan.table | self.table
        return {
            key: plan.table.get(key, {}) | value if isinstance(value, dict) else value for key, value in table.items()
        }

    def add(self, plan: Plan) -> list[str]:
        """Write the settings that it lacks, and name them."""
        text = self._text.replace("\r\n", "\n")
        if "dagrig" not in self.tools:
            text += "\n" * (2 - text[-2:].count("\n") if text else 0) + "[tool.dagrig]\n"
        document: Any = tomlkit.parse(text)
        table = document["tool"]["dagrig"]
        added: dict[str, list[str]] = {}
        for section, entries in plan.table.items():
            if not isinstance(entries, dict):
                table.setdefault(section, entries)
                continue
            for key, value in entries.items():
                if key not in self.table.get(section, {}):
                    target = table.setdefault(section, {})
                    commented = not isinstance(target, tomlkit.items.InlineTable)
                    target[key] = _item(value, plan.comments[section, key] * commented)
                    added.setdefault(section, []).append(key)
        text = tomlkit.dumps(document)
        if "dagrig" not in self.tools:
            text = text.replace("[tool.dagrig]\n[", "[tool.dagrig]\n\n[")
        text = text.replace("\n", "\r\n" if "\r\n" in self._text else "\n")
        if text != self._text:
            self.path.write_bytes(text.encode())
        return [f"{section}: {', '.join(keys)}" for section, keys in added.items()]


def _item(value: Any, comment: str) -> Any:
    item = tomlkit.item(value) if not isinstance(value, dict) else tomlkit.inline_table()
    if isinstance(item, dict):
        item.update(value)
    return item.comment(comment) if comment else item
