import os
import re
from contextlib import suppress

import psutil

from dagrig.watch.ledger import Ledger
from dagrig.watch.messages import Outcome, Trace

DAG = """
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models import Variable
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    {imports}

    with DAG("{name}"):
        {body}
"""
FILES = {
    "pyproject.toml": '[tool.dagrig.variables]\nnumber = "1"\n',
    "dags/a.py": DAG.format(name="a", imports="import helper", body="task(lambda: helper.N, task_id='t')()"),
    "dags/b.py": DAG.format(
        name="b", imports="", body="SQLExecuteQueryOperator(task_id='t', conn_id='postgres_default', sql='b.sql')"
    ),
    "dags/b.sql": "SELECT n::int * 1 FROM seeds",
    "plugins/helper.py": "N = 1",
    "seeds.csv": "n\n1\n",
    "tests/expected.py": "ONE = 1",
    "tests/test_dags.py": """
        from pathlib import Path

        def test_a(rig):
            assert rig.run("a").tasks["t"].xcom == 1

        def test_b(rig):
            rig.postgres.load("seeds", Path("seeds.csv"))
            assert rig.run("b").tasks["t"].xcom[0][0] == 1
    """,
    "tests/test_early.py": "import expected\ndef test_early(): assert expected.ONE == 1",
    "tests/test_late.py": "import expected\ndef test_late(rig): assert int(rig.variables['number']) == expected.ONE",
}
ENDLESS = """
    import threading

    def test_endless(rig, capsys):
        rig.run("a")
        rig.sftp.put("/a", "")
        with capsys.disabled():
            print("\\nwaiting", flush=True)
        threading.Event().wait()
"""


def test_every_kind_of_edit_takes_effect_in_just_the_tests_that_it_can_affect(project, start):
    project.write(FILES)
    watch = start("watch", "--", "-vv", "--tb=line", "--junit-xml=results.xml")

    def results():
        output = watch.read_until("dagrig watch: round")
        found = re.findall(r"^tests/\S+::test_(\w+) (PASSED|FAILED)", output, re.MULTILINE)
        return " ".join(name + "!" * (result == "FAILED") for name, result in found) or output

    def edit(name, old, new):
        """Keeps the time of the last save, to the second: all that Python's bytecode goes by, besides the size."""
        file, draft = project.path / name, project.path / ".draft"
        draft.write_text(file.read_text().replace(old, new))
        os.utime(draft, ns=(0, file.stat().st_mtime_ns))
        draft.replace(file)
        return results()

    assert results() == "a b early late"
    assert edit("plugins/helper.py", "1", "2") == "a!"
    assert edit("dags/a.py", "helper.N", "helper.N - 1") == "a"
    assert edit("dags/b.sql", "* 1", "- 1") == "b!"
    assert edit("dags/a.py", "with DAG", "with with DAG") == "b! a!"
    assert edit("dags/a.py", "with with", "with") == "a b!"
    assert edit("seeds.csv", "1", "2") == "b"
    assert edit("tests/expected.py", "1", "2") == "early! late!"
    assert edit("tests/test_early.py", "def ", "fed ") == "late!"
    assert edit("tests/test_early.py", "fed test_early(): assert expected.ONE == 1", "def test_early(): pass") == (
        "late! early"
    )
    assert "no setting 'variable'" in edit("pyproject.toml", "variables", "variable")
    assert edit("pyproject.toml", 'variable]\nnumber = "1"', 'variables]\nnumber = "2"') == "late a b early"

    project.write({"tests/test_early.py": ENDLESS})
    watch.read_until("waiting")
    family = psutil.Process(watch.process.pid).children(recursive=True)
    assert watch.interrupt() == 0
    assert psutil.wait_procs(family, timeout=5)[1] == []


def test_a_save_cuts_a_round_short_but_what_a_test_writes_does_not(project, start):
    long_test = """
        import itertools, pathlib, time

        def test_long(rig, capsys):
            assert rig.postgres.query("SELECT to_regclass('t') AS t") == [{"t": None}]
            rig.postgres.execute("CREATE TABLE t ()")
            pathlib.Path("written.txt").write_text("no save")
            time.sleep(1.5)
            rig.run("a")
            with capsys.disabled():
                print("\\nunder way", flush=True)
            for _ in itertools.count():
                rig.run("a")
    """
    project.write({name: FILES[name] for name in ("dags/a.py", "plugins/helper.py")} | {"test_long.py": long_test})
    watch = start("watch")
    assert "dagrig watch: round" not in watch.read_until("under way")

    (project.path / "plugins/helper.py").write_text("N = 2")
    assert "round 1: cut short by a save" in watch.read_until("dagrig watch: round")
    assert "Changed: helper.py\n" in watch.read_until("under way")

    project.write({"test_long.py": long_test.replace("itertools.count()", "[]")})
    assert "round 2: cut short by a save" in watch.read_until("dagrig watch: round")
    assert "round 3: 1 passed" in watch.read_until("dagrig watch: round")


def test_a_server_that_dies_between_rounds_is_replaced(project, start):
    project.write({"test_a.py": 'def test_a(rig): rig.postgres.execute("CREATE TABLE t ()")\n'})
    watch = start("watch")

    def servers():
        family = psutil.Process(watch.process.pid).children(recursive=True)
        return [each for each in family if each.name() == "postgres" and each.status() != psutil.STATUS_ZOMBIE]

    def rerun():
        with (project.path / "test_a.py").open("a") as file:
            file.write("\n")
        return watch.read_until("dagrig watch: round")

    watch.read_until("dagrig watch: round")
    assert ": 1 passed" in rerun()  # on the server that the host now holds
    for each in servers():
        with suppress(psutil.NoSuchProcess):
            each.kill()
    for _ in range(3):
        assert ": 1 passed" in rerun()
    assert servers(), "none is kept warm"


def passed(**traces):
    """A ledger after a round in which each test named passed."""
    outcome, ledger = Outcome(), Ledger()
    for name, trace in traces.items():
        outcome.traces[name], outcome.results[name] = trace, "passed"
    ledger.record(outcome)
    return ledger


def settled_after(ledger, file, came_or_went=False):
    ledger.forget({file}, came_or_went)
    return set(ledger.order().settled)


def test_a_failed_test_stays_first_until_it_is_rerun_or_gone():
    ledger = Ledger()
    ledger.record(Outcome(results={"a.py::kept": "failed", "a.py::gone": "failed"}))
    ledger.record(Outcome(collected={"a.py": ["a.py::kept"]}, cut_short=True))
    assert ledger.order().first == {"a.py::kept"}


def test_in_doubt_a_test_is_due(tmp_path):
    one, two, seed, macros = (tmp_path / name for name in ("one.py", "two.py", "seed.csv", "macros.py"))

    def ledger():
        return passed(
            reads=Trace(entered={one}, read={seed}, executed={macros}),
            runs_bash=Trace(entered={two}, opaque=True),
            other=Trace(entered={two}, dag_ids={"second"}),
        )

    assert settled_after(ledger(), one) == {"runs_bash", "other"}
    assert settled_after(ledger(), seed) == {"other"}
    assert settled_after(ledger(), seed, came_or_went=True) == set()
    assert settled_after(ledger(), tmp_path / "never_opened.sh") == set()
    assert settled_after(ledger(), macros) == set()  # loaded once, by Airflow, for every test
    one.write_text('DAG("second")')
    assert settled_after(ledger(), one) == {"runs_bash"}
