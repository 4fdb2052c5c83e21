"""Imports run one way, and only the runner imports Airflow."""

import ast
from pathlib import Path

import dagrig

PACKAGE = Path(dagrig.__file__).parent
LAYERS = [
    *("__main__", "cli", "plugin", "head_start", "fuzzing", "watch", "simulate", "adopt", "doctor", "gate"),
    *("session", "rig", "report", "runner", "sandbox", "services", "backends", "data", "hooks"),
]


def imports(node):
    """Those that run: a name that is imported only for annotations ties nothing together."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{name.name}" for name in child.names)
        elif isinstance(child, ast.Import):
            yield from (name.name for name in child.names)
        elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports(child)


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_run_down_the_layers():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in imports(ast.parse(file.read_bytes())):
            package, part, *_ = [*name.split("."), ""]
            if (package == "dagrig" and depth(part) < depth(layer)) or (package == "airflow" and layer != "runner"):
                wrong.append((file.name, name))

    assert wrong == []
