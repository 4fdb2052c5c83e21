"""Turns findings into the settings to write, and the questions that are left for a person."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from dagrig.adopt.findings import PLACEHOLDER, UNKNOWN, Evidence, Findings, Lookup
from dagrig.adopt.layout import AIRFLOW_HOMES, Layout
from dagrig.config import DEFAULT_CONNECTIONS, KINDS
from dagrig.report.masking import Masker

_NEEDS_NO_LINE = (*AIRFLOW_HOMES, "/tmp")
_GIVEN = ("dags", "plugins", "include", "logs")  # in Airflow's home, with no line
_SYSTEM = re.compile(r"^/(dev|etc|proc|sys|lib|var/run|usr(?!/local/airflow))(/|$)|/s?bin(/|$)")
_PROVIDED_ENV = re.compile(r"^(AIRFLOW_|HOME$|PATH$|USER$|LANG$|TMPDIR$|PWD$)")
_MAY_BE_SECRET = re.compile(r"pass|pwd|secret|token|key|credential|webhook|auth|dsn", re.IGNORECASE)
_RANDOM_LOOKING = re.compile(r"[A-Za-z0-9+=]{20}")
# These change what a DAG does. The rest of a deployment's options concern its executor, database and web server.
_OPTIONS = (
    "core.default_timezone",
    "core.allowed_deserialization_classes",
    "core.dag_ignore_file_syntax",
    "core.default_task_retries",
    "core.default_task_retry_delay",
    "core.enable_xcom_pickling",
    "scheduler.create_cron_data_intervals",
    "scheduler.create_delta_data_intervals",
)


@dataclass
class Plan:
    table: dict[str, Any] = field(default_factory=dict)
    comments: dict[tuple[str, str], str] = field(default_factory=dict)  # by section and key
    # A question about a setting is settled once the project gives that setting a value.
    questions: dict[str, tuple[str, str] | None] = field(default_factory=dict)

    def add(self, section: str, key: str, value: Any, comment: str = "") -> None:
        self.table.setdefault(section, {})[key] = value
        self.comments[section, key] = comment


def make_plan(findings: Findings, layout: Layout, dags: Path) -> Plan:
    plan = Plan()
    if dags != layout.root / "dags":
        plan.table["dags"] = os.path.relpath(dags, layout.root)
    _add_connections(plan, findings, layout)
    for address, route in sorted(findings.hosts.items()):
        plan.add("hosts", address, _binding(route))
    _add_paths(plan, findings, layout)
    for name, lookup in sorted(findings.variables.items()):
        _add_value(plan, "variables", name, lookup, layout.variables.get(name.upper()))
    for name, lookup in sorted(findings.env.items()):
        if not _PROVIDED_ENV.match(name):
            _add_value(plan, "env", name, lookup, layout.env.get(name))
    for option in _OPTIONS:
        if value := layout.env.get(f"AIRFLOW__{option.replace('.', '__').upper()}"):
            plan.add("airflow", option, value)
    plan.questions |= dict.fromkeys(findings.questions.values())
    plan.questions |= {f"{name} is not valid YAML, and was left out.": None for name in layout.unreadable}
    return plan


def public_env(layout: Layout) -> dict[str, str]:
    return {name: value for name, value in layout.env.items() if _is_public(name, value)}


def _is_public(name: str, value: str) -> bool:
    """pyproject.toml gets committed, and the files that values come from often do not."""
    return not _MAY_BE_SECRET.search(name) and not _RANDOM_LOOKING.search(value) and Masker(())(value) == value


def _add_connections(plan: Plan, findings: Findings, layout: Layout) -> None:
    for conn_id, used in sorted(findings.connections.items()):
        known = layout.connections.get(conn_id.upper(), used)
        binding = _binding({"service": known.kind, **known.fields})
        if DEFAULT_CONNECTIONS.get(conn_id) == binding:
            continue
        if known.kind in KINDS:
            plan.add("connections", conn_id, binding, str(used.place))
        if known.kind not in KINDS or known.evidence is Evidence.HINTED:
            plan.questions[f"{used.place}: connection {conn_id!r} {_doubt(known.kind)}"] = ("connections", conn_id)


def _doubt(kind: str) -> str:
    if kind in KINDS:
        return f"was taken to be {kind}. Change it in [tool.dagrig.connections] if it is not."
    if kind:
        return f"is for {kind}, which the rig does not have. Replace its tasks with rig.stub."
    return "is of an unknown kind. Add it to [tool.dagrig.connections]."


def _add_value(plan: Plan, section: str, name: str, lookup: Lookup, declared: str | None) -> None:
    what = f"{'Variable' if section == 'variables' else 'environment variable'} {name!r}"
    if declared is not None and _is_public(name, declared):
        plan.add(section, name, declared, str(lookup.place))
    elif lookup.required or declared is not None:
        plan.add(section, name, "{}" if lookup.json else PLACEHOLDER, f"a placeholder; {lookup.place}")
        why = "may be a secret, so its value was not copied" if declared else "has no known value"
        plan.questions[f"{lookup.place}: {what} {why}. Replace the placeholder in [tool.dagrig.{section}]."] = (
            section,
            name,
        )
    else:
        question = (
            f"{lookup.place}: {what} is optional, and was left unset. Set it in [tool.dagrig.{section}] if need be."
        )
        plan.questions[question] = (section, name)


def _add_paths(plan: Plan, findings: Findings, layout: Layout) -> None:
    homes = [*AIRFLOW_HOMES, *(target for target, folder in layout.mounts.items() if folder == layout.root)]
    sources = {target: folder for target, folder in layout.mounts.items() if target not in homes}
    paths = findings.local_paths | (findings.possible_paths - findings.other_paths)
    for home in homes:
        # Where Airflow's home is the project, mounted or built into an image, it has the project's folders.
        names = {path.removeprefix(f"{home}/").partition("/")[0] for path in paths} - {""}
        found = {f"{home}/{name}": layout.root / name for name in names if (layout.root / name).is_dir()}
        sources = found | sources
        if home in AIRFLOW_HOMES:
            for name in {*_GIVEN, *({"config"} - names)}:
                sources.pop(f"{home}/{name}", None)
    for target, folder in sorted(sources.items()):
        plan.add("paths", target, folder.relative_to(layout.root).as_posix())

    covered = [*_NEEDS_NO_LINE, *sources]
    remote = {_folder(path) for path in findings.other_paths} - {_folder(path) for path in findings.local_paths}
    for folder_path in sorted({_folder(path) for path in paths if not _SYSTEM.search(path)} - remote):
        if folder_path.name and not any(map(folder_path.is_relative_to, covered)):
            covered.append(str(folder_path))
            plan.add("paths", str(folder_path), "")


def _folder(path: str) -> PurePosixPath:
    """As much of the path as is surely a folder, and the same on every run."""
    fixed, *varying = re.split(rf"[{UNKNOWN}*?$%{{\[]", path, maxsplit=1)
    known = PurePosixPath(fixed)
    return known.parent if not fixed.endswith("/") and (varying or known.suffix) else known


def _binding(fields: dict[str, Any]) -> Any:
    return fields["service"] if len(fields) == 1 else fields
