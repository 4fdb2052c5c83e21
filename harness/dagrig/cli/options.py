"""What several commands take: the project's settings, and the options that seed a rig."""

import argparse
from ast import literal_eval
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from dagrig.config import BACKENDS, KINDS, Settings, find_settings
from dagrig.errors import DagrigError
from dagrig.simulate.steps import Step


def add_backend(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS, help="where the servers run, if not as [tool.dagrig] says")


def settings_for(args: argparse.Namespace, needs_dags: bool = True) -> Settings:
    """The project's settings; the defaults, in a folder that has none yet."""
    here = Path.cwd()
    settings = find_settings(here)
    if settings is None:
        settings = Settings.from_table(here, {})
        if needs_dags and not settings.dags.is_dir():
            raise DagrigError(
                f"{here} has no dags folder and no [tool.dagrig]. "
                "Go to the project's root, or run `dagrig init --dags FOLDER`."
            )
    return replace(settings, backend=args.backend or settings.backend)


def add_seeds(parser: argparse.ArgumentParser, for_a_run: bool) -> None:
    group = parser.add_argument_group("seeding", "Each may be repeated. They take effect in the order given.")

    def add(flag: str, metavar: str, step: Callable[[str], Step], text: str) -> None:
        group.add_argument(flag, metavar=metavar, type=step, dest="seeds", action="append", default=[], help=text)

    add("--sql", "FILE", _sql, "run a SQL file in Postgres")
    add("--load", "TABLE=FILE", _load, "load CSV into Postgres; mongo:DB.COLLECTION=FILE, or JSON, into MongoDB")
    group.add_argument(
        "--csv",
        metavar="NAME=VALUE",
        type=_csv_option,
        action="append",
        default=[],
        help="an option for every --load, such as encoding=cp949 or keep_blank=True",
    )
    add("--sftp", "PATH=FILE", lambda text: _put("sftp", text), "put a file on the SFTP server")
    if for_a_run:
        add("--put", "PATH=FILE", lambda text: _put("files", text), "put a file on the DAG's local disk")
        add("--serve", "URL=FILE", lambda text: Step("http", "serve", _with_file(text)), "answer a URL with a file")
        add("--var", "KEY=VALUE", _variable, "set an Airflow Variable")
        add("--stub", "TASK", lambda text: Step(None, "stub", (text,)), "replace a task with one that does nothing")


def seeds_for(args: argparse.Namespace) -> list[Step]:
    return [replace(step, keywords=dict(args.csv)) if step.method == "load" else step for step in args.seeds]


def _sql(text: str) -> Step:
    return Step("postgres", "execute", (_file(text),))


def _load(text: str) -> Step:
    target, file = _with_file(text)
    default = "mongo" if {".json", ".jsonl", ".ndjson"} & set(file.suffixes) else "postgres"
    service, name = _in_service(target, default, ("postgres", "mongo"))
    return Step(service, "load", (name, file))


def _put(default: str, text: str) -> Step:
    target, file = _with_file(text)
    service, path = _in_service(target, default, (default,))
    return Step(service, "put", (path, file))


def _variable(text: str) -> Step:
    return Step(None, "variables.update", (dict([_pair(text)]),))


def _csv_option(text: str) -> tuple[str, object]:
    name, value = _pair(text)
    try:
        return name, literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} has no value. Write {name or 'NAME'}=VALUE")
    return name, value


def _in_service(target: str, default: str, kinds: tuple[str, ...]) -> tuple[str, str]:
    """Splits "sftp:partner:/in/a.csv" and "mongo:shop.brands"."""
    service = target.partition("/")[0].rpartition(":")[0]
    if (kind := service.partition(":")[0]) not in KINDS:
        return default, target
    if kind not in kinds:
        raise argparse.ArgumentTypeError(f"it is for {' or '.join(kinds)}, not {kind}")
    return service, target[len(service) + 1 :]


def _with_file(text: str) -> tuple[str, Path]:
    """Either side may hold "=", as URLs and partition folders do: the split is where a file's name starts."""
    splits = [(text[:index], text[index + 1 :]) for index, letter in enumerate(text) if letter == "=" and index]
    if not splits:
        raise argparse.ArgumentTypeError(f"{text!r} names no file. Write {text}=FILE")
    target, file = next((split for split in splits if Path(split[1]).expanduser().is_file()), splits[-1])
    return target, _file(file)


def _file(text: str) -> Path:
    file = Path(text).expanduser().resolve()
    if not file.is_file():
        raise argparse.ArgumentTypeError(f"there is no file {file}. Check the path")
    return file
