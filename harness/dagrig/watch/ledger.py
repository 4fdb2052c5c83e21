"""Which tests are known to pass, and on which files that rests. Every other test is due."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from dagrig.watch.messages import Order, Outcome


class Ledger:
    def __init__(self) -> None:
        self.failed: set[str] = set()
        self._rests_on: dict[str, set[Path]] = {}  # by the node id of a test that passed or a file that was collected
        self._tests: dict[str, list[str]] = {}
        self._opaque: set[str] = set()
        self._shared: set[Path] = set()  # conftests, plugins and whatever else any test may rest on
        self._dag_ids: dict[str, set[str]] = {}
        self._seen: set[Path] = set()
        self._entries: set[Path] = set()  # test files and DAG files
        self._test_files: set[Path] = set()

    def order(self) -> Order:
        settled = {node for node in self._rests_on if all(test in self._rests_on for test in self._tests.get(node, ()))}
        return Order(frozenset(settled), frozenset(self.failed))

    def passing(self) -> set[str]:
        return self._rests_on.keys() - self._tests.keys()

    def forget(self, changed: set[Path], came_or_went: bool) -> None:
        """In doubt, everything is due: a file that comes or goes may have been looked for, and not opened."""
        if came_or_went or changed & self._shared or not changed <= self._seen:
            self._rests_on.clear()
        doubtful = set(self._opaque) if changed - self._entries else set()
        for file in changed & self._entries - self._test_files:
            with suppress(OSError):  # it may now claim the id of a DAG in another file
                words = set(re.findall(r"[\w.-]+", file.read_text(encoding="utf-8", errors="replace")))
                doubtful |= {node for node, ids in self._dag_ids.items() if ids & words}
        self._rests_on = {
            node: files for node, files in self._rests_on.items() if node not in doubtful and not files & changed
        }

    def record(self, outcome: Outcome) -> None:
        modules = set().union(*(trace.executed | trace.entered for trace in outcome.traces.values()))

        @cache
        def needs(file: Path) -> set[Path]:
            return {*_imported(file, modules), *outcome.kept.get(file, ())}

        def reached(files: Iterable[Path]) -> set[Path]:
            found = new = set(files)
            while new := {needed for file in new for needed in needs(file)} - found:
                found = found | new
            return found

        not_rerun = self.failed - outcome.results.keys()
        self.failed = {node for node in not_rerun if node in outcome.collected.get(_file_of(node), [node])}
        self.failed |= {node for node, result in outcome.results.items() if result == "failed"}
        self._tests |= outcome.collected
        for node, trace in outcome.traces.items():
            imported = reached(trace.entered)
            # What was loaded by other means than an import, such as an Airflow plugin, is loaded once for all tests.
            self._shared |= reached(trace.executed - imported) | (set() if node else trace.read)
            self._seen |= imported | trace.read
            self._entries |= trace.entered
            self._test_files |= trace.entered if node in outcome.collected else set()
            self._dag_ids[node] = trace.dag_ids
            if node not in self.failed and (node in outcome.collected or node in outcome.results):
                self._rests_on[node] = imported | trace.read | self._rests_on.get(_file_of(node), set())
                (self._opaque.add if trace.opaque else self._opaque.discard)(node)


def _file_of(node: str) -> str:
    return node.partition("::")[0]


def _imported(file: Path, modules: set[Path]) -> Iterator[Path]:
    """Those of `modules` that an import statement of the file may name, wherever in it that stands."""
    try:
        tree = ast.parse(file.read_bytes() if file.suffix == ".py" else "")
    except (OSError, SyntaxError, ValueError):  # just changed, so whatever rests on it is due anyway
        return
    endings = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = ".".join(filter(None, (getattr(node, "module", None), alias.name))).split(".")
                for length in range(1, len(parts) + 1):
                    base = "/".join(parts[:length])
                    endings |= {f"/{base}.py", f"/{base}/__init__.py"}
    packages = {folder / "__init__.py" for folder in file.parents}
    yield from (module for module in modules if module in packages or str(module).endswith(tuple(endings)))
