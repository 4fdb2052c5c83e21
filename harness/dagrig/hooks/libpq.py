"""libpq opens its own sockets, so its clients are steered by their parameters."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode

from .paths import real
from .sockets import is_number, name_of
from .state import process

PROGRAMS = ("psql", "pg_dump", "pg_dumpall", "pg_restore", "pg_isready", "createdb", "dropdb", "vacuumdb", "pgbench")

_DEFAULT_SOCKET_FOLDER = "/var/run/postgresql"
_FILES = ("passfile", "sslcert", "sslkey", "sslrootcert", "sslcrl")
_URI = re.compile(r"(postgres(?:ql)?://(?:[^@/]*@)?)([^/?]*)([^?]*)\??(.*)", re.DOTALL)
_PAIR = re.compile(r"(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|(\S*))")
_OPTION = re.compile(r"--(host|port)(?:=(.*))?|-[abeEHlnqsStwWxX1A]*([hp])(.+)?")
_OPTIONS_WITH_TEXT = ("-c", "--command", "-v", "--set", "--variable", "-P", "--pset", "-f", "--file")


def steer(parameters: Mapping[str, Any]) -> dict[str, str]:
    """The parameters to override, so that libpq looks nothing up and dials only where the guard says."""
    hosts, numbers, ports = (
        str(parameters.get(key) or os.environ.get(f"PG{key.upper()}", "")).split(",")
        for key in ("host", "hostaddr", "port")
    )
    attempts = [
        _attempt(host, number, port)
        for host, number, port in zip_longest(hosts, numbers, ports * len(hosts) if len(ports) == 1 else ports)
    ]
    changes = {key: ",".join(values) for key, values in zip(("host", "hostaddr", "port"), zip(*attempts))}
    return changes | {key: real(parameters[key]) for key in _FILES if parameters.get(key)}


def steer_program(arguments: list[str]) -> list[str]:
    """The arguments for psql or one of its kin, with the address moved into the environment."""
    given: dict[str, str] = {}
    named: dict[str, str] = {}  # in a connection string, which outranks the options
    kept: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument in _OPTIONS_WITH_TEXT:
            text = next(rest, "")
            is_sql = argument in ("-c", "--command") and not text.lstrip().startswith("\\")
            kept += [argument, process.guard.disk.written(text) if is_sql else text]
        elif option := _OPTION.fullmatch(argument):
            key = option[1] or {"h": "host", "p": "port"}[option[3]]
            given[key] = option[2] or option[4] or next(rest, "")
            if option[3] and option.start(3) > 1:
                kept.append(argument[: option.start(3)])
        else:
            kept.append(_without_address(argument, named))
    if not {"--version", "-V", "--help", "-?"} & set(arguments):
        os.environ.update({f"PG{key.upper()}": value for key, value in steer(given | named).items()})
    return kept


def _attempt(host: str | None, number: str | None, port_text: str | None) -> tuple[str, str, str]:
    port_text = (port_text or "5432").strip()
    target = name_of(number) if number else host or _DEFAULT_SOCKET_FOLDER
    if not port_text.isdigit():  # libpq will say so, before it looks anything up
        return host or "", number or "", port_text
    if target.startswith(("/", "@")):
        socket_file, _ = process.guard.resolve(f"{target}/.s.PGSQL.{port_text}", None)
        return os.path.dirname(socket_file), "", port_text
    found, port = process.guard.resolve(name_of(target), int(port_text))
    return host or target, found if is_number(found) else "", str(port)


def _without_address(argument: str, address: dict[str, str]) -> str:
    """If the argument is a connection string, move its host and port to `address`."""
    option = next((option for option in ("--dbname=", "-d") if argument.startswith(option)), "")
    text = argument[len(option) :]
    if uri := _URI.fullmatch(text):
        places = [re.fullmatch(r"\[?(.*?)\]?(?::(\d+))?", place) for place in uri[2].split(",")]
        for key, group in ("host", 1), ("port", 2):
            if value := ",".join(unquote(place[group] or "") for place in places if place):
                address[key] = value
        query = [(key, value) for key, value in parse_qsl(uri[4]) if not _take(key, value, address)]
        return f"{option}{uri[1]}{uri[3]}?{urlencode(query).replace('+', '%20')}".rstrip("?")
    if text.startswith("-") or not _PAIR.match(text):
        return argument
    rest = _PAIR.sub(lambda pair: "" if _take(pair[1], pair[2] or pair[3], address) else pair[0], text)
    return option + (rest.strip() or "fallback_application_name=psql")


def _take(key: str, value: str, address: dict[str, str]) -> bool:
    if key in ("host", "hostaddr", "port"):
        address[key] = value
    return key in address
