"""What is known so far of a project's needs."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

PLACEHOLDER = "TODO"  # for a value that a DAG needs and the project does not give
UNKNOWN = "\0"  # stands in a text for each part that only running the code would tell


class Place(NamedTuple):
    file: str  # from the project's root
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Evidence(IntEnum):
    """How far a connection's kind can be trusted."""

    NONE = 0
    HINTED = 1  # by what its file imports, or by being given SQL
    NAMED = 2  # by its id
    USED = 3  # by the hook or operator that takes it
    DECLARED = 4  # by the project's own Compose or Astro files


@dataclass(frozen=True)
class Connection:
    kind: str  # a kind of service, the name of a system that the rig does not have, or ""
    evidence: Evidence
    place: Place
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Lookup:
    """A read of a Variable or an environment variable."""

    place: Place
    required: bool
    json: bool = False


@dataclass
class Hints:
    """What a starter test would seed and check, for the DAGs of one file."""

    conn_ids: set[str] = field(default_factory=set)
    urls: set[str] = field(default_factory=set)
    remote_files: set[str] = field(default_factory=set)
    awaited_files: set[str] = field(default_factory=set)
    tables: set[str] = field(default_factory=set)


@dataclass
class Findings:
    dags: dict[str, str] = field(default_factory=dict)  # the file of each id
    connections: dict[str, Connection] = field(default_factory=dict)
    hosts: dict[str, dict[str, Any]] = field(default_factory=dict)
    variables: dict[str, Lookup] = field(default_factory=dict)
    env: dict[str, Lookup] = field(default_factory=dict)
    local_paths: set[str] = field(default_factory=set)
    possible_paths: set[str] = field(default_factory=set)  # local, unless they turn out to be remote or part of a URL
    other_paths: set[str] = field(default_factory=set)
    hints: defaultdict[str, Hints] = field(default_factory=lambda: defaultdict(Hints))
    questions: dict[tuple[str, str], str] = field(default_factory=dict)  # each once for a file

    def add_connection(self, conn_id: str, connection: Connection) -> None:
        self.hints[connection.place.file].conn_ids.add(conn_id)
        known = self.connections.get(conn_id)
        if known is None or connection.evidence > known.evidence:
            self.connections[conn_id] = connection

    def ask(self, question: str, place: Place) -> None:
        self.questions.setdefault((place.file, question), f"{place}: {question}")


def add_lookup(lookups: dict[str, Lookup], name: str, lookup: Lookup) -> None:
    """A read that needs a value outweighs one with a default."""
    if name not in lookups or lookup.required > lookups[name].required:
        lookups[name] = lookup
