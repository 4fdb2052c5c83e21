"""Reads Python files without running them, and works out the constant arguments of their calls."""

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from dagrig.adopt.findings import UNKNOWN, Place

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Definition = _Function | ast.ClassDef
_LONGEST_TEXT = 100_000
_MOST_CALLS = 50  # that are followed into one function; it also ends recursion
_FIELD = re.compile(r"\{(\w*)[^{}]*\}|%\(?\w*\)?[sd]")


class _Passed:
    """The value of a parameter or an attribute of `self`: whoever passes it is read elsewhere."""


PASSED = _Passed()


@dataclass(frozen=True)
class Call:
    """A call, with its callee's imported name. A dict display, a signature and an operator object count as calls."""

    callee: str
    args: list[Any]
    keywords: Mapping[str, Any]
    place: Place
    imports: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Text:
    value: str
    place: Place


@dataclass(eq=False)
class _Scope:
    module: "Module"
    outer: "_Scope | None" = None
    names: dict[str, ast.expr | None] = field(default_factory=dict)  # None for a parameter with no default
    values: dict[str, Any] = field(default_factory=dict)

    def bind(self, body: list[ast.stmt]) -> None:
        for node in _own_nodes(body):
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    if isinstance(target, ast.Name):
                        self.names.setdefault(target.id, node.value)

    def look_up(self, name: str) -> Any:
        if name not in self.names:
            return self.outer.look_up(name) if self.outer else self.module.imported(self.module.dotted(name))
        if name not in self.values:
            self.values[name] = UNKNOWN  # for a name that is defined by itself
            node = self.names[name]
            self.values[name] = self.value(node) if node else PASSED
        return self.values[name]

    def text(self, node: ast.expr) -> str:
        return _as_text(self.value(node))

    def value(self, node: ast.expr) -> Any:
        """A constant, list or dict; any other value is UNKNOWN, or a text that holds it."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self.look_up(name)
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                return self.values.get(f"self.{name}", self.outer.value(node) if self.outer else PASSED)
            case ast.Attribute():
                return self.module.imported(self.module.dotted(ast.unparse(node)))
            case ast.JoinedStr(values=parts):
                return "".join(self.text(part) for part in parts)[:_LONGEST_TEXT]
            case ast.FormattedValue(value=inner) | ast.BoolOp(op=ast.Or(), values=[*_, inner]):
                return self.value(inner)
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return (self.text(left) + self.text(right))[:_LONGEST_TEXT]
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                return posixpath.join(self.text(left), self.text(right))
            case ast.BinOp(left=left, op=ast.Mod()):
                return _FIELD.sub(UNKNOWN, self.text(left))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.Dict(keys=keys, values=values):
                return {self.text(key): self.value(item) for key, item in zip(keys, values, strict=True) if key}
            case ast.Subscript(value=whole, slice=key) if self.module.dotted(ast.unparse(whole)) == "os.environ":
                return self.module.env.get(self.text(key), UNKNOWN)
            case ast.Subscript(value=whole, slice=key) if isinstance(table := self.value(whole), dict):
                return table.get(self.text(key), UNKNOWN)
            case ast.Call():
                return self._result(node)
        return UNKNOWN

    def call(self, node: ast.Call) -> Call:
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.value(keyword.value)
            keywords |= {keyword.arg: value} if keyword.arg else value if isinstance(value, dict) else {}
        callee = self.module.dotted(_callee(node.func)).removesuffix(".partial")
        return self.module.call(callee, [self.value(arg) for arg in node.args], keywords, node)

    def _result(self, node: ast.Call) -> Any:
        call = self.call(node)
        texts = [_as_text(arg) for arg in call.args]
        if call.callee in ("os.getenv", "os.environ.get") and texts:
            return self.module.env.get(texts[0], (*call.args, call.keywords.get("default", UNKNOWN))[1])
        if call.callee in ("os.path.join", "pathlib.Path", "str", "int") and texts:
            return posixpath.join(*texts)
        if call.callee == "dict":
            return dict(call.keywords)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "format":
            return _FIELD.sub(lambda match: _as_text(call.keywords.get(match[1])), self.text(node.func.value))
        return UNKNOWN


class Module:
    def __init__(self, file: str, tree: ast.Module, project: Mapping[str, "Module"], env: Mapping[str, str]) -> None:
        """`project` holds every module by its file, for the constants that one imports from another."""
        self.file, self.env = file, env
        self._tree, self._project = tree, project
        self._aliases = dict(_aliases(tree))
        self.imported_names = {*self._aliases.values(), *_modules(tree)}
        self._imports = frozenset(name.partition(".")[0] for name in self.imported_names)
        self._scope = _Scope(self)
        self._scope.bind(tree.body)
        self._definitions = {node.name: (node, self._scope) for node in tree.body if isinstance(node, _Definition)}
        self._given: defaultdict[_Definition, set[str]] = defaultdict(set)
        self._found: dict[str, list[Module]] = {}

    def read(self) -> Iterator[Call | Text]:
        return self._read(self._tree, self._scope)

    def dotted(self, name: str) -> str:
        first, dot, rest = name.partition(".")
        return self._aliases.get(first, first) + dot + rest

    def imported(self, dotted: str) -> Any:
        name = dotted.rpartition(".")[2]
        homes = (home for home in self._homes(dotted) if name in home._scope.names)
        return next((home._scope.look_up(name) for home in homes), UNKNOWN)

    def call(self, callee: str, args: list[Any], keywords: Mapping[str, Any], node: ast.expr | ast.stmt) -> Call:
        return Call(callee, args, keywords, Place(self.file, node.lineno), self._imports)

    def _homes(self, dotted: str) -> list["Module"]:
        """The project's modules that an imported name may come from."""
        module = dotted.rpartition(".")[0]
        if module not in self._found:
            endings = tuple(f"/{module.replace('.', '/')}{end}" for end in (".py", "/__init__.py"))
            self._found[module] = [other for file, other in self._project.items() if f"/{file}".endswith(endings)]
        return self._found[module]

    def _follow(self, node: ast.Call, call: Call) -> Iterator[Call | Text]:
        """Reads again the function or class that a call leads to, now with the arguments that it is given."""
        callee, args, keywords = call.callee, call.args, call.keywords
        for keyword in node.keywords:
            if keyword.arg == "python_callable":
                callee, args, keywords = (
                    self.dotted(_callee(keyword.value)),
                    keywords.get("op_args", []),
                    keywords.get("op_kwargs", {}),
                )
        name = callee.rpartition(".")[2]
        for home in self._homes(callee) if "." in callee else [self]:
            if name in home._definitions and isinstance(args, list) and isinstance(keywords, dict):
                yield from home._read_given(*home._definitions[name], args, keywords)

    def _read_given(
        self, node: _Definition, outer: _Scope, args: list[Any], keywords: Mapping[str, Any]
    ) -> Iterator[Call | Text]:
        if isinstance(node, ast.ClassDef):  # an operator or a hook, which keeps its arguments as attributes
            scope = _Scope(self, outer, values={f"self.{name}": value for name, value in keywords.items()})
        else:
            scope = _Scope(self, outer, _parameters(node))
            scope.values = dict(zip(scope.names, args, strict=False)) | dict(keywords)
            scope.bind(node.body)
        given = repr(scope.values)
        if given not in self._given[node] and len(self._given[node]) < _MOST_CALLS:
            self._given[node].add(given)
            for statement in node.body:
                yield from self._read(statement, scope)

    def _read(self, node: ast.AST, scope: _Scope, within_text: bool = False) -> Iterator[Call | Text]:
        match node:
            case ast.Expr(value=ast.Constant()) | ast.keyword(arg="doc_md" | "doc" | "description" | "owner_links"):
                return  # prose
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield from self._read_signature(node, scope)
                self._definitions[node.name] = node, scope
                scope = _Scope(self, scope, _parameters(node))
                scope.bind(node.body)
            case ast.Call():
                yield (call := scope.call(node))
                yield from self._follow(node, call)
            case ast.Dict():
                yield self.call("", [], scope.value(node), node)
            case ast.Subscript(ctx=ast.Load()) if self.dotted(ast.unparse(node.value)) == "os.environ":
                yield self.call("os.environ", [scope.value(node.slice)], {}, node)

        is_text = False
        if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Call):
            value = scope.value(node)
            if (is_text := isinstance(value, str) and value != UNKNOWN) and not within_text:
                yield Text(value, Place(self.file, node.lineno))
        for child in ast.iter_child_nodes(node):
            yield from self._read(child, scope, is_text or (within_text and not isinstance(node, ast.Call)))

    def _read_signature(self, node: _Function, scope: _Scope) -> Iterator[Call]:
        defaults = {name: scope.value(default) for name, default in _parameters(node).items() if default}
        yield self.call("", [], defaults, node)
        for decorator in node.decorator_list:
            call = scope.call(decorator if isinstance(decorator, ast.Call) else _bare_call(decorator))
            if call.callee.endswith(".dag") and not call.args:
                yield self.call("airflow.DAG", [], {"dag_id": node.name, **call.keywords}, node)


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else UNKNOWN


def _bare_call(function: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(function, [], []), function)


def _callee(node: ast.expr) -> str:
    """The dotted name, through calls: "SFTPHook.store_file" for `SFTPHook("a").store_file`."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=owner, attr=name):
            return f"{_callee(owner)}.{name}"
        case ast.Call(func=function):
            return _callee(function)
    return ""


def _parameters(node: _Function) -> dict[str, ast.expr | None]:
    positional = [*node.args.posonlyargs, *node.args.args]
    defaults = [*[None] * (len(positional) - len(node.args.defaults)), *node.args.defaults, *node.args.kw_defaults]
    return {arg.arg: default for arg, default in zip([*positional, *node.args.kwonlyargs], defaults, strict=True)}


def _own_nodes(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a body at any depth, but not those of the functions in it."""
    for node in body:
        yield node
        if not isinstance(node, _Function):
            yield from _own_nodes([child for child in ast.iter_child_nodes(node) if isinstance(child, ast.stmt)])


def _aliases(tree: ast.Module) -> Iterator[tuple[str, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                first = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (first, first)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, ".".join(filter(None, (node.module, alias.name)))


def _modules(tree: ast.Module) -> Iterator[str]:
    return (alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names)
