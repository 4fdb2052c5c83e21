"""`@given` with `rig`, as a user meets it."""

import json
import re

import pytest

SUITE = """
    import json, time
    from collections import defaultdict
    from datetime import timedelta
    from pathlib import Path
    from unittest import mock

    import pytest
    from hypothesis import example, given, settings, strategies as st

    from dagrig import csv_files

    seen = defaultdict(list)

    @pytest.fixture(autouse=True)
    def seeded(rig):
        rig.files.put("/srv/seed.txt", "seed")
        rig.variables["kept"] = "yes"
        yield
        Path("seen.json").write_text(json.dumps(seen))

    def dirty(rig, name, number):
        assert (rig.files.listdir("/srv"), rig.files.read("/srv/seed.txt")) == (["seed.txt"], b"seed")
        assert dict(rig.variables) == {"kept": "yes"}
        rig.files.put("/srv/seed.txt", "changed")
        rig.files.put("/srv/new.txt", "new")
        rig.variables["new"] = "1"
        seen[name].append(number)

    @given(st.integers())
    def test_plain(rig, number):
        dirty(rig, "plain", number)
        time.sleep(0.3 if len(seen["plain"]) == 2 else 0)  # past Hypothesis's deadline

    class TestMethods:
        @pytest.mark.parametrize("name", ["first", "second"])
        @given(number=st.integers())
        def test_parametrized(self, rig, name, number):
            dirty(rig, name, number)

    @settings(max_examples=3)
    @example(number=-7)
    @given(number=st.integers())
    def test_own_settings(rig, number):
        dirty(rig, "own", number)

    @settings(deadline=None)
    @given(number=st.integers())
    def test_own_settings_with_no_number(rig, number):
        dirty(rig, "no number", number)

    @settings(max_examples=100)
    @given(number=st.integers())
    def test_the_number_that_is_hypothesiss_default(rig, number):
        seen["hundred"].append(number)

    @mock.patch.dict("os.environ", ANY="1")
    @given(number=st.integers())
    def test_decorated(rig, number):
        dirty(rig, "decorated", number)

    @given(number=st.integers())
    def test_a_server_that_starts_in_an_example(rig, number):
        assert not rig.sftp.exists("/late.txt")
        rig.sftp.put("/late.txt", "late")

    @given(file=csv_files(["id", "name"]))
    def test_fails(rig, file):
        seen["fails"].append(file.rows)
        assert not any("\\u200b" in (row["name"] or "") for row in file.rows), "a zero-width space got through"

    @given(st.data())
    def test_hard_to_shrink(rig, data):
        numbers = data.draw(st.lists(st.integers(0, 10**9), min_size=30))
        seen["hard"].append(sum(numbers) % 3 == 2)
        assert not seen["hard"][-1]
"""


@pytest.fixture
def run(project, monkeypatch):
    project.write({"test_suite.py": SUITE})
    monkeypatch.delenv("CI", raising=False)

    def run(*args):
        result = project.pytest(*args)
        return result, json.loads((project.path / "seen.json").read_text())

    return run


def test_resets_settings_shrinking_and_replay(run, project):
    result, seen = run("--hypothesis-seed=0")

    result.assert_outcomes(passed=8, failed=2)
    assert [len(seen[name]) for name in ("plain", "first", "second", "decorated", "own")] == [25, 25, 25, 25, 4]
    assert (len(seen["no number"]), len(seen["hundred"])) == (25, 100)
    assert seen["own"][0] == -7
    assert len(seen["fails"]) < 60
    assert len(seen["fails"][-1]) == 1
    assert len(seen["hard"]) - seen["hard"].index(True) <= 102  # the first failure, the shrinking, the last run
    output = result.stdout.str()
    assert re.search(r"<CsvFile fuzzed: 1 row.*\n.*\| id,name\\n\n.*\| a\d+,.*\\u200b", output)

    decorator = re.search(r"@reproduce_failure\(.*\)", output)[0]
    replay = SUITE.replace("@given(file=", f"{decorator}\n    @given(file=").replace(
        "example,", "example, reproduce_failure,"
    )
    project.write({"test_suite.py": replay})
    _, replayed = run("-k", "test_fails")
    assert replayed["fails"] == seen["fails"][-1:]


def test_ci_and_the_gate_get_the_same_examples_every_time(run, project, monkeypatch):
    project.write({"conftest.py": "LITERALS = range(0)"})
    _, recorded = run("-k", "test_plain or test_fails", "--dagrig-record=recording")

    project.write({"conftest.py": f"LITERALS = {list(range(1000, 3000))}"})
    monkeypatch.setenv("CI", "1")
    _, in_ci = run("-k", "test_plain or test_fails")

    assert in_ci["plain"] == recorded["plain"]
    assert len(in_ci["plain"]) == 25
    assert in_ci["fails"][: len(recorded["fails"]) - 1] == recorded["fails"][:-1]  # the gate does not shrink


@pytest.mark.slow
def test_the_long_profile(run):
    _, seen = run("-k", "test_plain or test_own_settings", "--dagrig-fuzz=long")

    assert (len(seen["plain"]), len(seen["own"])) == (500, 4)
