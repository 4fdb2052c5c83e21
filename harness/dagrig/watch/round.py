"""One pytest run of the tests that are due."""

import os
import sys
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import pytest

from dagrig.results import Run
from dagrig.rig import Rig
from dagrig.session import Session
from dagrig.watch.messages import Order, Outcome
from dagrig.watch.tracer import INSTALLED, Tracer

# The warning is for plugins, which were imported before the fork.
_ARGUMENTS = ["-q", "-W", "ignore::pytest.PytestAssertRewriteWarning", "--continue-on-collection-errors"]


def play(session: Session, args: Sequence[str], supervisor: Connection) -> Outcome:
    while not isinstance(order := supervisor.recv(), Order):
        pass  # a save that came too late for the last round
    outcome, imported = Outcome(), set(sys.modules)
    tracer = Tracer({session.settings.root, session.settings.dags}, outcome)
    plugin = _Round(session, order, outcome, tracer, supervisor)
    session.observers.append(plugin)
    outcome.exit_code = int(pytest.main([*_ARGUMENTS, *args], plugins=[session, plugin]))
    outcome.lost_a_server = bool(session.pool.discarded)
    outcome.libraries = [
        name
        for name, module in list(sys.modules.items())
        if name not in imported and str(vars(module).get("__file__") if module else "").startswith(INSTALLED)
    ]
    return outcome


class _Round:
    def __init__(
        self, session: Session, order: Order, outcome: Outcome, tracer: Tracer, supervisor: Connection
    ) -> None:
        self._session, self._order, self._outcome, self._tracer = session, order, outcome, tracer
        self._supervisor = supervisor

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        config.option.numprocesses = 0  # xdist's workers would start cold, and unseen
        return (yield)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        return os.path.relpath(collection_path, config.rootpath) in self._order.settled or None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        file = next((node for node in collector.listchain() if isinstance(node, pytest.File)), None)
        self._enter(file)
        report = yield
        self._enter(None)
        if report.failed:
            self._outcome.results[collector.nodeid] = "failed"
        if file:
            tests = self._outcome.collected.setdefault(file.nodeid, [])
            tests += [collector.nodeid] * report.failed
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        yield
        for item in items:
            self._outcome.collected.setdefault(item.nodeid.partition("::")[0], []).append(item.nodeid)
        due = [item for item in items if item.nodeid not in self._order.settled]
        items[:] = sorted(due, key=lambda item: item.nodeid not in self._order.first)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._give_way()
        self._enter(item)
        try:
            return (yield)
        finally:
            self._enter(None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._outcome.services.update(self._session.pool.used)

    def before_run(self, rig: Rig) -> None:
        self._give_way()

    def after_run(self, rig: Rig, run: Run) -> None:
        self._outcome.traces[self._tracer.node].dag_ids.add(run.dag_id)

    def import_failed(self, rig: Rig, dag_id: str, error: BaseException) -> None:
        pass

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            results = self._outcome.results
            results[report.nodeid] = "failed" if results.get(report.nodeid) == "failed" else report.outcome

    def _give_way(self) -> None:
        """To a save. Only between tests and between runs, where stopping leaves the servers fit to be reset."""
        while self._supervisor.poll():
            self._outcome.cut_short |= self._supervisor.recv() not in self._outcome.written
        if self._outcome.cut_short:
            raise pytest.Session.Interrupted("a file was saved")

    def _enter(self, node: pytest.Item | pytest.File | None) -> None:
        self._tracer.node = node.nodeid if node else ""
        if node:
            self._outcome.traces[node.nodeid].entered.add(node.path)
