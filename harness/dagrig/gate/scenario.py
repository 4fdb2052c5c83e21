"""Compares what one test's DAG runs did on each side."""

import json
import re
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial

from dagrig.data.changes import SHOWN_CHARACTERS, UNITS, Sample, change, details
from dagrig.data.file_dataset import DIGEST
from dagrig.data.snapshot import Snapshot, Stored
from dagrig.data.visible import counted, parting
from dagrig.gate.causes import Finding
from dagrig.gate.differences import Difference, Kind, fingerprint
from dagrig.gate.moments import Clocks, Span
from dagrig.gate.noise import Noise
from dagrig.gate.partners import partners
from dagrig.gate.recording import Data, Error, Recording, RunRecord, ScenarioRecord, TaskRecord, XCom
from dagrig.report.masking import MASK, Masker, is_sensitive
from dagrig.report.samples import readable

LONGEST_VALUE = 300
_mask = Masker(())


class Scenario:
    def __init__(
        self,
        test: str,
        base: Recording,
        candidate: Recording,
        ignore: Sequence[str],
        is_given: Callable[[str], bool],
        steady: Container[str] | None,
    ) -> None:
        """The last two are as `Noise` takes them."""
        self._test, self._base, self._candidate, self._ignore = test, base, candidate, ignore
        self.old, self.new = base.scenario(test), candidate.scenario(test)
        shared = self.old["spans"].keys() & self.new["spans"].keys()
        old, new = ([Span(*side["spans"][name], name == "session") for name in shared] for side in (self.old, self.new))
        clocks, literals = Clocks(zip(old, new, strict=True)), self.old["literals"] | self.new["literals"]
        self._noise = Noise(clocks, literals, is_given, steady)
        self._message_noise = Noise(clocks, literals, is_given)  # `steady` holds only the words of data
        self.masked: set[tuple[str, str]] = set()  # the kind of noise, and where

    def findings(self) -> Iterator[Finding]:
        yield from self._imports()
        for name, run in {**self.old["runs"], **self.new["runs"]}.items():
            old, new = self.old["runs"].get(name), self.new["runs"].get(name)
            if old and new:
                yield from (replace(each, run=name) for each in self._run(old, new))
            else:
                before, after = (each["state"] if each else "did not run" for each in (old, new))
                difference = self._difference("run", run["dag"], "", "", before, after)
                yield Finding(difference, ("run", run["dag"]), f"DAG {run['dag']} runs on one side only")
        yield from self._outcome()

    def warnings(self, side: ScenarioRecord) -> Iterator[Finding]:
        for dag, text in sorted({(run["dag"], text) for run in side["runs"].values() for text in run["warnings"]}):
            text = self._message(text)
            cause = ("warning", text)
            difference = Difference(fingerprint(*cause), "warning", self._test, dag, "", "warning", "none", text)
            yield Finding(difference, cause, "new deprecation warning", loud=True)

    def _shape(self, data: str) -> str:
        return self._noise.shape(data)[0]

    def _message(self, text: str) -> str:
        return self._message_noise.shape(text)[0]

    def _imports(self) -> Iterator[Finding]:
        old, new = self.old["import_errors"], self.new["import_errors"]
        for dag in {**old, **new}:
            before, after = (errors[dag]["type"] if dag in errors else "imports" for errors in (old, new))
            if before != after:
                reason = self._reason(new.get(dag) or old[dag])
                difference = self._difference("import", dag, "", "import", before, after, [reason])
                title = f"import fails with {reason}" if dag in new else f"import no longer fails with {reason}"
                yield Finding(difference, ("import", title), title, loud=dag in new)

    def _outcome(self) -> Iterator[Finding]:
        before, after = self._base.outcome(self._test), self._candidate.outcome(self._test)
        if before != after:
            old, new = (side.tests.get(self._test) for side in (self._base, self._candidate))
            reason = self._message(next((each["message"] for each in (new, old) if each and each["message"]), ""))
            difference = self._difference("test", "", "", self._test, before, after, reason.splitlines()[:5])
            file = self._test.partition("::")[0]
            yield Finding(difference, ("test", file), f"tests in {file} end differently", loud=True)

    def _run(self, old: RunRecord, new: RunRecord) -> Iterator[Finding]:
        dag = new["dag"]
        feeders = {parent for task in new["tasks"].values() for parent in task["upstream"]}
        ancestors: dict[str, frozenset[str]] = {}
        for name, task in {**old["tasks"], **new["tasks"]}.items():
            if task["id"] not in ancestors:
                parents = task["upstream"]
                ancestors[task["id"]] = frozenset(parents).union(*(ancestors.get(each, ()) for each in parents))
            for finding in self._task(dag, name, old["tasks"].get(name), new["tasks"].get(name)):
                yield replace(finding, upstream=ancestors[task["id"]], task_id=task["id"], feeds=task["id"] in feeders)
        same_endings = all(_ending(task) == _ending(new["tasks"].get(name)) for name, task in old["tasks"].items())
        if old["state"] != new["state"] and same_endings:
            difference = self._difference("run", dag, "", "state of the run", old["state"], new["state"])
            yield Finding(difference, ("run", dag), f"DAG {dag} ends differently", loud=new["state"] == "failed")
        if old["data"] and new["data"]:
            yield from self._data(dag, old["data"], new["data"])

    def _task(self, dag: str, name: str, old: TaskRecord | None, new: TaskRecord | None) -> Iterator[Finding]:
        before, after = _ending(old), _ending(new)
        task = new or old
        assert task is not None
        if before != after:
            error = next((each["error"] for each in (new, old) if each and each["error"]), None)
            reasons = [self._reason(error)] if error else []
            loud = new is not None and new["state"] == "failed"
            title = _task_title(task["operator"], old, new, reasons)
            cause = ("task", re.sub(r"\d+\.\d+", "", title))  # errors often say how long something took
            yield Finding(self._difference("task", dag, name, "", before, after, reasons), cause, title, loud)
        if old and new:
            for key in {**old["xcoms"], **new["xcoms"]}:
                was, now = old["xcoms"].get(key), new["xcoms"].get(key)
                implied = old["state"] != new["state"] and not (was and now)
                if not implied and not self._ignored(f"{dag}.{task['id']}:{key}"):
                    yield from self._xcom(dag, name, task["id"], key, was, now)

    def _xcom(self, dag: str, name: str, task: str, key: str, old: XCom | None, new: XCom | None) -> Iterator[Finding]:
        before, after = (each["text"] if each else "absent" for each in (old, new))
        same = self._noise.agree(before, after)
        self._note_masked(f"XComs of {dag}.{task}")
        if same:
            return
        title, notes = f"XCom {key} of {dag}.{task} changed", []
        if old and new:
            was, now = Counter(old["types"]), Counter(new["types"])
            gone, come = ", ".join(sorted(was - now)), ", ".join(sorted(now - was))
            if gone and come:
                notes = [f"types: {gone} -> {come}"]
                if _bare(self._shape(before)) == _bare(self._shape(after)):
                    title = f"XCom values change type from {gone} to {come}"
        difference = self._difference("xcom", dag, name, f"XCom {key}", before, after, notes)
        if is_sensitive(key):
            difference = replace(difference, before=MASK if old else before, after=MASK if new else after)
        yield Finding(difference, ("xcom", title), title)

    def _data(self, dag: str, old: Data, new: Data) -> Iterator[Finding]:
        before, after = self._base.snapshot(old), self._candidate.snapshot(new)
        for was, now in partners(before, after, self._noise):
            dataset = now or was
            assert dataset is not None
            name = self._shape(dataset.name)
            subject = f"{'local' if dataset.service == 'files' else dataset.service} {dataset.kind} {name}"
            if self._ignored(name):
                continue
            ignored = cache(partial(self._ignored, f"{name}:")) if self._ignore else None
            found = change(before, was, after, now, self._noise, ignored)
            self._note_masked(subject)
            if found:
                found.samples = list(map(self._legible_sample, found.samples))
                lines = details(readable([found], _mask)[0])
                sizes = _size(before, was), _size(after, now)
                difference = self._difference("data", dag, "", subject, *sizes, [found.summary, *lines])
                identity = fingerprint(subject, found.status, found.traits, sorted(found.changed_columns), found.digest)
                yield Finding(replace(difference, id=identity), ("data", dag), f"DAG {dag} leaves different data")

    def _difference(
        self, kind: Kind, dag: str, task: str, subject: str, before: str, after: str, lines: Sequence[str] = ()
    ) -> Difference:
        shape = self._shape if kind == "xcom" else self._message
        identity = fingerprint(kind, dag, task, subject, shape(before), shape(after))
        if kind == "xcom":
            before, after = self._legible(before, after, LONGEST_VALUE)
        before, after = _excerpts(_mask(before), _mask(after))
        return Difference(identity, kind, self._test, dag, task, _mask(subject), before, after, _mask(list(lines)))

    def _legible(self, before: str, after: str, room: int) -> tuple[str, str]:
        """A long text is shown from where it first differs, which must not be at its noise."""
        shapes = self._shape(before), self._shape(after)
        return shapes if max(len(before), len(after)) > room and shapes[0] != shapes[1] else (before, after)

    def _legible_sample(self, sample: Sample) -> Sample:
        if not (sample.before and sample.after):
            return sample
        old, new = dict(sample.before), dict(sample.after)
        for name in sample.columns:
            if (was := old.get(name)) and (now := new.get(name)):
                old[name], new[name] = self._legible(was, now, SHOWN_CHARACTERS)
        return Sample(old, new, sample.columns)

    def _reason(self, error: Error) -> str:
        """The first line of the error, without the paths that would tell equal errors apart."""
        message = re.sub(
            r" \((?:/|<environment>)[^()]*\)$", "", self._message(error["message"].strip().partition("\n")[0])
        )
        return f"{error['type']}: {message[:LONGEST_VALUE]}".removesuffix(": ")

    def _ignored(self, name: str, part: str = "") -> bool:
        name += part
        if found := any(fnmatchcase(name, pattern) for pattern in self._ignore):
            self.masked.add(("what the accepted file ignores", name))
        return found

    def _note_masked(self, place: str) -> None:
        self.masked |= {(kind, place) for kind in self._noise.take_masked()}


