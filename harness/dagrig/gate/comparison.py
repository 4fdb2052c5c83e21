"""Compares two recordings, and sorts what differs into causes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from dagrig.errors import DagrigError
from dagrig.gate.differences import Cause, Difference, fingerprint
from dagrig.gate.identifiers import Uuids
from dagrig.gate.noise import UUIDS
from dagrig.gate.recording import Recording
from dagrig.gate.scenario import Finding, Scenario


@dataclass
class Comparison:
    causes: list[Cause] = field(default_factory=list)
    tests: int = 0
    runs: int = 0  # those made on both sides
    masked: dict[str, list[str]] = field(default_factory=dict)  # by kind of noise, where it was met
    failing: list[str] = field(default_factory=list)  # the tests that fail on both sides
    with_uuids: list[str] = field(default_factory=list)  # the tests in which some were taken to be random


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


def compare(
    base: Recording,
    candidate: Recording,
    sources: Iterable[str],
    ignore: Sequence[str] = (),
    only: Collection[str] | None = None,
) -> Comparison:
    """A UUID that stands in any of the texts of `sources` is data."""
    result, causes = Comparison(), dict[tuple[str, ...], Cause]()
    known_warnings, warnings = set[str](), dict[str, list[Difference]]()
    masked: set[tuple[str, str]] = set()
    with closing(Uuids(sources)) as given:
        for test in {**base.tests, **candidate.tests}:
            with closing(Scenario(test, base, candidate, given, ignore)) as scenario:
                old, new = scenario.old["runs"], scenario.new["runs"]
                known_warnings |= {scenario.shape(text) for run in old.values() for text in run["warnings"]}
                if only is not None and test not in only:
                    continue
                for text, difference in _warnings(test, scenario):
                    warnings.setdefault(text, []).append(difference)
                _attribute(list(scenario.findings()), causes)
            masked |= scenario.masked
            if any(kind == UUIDS for kind, _ in scenario.masked):
                result.with_uuids.append(test)
            result.tests += bool(old or new)
            result.runs += len(old.keys() & new.keys())
            if all(test in side.tests and side.tests[test]["outcome"] == "failed" for side in (base, candidate)):
                result.failing.append(test)
    result.causes = sorted(causes.values(), key=lambda cause: not cause.silent)
    # A library warns once in a process, in whichever test comes first, so "new" is judged over all of them.
    result.causes += [
        Cause("new deprecation warning", False, found) for text, found in warnings.items() if text not in known_warnings
    ]
    for kind, place in sorted(masked):
        result.masked.setdefault(kind, []).append(place)
    return result


def _warnings(test: str, scenario: Scenario) -> Iterator[tuple[str, Difference]]:
    for dag, text in sorted({(run["dag"], text) for run in scenario.new["runs"].values() for text in run["warnings"]}):
        text = scenario.shape(text)
        yield text, Difference(fingerprint("warning", text), "warning", test, dag, "", "warning", "none", text)


def _attribute(findings: list[Finding], causes: dict[tuple[str, ...], Cause]) -> None:
    """File each of a test's findings, in the order of its runs and tasks, as a cause or as the effect of one."""
    roots: list[Finding] = []
    seen: set[str] = set()
    for finding in findings:
        if finding.difference.id in seen:  # data that an earlier run left, or one more example of the same
            continue
        seen.add(finding.difference.id)
        if root := next((root for root in roots if _explains(root, finding)), None):
            cause = causes[root.cause]
            cause.effects.append(finding.difference)
        else:
            if not any(
                (root.cause, root.run, root.task_id) == (finding.cause, finding.run, finding.task_id) for root in roots
            ):
                roots.append(finding)
            cause = causes.setdefault(finding.cause, Cause(finding.title, not finding.loud))
            cause.differences.append(finding.difference)


def _explains(root: Finding, finding: Finding) -> bool:
    kind = finding.difference.kind
    if root.cause == finding.cause and root.difference.kind == kind and kind != "run":
        return False
    if kind in ("test", "run"):
        return True
    if root.run != finding.run:
        return False
    if kind == "data":
        return root.difference.kind in ("task", "run") or root.feeds
    return root.task_id in finding.upstream or (
        root.task_id == finding.task_id and root.difference.kind == "task" != kind
    )


def _failure(side: Recording) -> str:
    failed = [(test, each["message"]) for test, each in side.tests.items() if each["outcome"] == "failed"]
    return f" The first failure, in {failed[0][0]}:\n{failed[0][1]}" if failed else ""
