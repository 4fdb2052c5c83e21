"""Adds to a project's pyproject.toml, and changes nothing that it already holds."""

import configparser
from contextlib import suppress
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
            self._tools: dict[str, Any] = tomlkit.parse(self._text).unwrap().get("tool", {})
        except (ValueError, tomlkit.exceptions.TOMLKitError) as error:
            raise DagrigError(f"{self.path} is not valid TOML in UTF-8: {error}") from None
        self.table: dict[str, Any] = self._tools.get("dagrig", {})

    def settles(self, section: str, key: str) -> bool:
        return bool(self.table.get(section, {}).get(key, PLACEHOLDER) != PLACEHOLDER)

    def tests_folder(self) -> Path:
        """Where a bare `pytest` looks first."""
        ini, root = configparser.ConfigParser(interpolation=None, strict=False), self.path.parent
        with suppress(configparser.Error, UnicodeError):
            ini.read([root / name for name in ("setup.cfg", "tox.ini", "pytest.ini")], encoding="utf-8")
        ours = self._tools.get("pytest", {})
        paths = (
            ini.get("pytest", "testpaths", fallback=None)
            or ours.get("ini_options", ours).get("testpaths")
            or ini.get("tool:pytest", "testpaths", fallback="")
        )
        folders = (root / path for path in (paths.split() if isinstance(paths, str) else paths) if "*" not in path)
        return next((folder for folder in folders if not folder.is_file()), root / "tests")

    def merged(self, plan: Plan) -> dict[str, Any]:
        """The table as it would be with the plan's settings."""
        table = plan.table | self.table
        return {
            key: plan.table.get(key, {}) | value if isinstance(value, dict) else value for key, value in table.items()
        }

    def add(self, plan: Plan) -> list[str]:
        """Write the settings that it lacks, and name them."""
        text = self._text.replace("\r\n", "\n")
        if "dagrig" not in self._tools:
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
        if "dagrig" not in self._tools:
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