def _ending(task: TaskRecord | None) -> str:
    if task is None:
        return "absent"
    error = f" ({task['error']['type']})" if task["error"] else ""
    return f"{task['state']}{error}" + f" after {task['tries']} tries" * (task["tries"] > 1)


def _task_title(operator: str, old: TaskRecord | None, new: TaskRecord | None, reasons: list[str]) -> str:
    was, now = (task["error"]["type"] if task and task["error"] else "" for task in (old, new))
    if now and not was and new and new["state"] == "failed":
        return f"task fails with {reasons[0]}"
    (old_package, _, old_name), (new_package, _, new_name) = was.rpartition("."), now.rpartition(".")
    if old_name == new_name and old_package != new_package:
        return f"errors come from {new_package or 'Python'}, not {old_package or 'Python'}"
    return f"{operator} goes from {_ending(old)} to {_ending(new)}"


def _bare(text: str) -> str:
    """An XCom's text without the marks of its types."""
    return re.sub(r"[\w.]+\(|\W", "", text)


def _size(snapshot: Snapshot, dataset: Stored | None) -> str:
    if dataset is None:
        return "absent"
    first = json.loads(next(snapshot.lines(dataset), "{}"))
    if dataset.kind == "file" and first.keys() == {"size", DIGEST}:
        return "empty" if first["size"] == "0" else f"{first['size']} bytes"
    return counted(dataset.count, UNITS[dataset.kind])


def _excerpts(before: str, after: str) -> tuple[str, str]:
    """Both texts, cut to the part around where they first differ."""
    shared = parting(before, after)
    start = shared - LONGEST_VALUE // 4 if shared > LONGEST_VALUE * 3 // 4 else 0
    old, new = (
        f"{'...' * (start > 0)}{text[start : start + LONGEST_VALUE]}{'...' * (len(text) > start + LONGEST_VALUE)}"
        for text in (before, after)
    )
    return old, new
