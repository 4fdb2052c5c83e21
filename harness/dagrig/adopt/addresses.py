"""Plans `[tool.dagrig.hosts]`: the addresses and logins that are written into code."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from dagrig.adopt.clues import UNKNOWN, Call, Clue, Place, Text, texts, untemplated
from dagrig.adopt.kinds import PORTS, kind_in
from dagrig.adopt.plan import Plan
from dagrig.config import PLACEHOLDER

_URL = re.compile(
    r"""\b(?P<scheme>[a-z][a-z\d]*)(?:\+\w+)?://(?:(?P<user>[^\s:@/]*)(?::(?P<password>[^\s/]*))?@)?
    (?P<host>[\w.\0-]+)(?::(?P<port>[\d\0]+))?(?:/(?P<database>[\w\0-]*))?[^\s'"<>|;)]*""",
    re.VERBOSE,
)
_DSN_FIELD = re.compile(r"\b(host|port|user|password|dbname) ?= ?'?([^\s']+)")
_PSQL_FIELD = re.compile(r"""(?:\s(-[hpUd]) ?|\s--(host|port|username|dbname)[= ]|\b(PGPASSWORD)=)["']?([^\s"']+)""")
_SYNONYMS = {
    "host": ("host", "hostname", "remote_host", "-h"),
    "port": ("port", "-p"),
    "user": ("user", "username", "-U"),
    "password": ("password", "PGPASSWORD"),
    "database": ("database", "dbname", "-d"),
}
_CLIENTS = ("connect", "MongoClient", "Transport", "Connection", "ConnectionPool", "create_pool")


class Address(NamedTuple):
    kind: str
    target: str  # host:port
    login: dict[str, str]  # those of user, password and database that the code gives; "" for one that is computed
    place: Place


def plan_hosts(plan: Plan, clues: Sequence[Clue]) -> None:
    routes: dict[str, tuple[str, dict[str, str]]] = {}
    for kind, target, login, place in addresses(clues):
        _, route = routes.setdefault(target, (kind, {}))
        for name, value in login.items():
            if value and route.setdefault(name, value) != value:
                plan.ask(place, f"{target} is used with more than one {name}. Its route creates only the first.")
        if "user" in route and "password" in login.keys() - route.keys():
            plan.ask(place, f"the password for {target} is computed. Add it to [tool.dagrig.hosts].")
    for target, (kind, route) in sorted(routes.items()):
        plan.bind("hosts", target, kind, route)
    for text in texts(clues):
        for kind, _ in urls_in(text):
            if kind not in (*PORTS, "http", "sqlite", ""):
                plan.ask(text.place, f"the rig has no {kind} server. Replace the tasks that need it with rig.stub.")


def addresses(clues: Sequence[Clue]) -> Iterator[Address]:
    """One that is computed usually comes from a connection, which needs no route."""
    for clue in clues:
        for kind, given in _in_call(clue) if isinstance(clue, Call) else _in_text(clue):
            fields = {name: _known(given[each]) for name in _SYNONYMS for each in _SYNONYMS[name] if each in given}
            host, port = fields.pop("host", ""), fields.pop("port", "") or PORTS[kind]
            if re.fullmatch(r"[\w.-]+(:\d+)?", host) and host != PLACEHOLDER:  # a URL or a DSN is read as text
                yield Address(kind, host if ":" in host else f"{host}:{port}", fields, clue.place)


def urls_in(text: Text) -> Iterator[tuple[str, re.Match[str]]]:
    """Each with the kind of server that it leads to."""
    return ((kind_in(url["scheme"]), url) for url in _URL.finditer(untemplated(text.value)))


def _in_call(call: Call) -> Iterator[tuple[str, dict[str, Any]]]:
    if not call.callee.endswith(_CLIENTS):
        return
    args = call.args[0] if call.args and isinstance(call.args[0], list) else call.args  # Transport takes a pair
    fields = dict(zip(("host", "port", "user", "password"), args, strict=False)) | dict(call.keywords)
    kind = kind_in(call.callee)
    if not kind and "paramiko" in call.imports and ("username" in fields or "hostname" in fields):
        kind = "sftp"  # a method of a client or a transport
    if kind == "mongo":
        fields.setdefault("host", "localhost")
    if kind in PORTS:
        yield kind, fields


def _in_text(text: Text) -> Iterator[tuple[str, dict[str, Any]]]:
    for kind, url in urls_in(text):
        if kind in PORTS:
            fields = {name: unquote(value) for name, value in url.groupdict().items() if value}
            yield kind, fields | ({"database": ""} if kind == "sftp" else {})
    plain = untemplated(text.value)
    if "dbname" in (fields := dict(_DSN_FIELD.findall(plain))):
        yield "postgres", fields
    if re.search(r"\b(psql|pg_dump|pg_restore)\s", plain):
        yield "postgres", {"".join(names): value for *names, value in _PSQL_FIELD.findall(plain)}


def _known(value: Any) -> str:
    text = str(value) if isinstance(value, str | int) else ""
    return "" if UNKNOWN in text or text.startswith("$") else text
