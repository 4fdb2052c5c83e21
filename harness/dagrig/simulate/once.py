"""One DAG run with no test written, and the list of DAGs to choose from."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import indent

from dagrig.adopt.findings import PLACEHOLDER
from dagrig.data.changes import Change
from dagrig.errors import DagrigError
from dagrig.report.failure import describe
from dagrig.report.masking import Masker
from dagrig.report.page import write_page
from dagrig.report.plain import Case, PlainRun, plain_run
from dagrig.report.terminal import Terminal
from dagrig.report.tracker import Tracker
from dagrig.results import Run
from dagrig.rig import Rig
from dagrig.session import Session
from dagrig.simulate.holding import hold
from dagrig.simulate.scenario import Scenario
from dagrig.simulate.steps import Step


@dataclass(frozen=True)
class Simulation:
    seeds: Sequence[Step]
    call: Step  # of `rig.run`
    report: Path | None
    keep: bool
    print_test: bool

    def perform(self, session: Session, terminal: Terminal) -> bool:
        """Whether the run came through without a failure."""
        tracker = Tracker(session.workspace.path / "changes")
        session.observers.append(tracker)
        with session.rig() as rig:
            with terminal.working(f"Running {self.call.args[0]}"):
                refusal = self._run(rig, self.call, tracker)
            if not tracker.runs:  # its file cannot be imported
                failure = Masker(session.secrets())(refusal)
                terminal.say(failure)
                self._write_report(session, terminal, failure, [])
                return False
            run, changes = tracker.take()[-1]
            failure = self._show(session, terminal, run, changes, refusal)
            if not self.print_test or refusal:
                if self.keep:
                    hold(session, terminal)
                return not failure
            scenario = Scenario(session, rig, run, changes)

        with session.rig() as rig:
            call = self._pinned(run)
            with terminal.working("Running it again, to try the test's assertions"):
                refusal = self._run(rig, call, tracker)
            if not tracker.runs:
                raise DagrigError(f"The DAG could not be run a second time, so no test was written.\n{refusal}")
            print(scenario.write(rig, tracker.take()[-1][0], self.seeds, call), end="", flush=True)
            if self.keep:
                hold(session, terminal)
        return not failure

    def _run(self, rig: Rig, call: Step, tracker: Tracker) -> str:
        """What the rig found wrong, such as a file that fails to import or an address that it refused."""
        for seed in self.seeds:
            seed(rig)
        try:
            replace(call, keywords={**call.keywords, "expect": None})(rig)
        except (AssertionError, DagrigError) as error:
            if not tracker.runs and not isinstance(error, AssertionError):
                raise
            return str(error)
        return ""

    def _pinned(self, run: Run) -> Step:
        """The call that repeats `run` on any day."""
        keywords = dict(self.call.keywords)
        if run.logical_date:
            keywords.setdefault("logical_date", run.logical_date.isoformat())
        if run.outcome != "success":
            keywords["expect"] = run.outcome
        return replace(self.call, keywords=keywords)

    def _show(self, session: Session, terminal: Terminal, run: Run, changes: list[Change], refusal: str) -> str:
        mask = Masker(session.secrets())
        failure = mask(refusal or (describe(run, session.settings.root) if run.outcome == "failed" else ""))
        terminal.show_run(run)
        terminal.show_changes(changes, mask)
        if failure:
            paragraphs = failure.split("\n\n")
            if not refusal:  # the tasks' states stand above, as does a verdict that says no more than "failed"
                del paragraphs[paragraphs[0] != f"{run.dag_id} failed" : 2]
            terminal.say("\n", "\n\n".join([*paragraphs, *self._advice(session, run)]))
        self._write_report(session, terminal, failure, [plain_run(run, mask, changes)])
        return failure

    def _advice(self, session: Session, run: Run) -> Iterator[str]:
        """The usual causes of a first failure."""
        if not self.seeds and not run.hints:
            yield "The servers start empty. If the DAG needs tables or files, add --sql, --load, --sftp or --put."
        settings = session.settings
        if names := [
            name for name, value in [*settings.variables.items(), *settings.env.items()] if value == PLACEHOLDER
        ]:
            yield f'Still "{PLACEHOLDER}" in pyproject.toml: {", ".join(names)}.'

    def _write_report(self, session: Session, terminal: Terminal, failure: str, runs: list[PlainRun]) -> None:
        if self.report:
            case = Case(name=self.call.args[0], outcome="failed" if failure else "passed", message=failure, runs=runs)
            write_page(self.report, [case], session.settings.root.name)
            terminal.say(f"\nReport: {self.report.resolve().as_uri()}")


def list_dags(session: Session, seeds: Sequence[Step], terminal: Terminal) -> None:
    """The seeds are for files that read a Variable or a table when they are imported."""
    root = session.settings.root
    with terminal.working("Importing the DAG files"), session.rig() as rig:
        for seed in seeds:
            seed(rig)
        dags, errors = rig.dags.scan()
    from dagrig.runner.hints import hints_for  # not before the session has hidden the user's Airflow

    rows = [(name, str(len(dag.tasks)), os.path.relpath(dag.fileloc, root)) for name, dag in sorted(dags.items())]
    if rows:
        terminal.table([("DAG", "tasks", "file"), *rows])
    else:
        terminal.say(f"There is no DAG in {session.settings.dags}.")
    mask = Masker(session.secrets())
    for file, error in errors.items():
        terminal.say((f"\n{file} cannot be imported", "bold red"))
        for text in (f"{type(error).__name__}: {error}", *hints_for(error, (), ())):
            terminal.say(indent(mask(text), "  "))
