"""What the supervisor asks of a round, and what it hears back. In between, it sends the Path of each saved file."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Order:
    settled: frozenset[str]  # the tests, and whole test files, that need no rerun
    first: frozenset[str]


@dataclass
class Trace:
    """What one test, the collection of one file, or everything else in a round, was seen to depend on."""

    read: set[Path] = field(default_factory=set)
    executed: set[Path] = field(default_factory=set)
    entered: set[Path] = field(default_factory=set)  # the test's module and DAG files, from which imports lead on
    dag_ids: set[str] = field(default_factory=set)
    opaque: bool = False  # it started a program, and what that read is not known


@dataclass
class Outcome:
    exit_code: int = 0
    cut_short: bool = False  # by a save
    traces: defaultdict[str, Trace] = field(default_factory=lambda: defaultdict(Trace))  # by node id; "" for the rest
    kept: defaultdict[Path, set[Path]] = field(default_factory=lambda: defaultdict(set))  # what a module's code read
    written: set[Path] = field(default_factory=set)
    collected: dict[str, list[str]] = field(default_factory=dict)  # the tests of each file
    results: dict[str, str] = field(default_factory=dict)  # "passed", "failed" or "skipped", by node id
    services: set[str] = field(default_factory=set)
    lost_a_server: bool = False  # so the host's is dead, or holds what could not be cleaned
    preloaded: set[Path] = field(default_factory=set)  # the project's modules that a library brought into the host
    libraries: list[str] = field(default_factory=list)  # installed modules that it had to import
