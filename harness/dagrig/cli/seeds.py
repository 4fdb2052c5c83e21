"""The options that seed a rig."""

import argparse
import json
from ast import literal_eval
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from dagrig.config import KINDS
from dagrig.errors import DagrigError
from dagrig.report.literals import service_source
from dagrig.simulate.steps import Step


def add_seeds(parser: argparse.ArgumentParser, for_a_run: bool) -> None:
    group = parser.add_argument_group("seeding", "Each may be repeated. They take effect in the order given.")

    def add(flag: str, metavar: str, parse: Callable[[str], object], text: str, dest: str = "seeds") -> None:
        group.add_argument(flag, metavar=metavar, type=parse, dest=dest, action="append", default=[], help=text)

    add("--database", "NAME", _database, "the Postgres database for the --sql and --load options after it")
    add("--sql", "FILE", _sql, "run a SQL file in Postgres")
    add("--load", "TABLE=FILE", _load, "load CSV into Postgres; mongo:DB.COLLECTION=FILE, or JSON, into MongoDB")
    add("--csv", "NAME=VALUE", _csv_option, "an option for every --load, such as encoding=cp949", dest="csv")
    add("--sftp", "PATH=FILE", partial(_put, "sftp"), "put a file on the SFTP server")
    if for_a_run:
        add("--put", "PATH=FILE", partial(_put, "files"), "put a file on the DAG's local disk")
        add("--serve", "URL=FILE", _serve, "answer a URL with a file")
        add("--var", "KEY=VALUE", _variable, "set an Airflow Variable")
        add("--stub", "TASK[=JSON]", _stub, "replace a task with one that only returns this value, or None")


def seeds_for(args: argparse.Namespace) -> list[Step]:
    steps, database, idle = [], "rig.postgres", False
    for seed in args.seeds:
        if isinstance(seed, str):
            database, idle = seed, True
            continue
        owner, _, method = seed.function.rpartition(".")
        if owner == "rig.postgres":
            owner, idle = database, False
        steps.append(replace(seed, function=f"{owner}.{method}", keywords=dict(args.csv) if method == "load" else {}))
    if idle:
        raise DagrigError("--database is for the --sql and --load options after it. Put it before them.")
    if args.csv and not any(step.keywords for step in steps):
        raise DagrigError("--csv is for --load, and there is none. Add --load TABLE=FILE.")
    return steps


def _database(text: str) -> str:
    """From "sales", or "postgres:warehouse/sales"."""
    service, _, name = text.rpartition("/")
    if not name or (service and service.partition(":")[0] != "postgres"):
        raise argparse.ArgumentTypeError("write a database's name, or postgres:SERVER/NAME")
    return service_source(service or "postgres", name)


def _sql(text: str) -> Step:
    return Step("rig.postgres.execute", (_file(text),))


def _load(text: str) -> Step:
    target, file = _with_file(text)
    default = "mongo" if {".json", ".jsonl", ".ndjson"} & set(file.suffixes) else "postgres"
    service, name = _in_service(target, default, ("postgres", "mongo"))
    return Step(f"{service_source(service)}.load", (name, file))


def _put(kind: str, text: str) -> Step:
    target, file = _with_file(text)
    service, path = _in_service(target, kind, (kind,))
    return Step(f"{service_source(service)}.put", (path, file))


def _serve(text: str) -> Step:
    return Step("rig.http.serve", _with_file(text))


def _variable(text: str) -> Step:
    return Step("rig.variables.update", (dict([_pair(text)]),))


def _stub(text: str) -> Step:
    task, equals, value = text.partition("=")
    try:
        return Step("rig.stub", (task, json.loads(value)) if equals else (task,))
    except ValueError:  # text needs no quotes
        return Step("rig.stub", (task, value))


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
