"""Finds the addresses and logins that are written into code."""

import re
from typing import Any
from urllib.parse import unquote

from dagrig.adopt.findings import UNKNOWN, Findings, Place
from dagrig.adopt.kinds import kind_in
from dagrig.adopt.source import Call, Text

_PORTS = {"postgres": 5432, "mongo": 27017, "sftp": 22}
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


def in_call(call: Call, findings: Findings) -> None:
    if not call.callee.endswith(_CLIENTS):
        return
    args = call.args[0] if call.args and isinstance(call.args[0], list) else call.args  # Transport takes a pair
    fields = dict(zip(("host", "port", "user", "password"), args, strict=False)) | dict(call.keywords)
    kind = kind_in(call.callee)
    if not kind and "paramiko" in call.imports and ("username" in fields or "hostname" in fields):
        kind = "sftp"  # a method of a client or a transport
    if kind == "mongo":
        fields.setdefault("host", "localhost")
    host = _field(fields, "host")
    if kind in _PORTS and re.fullmatch(r"[\w.-]+(:\d+)?", host):  # a URL or a DSN is read as text
        host, _, port = host.partition(":")
        _add(kind, fields | {"host": host} | ({"port": port} if port else {}), call.place, findings)


def in_text(text: Text, findings: Findings) -> None:
    for url in _URL.finditer(text.value):
        kind = kind_in(url["scheme"])
        if kind == "http":
            findings.hints[text.place.file].urls.add(url[0])
        elif kind in _PORTS:
            fields = {name: unquote(value) for name, value in url.groupdict().items() if value}
            _add(kind, fields | ({"database": ""} if kind == "sftp" else {}), text.place, findings)
        elif kind and kind != "sqlite":
            findings.ask(f"the rig has no {kind} server. Replace the tasks that need it with rig.stub.", text.place)
    if "dbname" in (fields := dict(_DSN_FIELD.findall(text.value))):
        _add("postgres", fields, text.place, findings)
    if re.search(r"\b(psql|pg_dump|pg_restore)\s", text.value):
        fields = {"".join(names): value for *names, value in _PSQL_FIELD.findall(text.value)}
        _add("postgres", fields, text.place, findings)


def _add(kind: str, fields: dict[str, Any], place: Place, findings: Findings) -> None:
    """An address that is computed usually comes from a connection, which needs no route."""
    host, port = _field(fields, "host"), _field(fields, "port") or _PORTS[kind]
    if not host:
        return
    route = findings.hosts.setdefault(f"{host}:{port}", {"service": kind})
    for name in ("user", "password", "database"):
        value = _field(fields, name)
        if value and route.setdefault(name, value) != value:
            findings.ask(f"{host}:{port} is used with more than one {name}. Its route creates only the first.", place)
    if "user" in route and "password" not in route and any(name in fields for name in _SYNONYMS["password"]):
        findings.ask(f"the password for {host}:{port} is computed. Add it to [tool.dagrig.hosts].", place)


def _field(fields: dict[str, Any], name: str) -> str:
    """The field under any of its names, or "" if it is absent or computed."""
    value = next((fields[synonym] for synonym in _SYNONYMS[name] if synonym in fields), None)
    text = str(value) if isinstance(value, str | int) else ""
    return "" if UNKNOWN in text or text.startswith("$") else text
