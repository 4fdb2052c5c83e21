"""What a call or a piece of text tells of a project's needs."""

import re
from collections.abc import Iterator
from typing import Any, TypeGuard

from dagrig.adopt import addresses
from dagrig.adopt.findings import UNKNOWN, Connection, Findings, Lookup, Place, add_lookup
from dagrig.adopt.kinds import kind_of_use
from dagrig.adopt.source import PASSED, Call, Text

_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_KEY = r"""(?:\.get\(\s*["'](?P<got>[^"']+)["']\s*(?P<default>,)?|\[["'](?P<item>[^"']+)["']|\.(?P<attribute>\w+))"""
_IN_TEMPLATE = re.compile(rf"(?<![\w.])(?P<what>conn|var\.value|var\.json){_KEY}")
_PATH = re.compile(r"""(?:^|(?<=[\s'"=>(]))/[\w.-]+(?:/[^\s'"<>|;&(),]*)?""")
_WRITTEN_TABLE = re.compile(r"\b(?:INSERT\s+INTO|COPY)\s+((?:\w+\.)?\w+)\s", re.IGNORECASE)
_LOCAL_ROOTS = {"home", "Users", "root", "data", "srv", "mnt", "media", "var", "opt", "app", "usr", "shared", "Volumes"}
_LOCAL_CALLEE = re.compile(r"^(open|glob\.|shutil\.|os\.(?!path\.join|env|getenv)|gzip\.)|\.(read|to)_[a-z]+$|bulk_")
_LOCAL_KEYWORD = re.compile(r"^(local_|filepath$|tmp_file$|template_searchpath$|cwd$|bash_command$)")
_REMOTE_KEYWORD = re.compile(r"^(remote_(?!host)|sftp_path$)")


def learn(clue: Call | Text, findings: Findings) -> None:
    if isinstance(clue, Text):
        _read_text(clue, findings)
        return
    _find_dag(clue, findings)
    _find_connections(clue, findings)
    _find_lookups(clue, findings)
    _find_paths(clue, findings)
    addresses.in_call(clue, findings)


def _find_dag(call: Call, findings: Findings) -> None:
    if call.callee.endswith((".DAG", ".dag")):
        dag_id = call.keywords.get("dag_id", *call.args[:1])
        if _is_known(dag_id):
            findings.dags[dag_id] = call.place.file


def _find_connections(call: Call, findings: Findings) -> None:
    ids = {name: value for name, value in call.keywords.items() if name.endswith("conn_id")}
    if call.callee.endswith("HttpHook"):  # it takes the method first, and dagrig does not bind its default id
        ids.setdefault("http_conn_id", call.args[1] if call.args[1:] else "http_default")
    elif call.args and call.callee.endswith(("Hook", "Hook.get_connection", "Hook.get_hook", "Connection.get")):
        ids[""] = call.args[0]
    for keyword, conn_id in ids.items():
        if isinstance(conn_id, str) and re.fullmatch(r"[\w.-]+", conn_id):
            kind, evidence = kind_of_use(conn_id, keyword, call.callee, call.imports)
            findings.add_connection(conn_id, Connection(kind, evidence, call.place))
        elif conn_id and conn_id is not PASSED and not call.callee.endswith(("Operator", "Sensor")):
            findings.ask("a connection id is computed. Add it to [tool.dagrig.connections].", call.place)


def _find_lookups(call: Call, findings: Findings) -> None:
    name = call.keywords.get("key", *call.args[:1])
    required = len(call.args) < 2 and not {"default", "default_var"} & call.keywords.keys()
    lookup = Lookup(call.place, required, call.keywords.get("deserialize_json") is True)
    if call.callee.endswith("Variable.get"):
        if _is_known(name):
            add_lookup(findings.variables, name, lookup)
        else:
            findings.ask("a Variable's name is computed. Add it to [tool.dagrig.variables].", call.place)
    elif call.callee in ("os.environ", "os.getenv", "os.environ.get") and _is_known(name):
        add_lookup(findings.env, name, Lookup(call.place, required=call.callee == "os.environ"))


def _find_paths(call: Call, findings: Findings) -> None:
    hints = findings.hints[call.place.file]
    over_sftp = "sftp" in call.callee.lower()
    if _LOCAL_CALLEE.search(call.callee) and not over_sftp:
        findings.local_paths.update(_paths(call.args))
    for keyword, value in call.keywords.items():
        paths = set(_paths(value))
        if _REMOTE_KEYWORD.search(keyword) or (over_sftp and keyword == "path"):
            findings.other_paths |= paths
            if str(call.keywords.get("operation", "get")).lower() == "get":
                hints.remote_files |= paths
        elif keyword in ("endpoint", "command"):
            findings.other_paths |= paths
        elif _LOCAL_KEYWORD.search(keyword):
            findings.local_paths |= paths
            if call.callee.endswith("FileSensor"):
                hints.awaited_files |= paths


def _read_text(text: Text, findings: Findings) -> None:
    for template in _TEMPLATE.findall(text.value):
        for match in _IN_TEMPLATE.finditer(template):
            _read_template(match, text.place, findings)
    addresses.in_text(Text(_TEMPLATE.sub(UNKNOWN, text.value), text.place), findings)
    findings.possible_paths.update(path for path in _paths(text.value) if path.split("/")[1] in _LOCAL_ROOTS)
    findings.hints[text.place.file].tables.update(_WRITTEN_TABLE.findall(text.value))


def _read_template(match: re.Match[str], place: Place, findings: Findings) -> None:
    name = match["got"] or match["item"] or match["attribute"]
    if name == "get":
        return
    if match["what"] == "conn":
        findings.add_connection(name, Connection(*kind_of_use(name, "", "", frozenset()), place))
    else:
        add_lookup(findings.variables, name, Lookup(place, not match["default"], match["what"] == "var.json"))


def _paths(value: Any) -> Iterator[str]:
    """The absolute paths in a value or a list of them."""
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, str):
            yield from _PATH.findall(_TEMPLATE.sub(UNKNOWN, item))


def _is_known(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and bool(value) and UNKNOWN not in value
