"""Plans `[tool.dagrig.paths]`: the folders of the local disk that code names, and what each starts with."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path, PurePosixPath
from typing import Any

from dagrig.adopt.clues import UNKNOWN, Call, Clue, calls, texts, untemplated
from dagrig.adopt.compose import AIRFLOW_HOMES
from dagrig.adopt.layout import Layout
from dagrig.adopt.plan import Plan

_PATH = re.compile(r"""(?:^|(?<=[\s'"=>(]))/[\w.-]+(?:/[^\s'"<>|;&(),]*)?""")
_SYSTEM = re.compile(r"^/(dev|etc|proc|sys|lib|var/run|usr(?!/local/airflow))(/|$)|/s?bin(/|$)")
_LOCAL_ROOTS = {"home", "Users", "root", "data", "srv", "mnt", "media", "var", "opt", "app", "usr", "shared", "Volumes"}
_LOCAL_CALLEE = re.compile(r"^(open|glob\.|shutil\.|os\.(?!path\.join|env|getenv)|gzip\.)|\.(read|to)_[a-z]+$|bulk_")
_LOCAL_KEYWORD = re.compile(r"local_.*|filepath|tmp_file|template_searchpath|cwd|bash_command")
_REMOTE_KEYWORD = re.compile(r"remote_(?!host).*|sftp_path")
_GIVEN = ("dags", "plugins", "include", "logs")  # in Airflow's home, with no line


class Side(Enum):
    LOCAL = auto()
    SFTP = auto()
    ELSEWHERE = auto()  # part of a URL, or of a command for another machine


def plan_paths(plan: Plan, clues: Sequence[Clue], layout: Layout) -> None:
    named: defaultdict[Side, set[str]] = defaultdict(set)
    for call in calls(clues):
        for side, path in paths_in(call):
            named[side].add(path)
    local, remote = named[Side.LOCAL], named[Side.SFTP] | named[Side.ELSEWHERE]
    likely = {path for text in texts(clues) for path in _absolute(text.value) if path.split("/")[1] in _LOCAL_ROOTS}
    paths = local | (likely - remote)

    copies = _project_folders(paths, layout)
    for target, folder in sorted(copies.items()):
        plan.add("paths", target, folder.relative_to(layout.root).as_posix())

    covered = [*AIRFLOW_HOMES, "/tmp", *copies]
    only_remote = set(map(_folder, remote)) - set(map(_folder, local))
    for empty in sorted({_folder(path) for path in paths if not _SYSTEM.search(path)} - only_remote):
        if empty.name and not any(map(empty.is_relative_to, covered)):
            covered.append(str(empty))
            plan.add("paths", str(empty), "")


def paths_in(call: Call) -> Iterator[tuple[Side, str]]:
    over_sftp = "sftp" in call.callee.lower()
    if _LOCAL_CALLEE.search(call.callee) and not over_sftp:
        yield from ((Side.LOCAL, path) for path in _absolute(call.args))
    for keyword, value in call.keywords.items():
        if _REMOTE_KEYWORD.fullmatch(keyword) or (over_sftp and keyword == "path"):
            side = Side.SFTP
        elif keyword in ("endpoint", "command"):
            side = Side.ELSEWHERE
        elif _LOCAL_KEYWORD.fullmatch(keyword):
            side = Side.LOCAL
        else:
            continue
        yield from ((side, path) for path in _absolute(value))


def _project_folders(paths: set[str], layout: Layout) -> dict[str, Path]:
    """By where Airflow sees them: those that are mounted, and those that `paths` name in a home that is the project."""
    bases = (layout.dags.parent, layout.root)
    homes = {*AIRFLOW_HOMES, *(target for target, folder in layout.mounts.items() if folder in bases)}
    folders = {target: folder for target, folder in layout.mounts.items() if target not in homes}
    for home in homes:
        names = {path.removeprefix(f"{home}/").partition("/")[0] for path in paths} - {""}
        for folder in (base / name for base in bases for name in names):
            if folder.is_dir():
                folders.setdefault(f"{home}/{folder.name}", folder)
        if home in AIRFLOW_HOMES:
            for name in {*_GIVEN, *({"config"} - names)}:
                folders.pop(f"{home}/{name}", None)
    return {target: folder for target, folder in folders.items() if folder.is_relative_to(layout.root)}


def _absolute(value: Any) -> Iterator[str]:
    """The absolute paths in a value or a list of them."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield from _PATH.findall(untemplated(item))


def _folder(path: str) -> PurePosixPath:
    """As much of the path as is surely a folder, and the same on every run."""
    fixed, *varying = re.split(rf"[{UNKNOWN}*?$%{{\[]", path, maxsplit=1)
    known = PurePosixPath(fixed)
    return known.parent if not fixed.endswith("/") and (varying or known.suffix) else known
