"""What a project's own Compose, Docker and Astro files say about it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from dagrig.adopt.findings import Connection, Evidence, Place
from dagrig.adopt.kinds import kind_of_type
from dagrig.errors import DagrigError

AIRFLOW_HOMES = ("/opt/airflow", "/usr/local/airflow")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export |ENV )?([A-Za-z_][\w-]*)=(.*?)\s*$", re.MULTILINE)
_SUBSTITUTION = re.compile(r"\$\{(\w+)(?::?([-?])([^}]*))?\}|\$(\w+)")


@dataclass
class Layout:
    root: Path
    name: str = "plain"
    mounts: dict[str, Path] = field(default_factory=dict)  # project folders, by where Airflow's container sees them
    env: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    connections: dict[str, Connection] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, root: Path) -> "Layout":
        layout = cls(root)
        layout.env = _assignments(root / "Dockerfile") | _assignments(root / ".env")
        for file in sorted(root.glob("*compose*.y*ml")):
            with suppress(AttributeError, TypeError, KeyError):  # not the shape of a Compose file
                layout._read_compose(file)
        if (root / ".astro").is_dir() or (root / "airflow_settings.yaml").is_file():
            layout.name = "Astro"
            with suppress(AttributeError, TypeError, KeyError):
                layout._read_astro(root / "airflow_settings.yaml")
        for name, value in layout.env.items():
            if name.startswith("AIRFLOW_CONN_"):
                with suppress(ValueError):
                    layout._declare(name.removeprefix("AIRFLOW_CONN_"), **_connection_fields(value))
            elif name.startswith("AIRFLOW_VAR_"):
                layout.variables[name.removeprefix("AIRFLOW_VAR_").upper()] = value
        return layout

    def dags_folder(self) -> Path:
        mounted = [folder for target, folder in self.mounts.items() if target.endswith("/dags")]
        nested = [folder for folder in self.root.glob("*/dags") if folder.parent.name not in ("tests", "test", "logs")]
        for folder in (*mounted, self.root / "dags", *nested[: len(nested) == 1]):
            if folder.is_dir():
                return folder
        raise DagrigError(f"There is no dags folder in {self.root}. Go to the project's root, or pass --dags FOLDER.")

    def schema_file(self, dags: Path) -> str:
        """The nearest SQL file that creates tables and is not the DAGs' own, or a name for one."""
        for file in chain.from_iterable(sorted(self.root.glob("[!.]*/" * depth + "*.sql")) for depth in range(3)):
            with suppress(OSError), file.open("rb") as sql:
                if not file.is_relative_to(dags) and re.search(rb"(?i)create\s+table", sql.read(100_000)):
                    return file.relative_to(self.root).as_posix()
        return "your_tables.sql"

    def _read_compose(self, file: Path) -> None:
        for service in self._yaml(file)["services"].values():
            mounts = dict(map(self._mount, service.get("volumes") or ()))
            if not any(target.endswith("/dags") or target in AIRFLOW_HOMES for target in mounts):
                continue
            self.name = "Compose"
            self.mounts |= {
                target: folder
                for target, folder in mounts.items()
                if folder.is_dir() and folder.is_relative_to(self.root)
            }
            env = service.get("environment") or {}
            pairs = env.items() if isinstance(env, dict) else (entry.split("=", 1) for entry in env if "=" in entry)
            self.env |= {name: self._substituted(str(value)) for name, value in pairs if value is not None}

    def _mount(self, volume: str | dict[str, str]) -> tuple[str, Path]:
        parts = volume if isinstance(volume, str) else f"{volume.get('source', '')}:{volume['target']}"
        source, target, *_ = (*self._substituted(parts).split(":"), "")
        return target.rstrip("/"), (self.root / source).resolve()

    def _read_astro(self, file: Path) -> None:
        settings = self._yaml(file)["airflow"]
        for entry in settings.get("connections") or ():
            if entry.get("conn_id"):
                self._declare(
                    entry["conn_id"], entry.get("conn_type"), entry.get("conn_host"), entry.get("conn_schema")
                )
        for entry in settings.get("variables") or ():
            if entry.get("variable_name"):
                value = entry.get("variable_value")
                self.variables[entry["variable_name"].upper()] = value if isinstance(value, str) else json.dumps(value)

    def _declare(self, conn_id: str, conn_type: str | None, host: str | None, schema: str | None) -> None:
        """Logins and passwords are left behind, as is every host but a web API's, which tests answer by its URL."""
        kind = kind_of_type(conn_type or "")
        fields = {"host": host, "schema": schema} if kind == "http" else {"database": schema}
        given = {name: value for name, value in fields.items() if value}
        self.connections[conn_id.upper()] = Connection(kind, Evidence.DECLARED, Place(""), given)

    def _substituted(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            return self.env.get(match[1] or match[4]) or (match[3] if match[2] == "-" else "")

        return _SUBSTITUTION.sub(value, text.replace("${PWD}", ".").replace("$PWD", "."))

    def _yaml(self, file: Path) -> Any:
        try:
            return yaml.safe_load(file.read_bytes()) if file.is_file() else None
        except (yaml.YAMLError, OSError):
            self.unreadable.append(file.name)
            return None


def _assignments(file: Path) -> dict[str, str]:
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    return {name: value.strip("'\"") for name, value in _ASSIGNMENT.findall(text)}


def _connection_fields(text: str) -> dict[str, Any]:
    if text.startswith("{"):
        fields = json.loads(text)
        return {name: fields.get(name) for name in ("conn_type", "host", "schema")}
    url = urlsplit(text)
    schema = "https" if url.scheme == "https" else url.path.strip("/")
    return {"conn_type": url.scheme, "host": url.hostname, "schema": schema}
