"""The gate from end to end: work out both sides, build them, run them, compare, bisect."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from packaging.requirements import Requirement

from dagrig.cache import cache_folder
from dagrig.data.visible import counted
from dagrig.errors import DagrigError
from dagrig.gate import bisecting
from dagrig.gate.accepted import Accepted
from dagrig.gate.comparison import Comparison, check_comparable
from dagrig.gate.environments import build
from dagrig.gate.examiner import Examined, Examiner
from dagrig.gate.installed import Packages, current, moves, pin
from dagrig.gate.project import project_texts
from dagrig.gate.recording import Recording
from dagrig.gate.resolver import Resolver, parse
from dagrig.gate.sides import Sides
from dagrig.gate.uv import Uv
from dagrig.gate.verdict import Verdict

_MOST_REPEATS = 3  # a rounded duration can come twice by chance


class Gate:
    """Fills in `verdict` as it goes, so that what it has learnt outlives an error."""

    def __init__(
        self,
        project: Path | None,
        accepted: Accepted,
        folder: Path,
        say: Callable[[str], None],
        progress: Callable[[str], None],
    ) -> None:
        """`say` is told of each step, and `progress` of how far the step has got."""
        self._progress = progress
        self._project, self._accepted, self._folder, self._say = project, accepted, folder, say
        self.verdict = Verdict()
        self.recordings: dict[str, Recording] = {}

    def upgrade(
        self,
        base_requirements: Sequence[str],
        upgrades: Sequence[str],
        pytest_arguments: Sequence[str],
        now: datetime | None = None,
        bisect: bool = False,
        pages: bool = False,
    ) -> None:
        base_asked, asked = list(map(parse, base_requirements)), list(map(parse, upgrades))
        if self._project is None:
            raise DagrigError("There is no [tool.dagrig] here or above. Go to your project, or run `dagrig init`.")
        uv, cache = Uv(self._project, self._folder), cache_folder("environments")
        resolver = Resolver(uv)

        self._say("Resolving both sides")
        base = _base(self._project, resolver, base_asked)
        asked = list(map(resolver.newest, asked))
        candidate = resolver.move(base, asked)
        self.verdict.moves = moves(base.everything, candidate.everything)
        if not self.verdict.moves:
            self._say(f"The base already has {', '.join(map(str, asked))}. To start from an older release, add --base.")
        named = {each.name for each in asked}
        self.verdict.upgrade = [pin(m.name, m.after) for m in self.verdict.moves if m.after and m.name in named]

        self._say("Preparing the environments")
        pythons = {"the base": build(base, uv, cache), "the candidate": build(candidate, uv, cache)}
        self._say("Running the scenarios on both sides")
        now = now or self._accepted.now(self.verdict.upgrade) or datetime.now(UTC).replace(microsecond=0)
        sides = Sides(self._folder, pytest_arguments, now, pages, self._progress)
        old, new = sides.record(pythons)
        examiner, examined = self._examine(old, new)
        for _ in range(_MOST_REPEATS):
            if doubtful := [test for test, each in examined.items() if each.in_doubt]:
                self._say(f"Running {counted(len(doubtful), 'test')} again on both sides, to tell data from chance")
                examiner.add_repeats(*sides.record(pythons, doubtful))
                examined |= examiner.examine(doubtful)
        self._judge(examined)

        def attempt(step: bisecting.Step, tests: Collection[str]) -> tuple[Packages, set[str]]:
            self._say(f"Bisecting: trying {step.package} {step.version}")
            packages = resolver.move(base, step.asked)
            [recording] = sides.record({step.version: build(packages, uv, cache)}, tests)
            found = examiner.examine(tests, recording).values()
            return packages, {each.difference.id for test in found for each in test.findings}

        if bisect and (sought := [each for cause in self.verdict.changes for each in cause.everything]):
            way = bisecting.steps(base, candidate, asked, resolver)
            found = bisecting.first_releases(way, sought, (base, candidate), attempt)
            self.verdict.releases, self.verdict.untested = found

    def compare(self, base_folder: Path, candidate_folder: Path) -> None:
        base, candidate = Recording.read(base_folder), Recording.read(candidate_folder)
        self.verdict.moves = moves(base.packages, candidate.packages)
        self._judge(self._examine(base, candidate)[1])

    def accept(self) -> None:
        if self.verdict.changes:
            self._accepted = self._accepted.add(self.verdict.changes, self.verdict.upgrade, self.verdict.now)
            self._say(f"Wrote {self._accepted.file}: add the reasons, and commit it")

    def _examine(self, base: Recording, candidate: Recording) -> tuple[Examiner, dict[str, Examined]]:
        check_comparable(base, candidate)
        self._say("Comparing")
        self.recordings, self.verdict.now = {"base": base, "candidate": candidate}, base.now
        examiner = Examiner(base, candidate, self._project, self._accepted.ignore)
        return examiner, examiner.examine({**base.tests, **candidate.tests})

    def _judge(self, examined: Mapping[str, Examined]) -> None:
        self.verdict.comparison = Comparison.of(examined)
        self.verdict.changes, self.verdict.accepted = self._accepted.split(self.verdict.comparison.causes)


def _base(project: Path, resolver: Resolver, asked: Sequence[Requirement]) -> Packages:
    """It stands for what works today, so a provider that the project uses stays, though only Airflow brought it."""
    here = current(project)
    base = resolver.move(here, asked)
    lost = [
        name for name in here.versions.keys() - base.versions.keys() if name.startswith("apache-airflow-providers-")
    ]
    modules = {name: name.removeprefix("apache-").replace("-", ".") for name in lost}
    texts = project_texts(project) if lost else ()
    used = {name for text in texts for name, module in modules.items() if f"from {module}" in text}
    return resolver.move(here, [*asked, *map(Requirement, sorted(used))]) if used else base
