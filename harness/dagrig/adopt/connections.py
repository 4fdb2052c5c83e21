"""Plans `[tool.dagrig.connections]`: the ids that code uses, and the kind of server behind each."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from dagrig.adopt.clues import PASSED, Call, Clue, Place, calls, texts
from dagrig.adopt.kinds import PORTS, kind_in
from dagrig.adopt.layout import Declaration
from dagrig.adopt.plan import Plan
from dagrig.config import DEFAULT_CONNECTIONS, KINDS, PLACEHOLDER

_ID = re.compile(r"[\w.-]+")
_EXTRA = re.compile(r"""[\])]?\.extra_dejson(?:\.get\(["']|\[["']|\.)(\w+)""")


class Evidence(IntEnum):
    NONE = 0
    HINTED = 1  # by what its file imports, or by being given SQL
    NAMED = 2  # by its id
    USED = 3  # by the hook or operator that takes it


class Use(NamedTuple):
    kind: str  # a kind of service, the name of a system that the rig does not have, or ""
    evidence: Evidence
    place: Place


def plan_connections(plan: Plan, clues: Sequence[Clue], declared: Mapping[str, Declaration]) -> None:
    servers: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by kind and declared host
    firsts: dict[str, str] = {}  # the id that has each kind's plain service
    # The ids that need no line come first, so that they keep the plain service.
    for conn_id, use in sorted(uses(clues).items(), key=lambda item: (item[0] not in DEFAULT_CONNECTIONS, item[0])):
        setting, known = ("connections", conn_id), declared.get(conn_id.upper())
        kind, host, schema = known or Declaration(use.kind)
        if kind not in KINDS or (use.evidence is Evidence.HINTED and not known):
            plan.ask(use.place, f"connection {conn_id!r} {_doubt(kind)}", setting)
        if kind not in KINDS:
            continue
        service = kind
        if kind in PORTS:  # on one server, a copy from one host to another would land on its own source
            first = firsts.setdefault(kind, conn_id)
            if host:
                service = servers[kind].setdefault(host, f"{kind}:{conn_id}" if servers[kind] else kind)
            if first != conn_id and service == kind and not (host and first.upper() in declared):
                remedy = f'For its own, write "{kind}:{conn_id}".'
                plan.ask(use.place, f"connection {conn_id!r} shares a server with {first!r}. {remedy}", setting)
        # A web API keeps its host, as tests answer it by its URL.
        fields: dict[str, Any] = {"host": host, "schema": schema} if kind == "http" else {"database": schema}
        fields["extra"] = dict.fromkeys(_extras(conn_id, clues), PLACEHOLDER)
        fields = {name: value for name, value in fields.items() if value}
        if fields or DEFAULT_CONNECTIONS.get(conn_id) != service:
            plan.bind(*setting, service, fields, use.place)
    for call in calls(clues):
        computed = [each for each in _ids_in(call).values() if each and each is not PASSED and not _is_id(each)]
        if computed and not call.callee.endswith(("Operator", "Sensor")):  # their objects tell
            plan.ask(call.place, "a connection id is computed. Add it to [tool.dagrig.connections].")


def uses(clues: Sequence[Clue]) -> dict[str, Use]:
    """For each id, the use that tells most of its kind."""
    in_templates = [
        Call("", [], {"conn_id": conn_id}, text.place)
        for text in texts(clues)
        for conn_id, _ in text.references("conn")
    ]
    best: dict[str, Use] = {}
    for call in (*calls(clues), *in_templates):
        for keyword, conn_id in _ids_in(call).items():
            if _is_id(conn_id):
                use = Use(*_kind(conn_id, keyword, call), call.place)
                if conn_id not in best or use.evidence > best[conn_id].evidence:
                    best[conn_id] = use
    return best


def _ids_in(call: Call) -> dict[str, Any]:
    """By keyword."""
    ids = {name: value for name, value in call.keywords.items() if name.endswith("conn_id")}
    if call.callee.endswith("HttpHook"):  # it takes the method first, and dagrig does not bind its default id
        ids.setdefault("http_conn_id", call.args[1] if call.args[1:] else "http_default")
    elif call.args and call.callee.endswith(("Hook", "Hook.get_connection", "Hook.get_hook", "Connection.get")):
        ids[""] = call.args[0]
    return ids


def _is_id(value: Any) -> bool:
    return isinstance(value, str) and bool(_ID.fullmatch(value))


def _kind(conn_id: str, keyword: str, call: Call) -> tuple[str, Evidence]:
    module, _, name = call.callee.rpartition(".")
    # A hook is for one system, whatever its keyword: SFTPHook takes an ftp_conn_id. An operator may join two.
    signs = (name, keyword, module) if name.endswith("Hook") else (keyword, name, module)
    provider = re.match(r"airflow\.providers\.(?!common\b|standard\b)(\w+)", module)
    if kind := next(filter(None, map(kind_in, signs)), provider[1] if provider else ""):
        return kind, Evidence.USED
    if kind := kind_in(conn_id):
        return kind, Evidence.NAMED
    drivers = set(map(kind_in, call.imports)) & PORTS.keys()
    if "sql" in call.callee.lower() or (not drivers and "sqlalchemy" in call.imports):
        return "postgres", Evidence.HINTED
    if len(drivers) == 1:
        return drivers.pop(), Evidence.HINTED
    if not drivers and call.imports & {"requests", "httpx", "aiohttp"}:
        return "http", Evidence.HINTED
    return "", Evidence.NONE


def _extras(conn_id: str, clues: Sequence[Clue]) -> Iterator[str]:
    """The keys that templates read from its `extra`."""
    for text in texts(clues):
        if "extra_dejson" in text.value:
            rests = (rest for key, rest in text.references("conn") if key == conn_id)
            yield from (found[1] for found in map(_EXTRA.match, rests) if found)


def _doubt(kind: str) -> str:
    if kind in KINDS:
        return f"was taken to be {kind}. Change it in [tool.dagrig.connections] if it is not."
    if kind:
        return f"is for {kind}, which the rig does not have. Replace its tasks with rig.stub."
    return "is of an unknown kind. Add it to [tool.dagrig.connections]."
