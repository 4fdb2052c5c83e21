"""Compares two recordings, test by test."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from dagrig.errors import DagrigError
from dagrig.gate.causes import Cause, Finding, causes_of
from dagrig.gate.noise import UUIDS
from dagrig.gate.project import project_texts
from dagrig.gate.recording import Recording
from dagrig.gate.recurring import Recurring, uuids, words
from dagrig.gate.scenario import Scenario


@dataclass(frozen=True)
class Examined:
    """What comparing one test showed."""

    findings: list[Finding]  # with every warning of the candidate, new or not
    old_warnings: set[str]
    masked: set[tuple[str, str]]  # the kind of noise, and where
    runs: int  # those made on both sides
    fails_on_both: bool
    unsteady: bool  # the runs of one side differ by more than noise
    in_doubt: bool  # another run may show that a difference is chance, or that a UUID is not


class Examiner:
    def __init__(self, base: Recording, candidate: Recording, project: Path | None, ignore: Sequence[str]) -> None:
        self._runs = ([base], [candidate])  # on each side: all the tests, then some of them again
        self._project, self._ignore = project, ignore

    def add_repeats(self, base: Recording, candidate: Recording) -> None:
        self._runs[0].append(base)
        self._runs[1].append(candidate)

    def examine(self, tests: Iterable[str], other: Recording | None = None) -> dict[str, Examined]:
        """Compare the base with the candidate, or with an `other` release."""
        sides = (self._runs[0][0], other or self._runs[1][0])
        return {test: self._examine(test, sides) for test in tests}

    def _examine(self, test: str, sides: tuple[Recording, Recording]) -> Examined:
        runs = [[each for each in side if test in each.tests] for side in self._runs]
        repeated = [side for side in runs if len(side) > 1]

        def recurring(find: Callable[[str], Iterable[str]], groups: Iterable[Iterable[Recording]]) -> Recurring:
            return Recurring(find, ([each.texts(test) for each in group] for group in groups))

        with closing(recurring(uuids, [sides, *repeated])) as given, closing(recurring(words, repeated)) as steady:

            def scenario(old: Recording, new: Recording, steady: Container[str] | None) -> Scenario:
                return Scenario(test, old, new, self._ignore, lambda id_: id_ in given or id_ in self._written, steady)

            def repeats_differ(steady: Container[str] | None) -> bool:
                return any(any(scenario(first, each, steady).findings()) for first, *rest in repeated for each in rest)

            # A run that went another way lacks words that are data, so it is no ground for masking them.
            varies = repeats_differ(None)
            unsteady = varies and repeats_differ(steady)
            compared = scenario(*sides, steady if varies and not unsteady else None)
            findings = [*compared.findings(), *compared.warnings(compared.new)]
            differs = any(each.difference.kind in ("xcom", "data") for each in findings)
            has_uuids = any(kind == UUIDS for kind, _ in compared.masked)
            return Examined(
                findings,
                old_warnings={each.difference.id for each in compared.warnings(compared.old)},
                masked=compared.masked,
                runs=len(compared.old["runs"].keys() & compared.new["runs"].keys()),
                fails_on_both=all(test in side.tests and side.tests[test]["outcome"] == "failed" for side in sides),
                unsteady=unsteady,
                in_doubt=(differs and varies) if repeated else (differs or has_uuids),
            )

    @cached_property
    def _written(self) -> set[str]:
        """The UUIDs in the project's files."""
        return {uuid for text in project_texts(self._project) for uuid in uuids(text)}


@dataclass(frozen=True)
class Comparison:
    causes: list[Cause] = field(default_factory=list)
    tests: int = 0
    runs: int = 0
    masked: dict[str, list[str]] = field(default_factory=dict)  # by kind of noise, where it was met
    failing: list[str] = field(default_factory=list)  # the tests that fail on both sides
    unsteady: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, tests: Mapping[str, Examined]) -> Self:
        # A library warns once in a process, in whichever test comes first, so "new" is judged over all of them.
        old = {warning for test in tests.values() for warning in test.old_warnings}
        masked: dict[str, list[str]] = {}
        for kind, place in sorted({each for test in tests.values() for each in test.masked}):
            masked.setdefault(kind, []).append(place)
        return cls(
            causes=causes_of([f for f in test.findings if f.difference.id not in old] for test in tests.values()),
            tests=sum(test.runs > 0 for test in tests.values()),
            runs=sum(test.runs for test in tests.values()),
            masked=masked,
            failing=[name for name, test in tests.items() if test.fails_on_both],
            unsteady=[name for name, test in tests.items() if test.unsteady],
        )


def check_comparable(base: Recording, candidate: Recording) -> None:
    """A gate that compared nothing must not pass."""
    sides = {"base": base, "candidate": candidate}
    for name, side in sides.items():
        if not side.finished:
            raise DagrigError(f"pytest stopped before the end of the {name}'s tests, so they cannot be compared.")
    if not base.tests:
        raise DagrigError("No tests were found. Name the scenarios after --, as in: dagrig gate ... -- scenarios/")
    if base.now != candidate.now:
        raise DagrigError("The recordings have different dates. Make both with the same --dagrig-now.")
    ran, tried = zip(*map(_dags, sides.values()), strict=True)
    if not any(ran):
        raise DagrigError(f"No DAG ran on either side. The gate compares the runs that tests make.{_failure(base)}")
    if not tried[0] & tried[1]:
        name, side = ("base", base) if not ran[0] else ("candidate", candidate)
        cause = "The two sides have no DAG run in common" if all(ran) else f"No DAG ran on the {name}"
        raise DagrigError(f"{cause}, so there is nothing to compare.{_failure(side)}")


def _dags(side: Recording) -> tuple[set[str], set[str]]:
    """The tests in which a DAG ran, and those in which one ran or failed to import."""
    ran, tried = set(), set()
    for test in side.tests:
        scenario = side.scenario(test)
        if scenario["runs"]:
            ran.add(test)
        if scenario["runs"] or scenario["import_errors"]:
            tried.add(test)
    return ran, tried


def _failure(side: Recording) -> str:
    failed = [(test, each["message"]) for test, each in side.tests.items() if each["outcome"] == "failed"]
    return f" The first failure, in {failed[0][0]}:\n{failed[0][1]}" if failed else ""
