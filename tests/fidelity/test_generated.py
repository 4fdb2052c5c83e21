"""200 seeded DAGs end alike under a real scheduler and under dagrig."""

import shutil
from pathlib import Path

import pytest
from generator import MANUAL_DATE, SPAN, kind_of
from sides import QUIET, plan_of, without

pytestmark = pytest.mark.fidelity
HERE = Path(__file__).parent
SEEDS = range(200)
IN_A_FILE = 5


@pytest.fixture(scope="module")
def results(both_sides, tmp_path_factory):
    project = tmp_path_factory.mktemp("generated")
    (project / "dags").mkdir()
    (project / "config").mkdir()
    for module in HERE / "generator.py", HERE.parent / "sdk.py":
        shutil.copy(module, project / "config")
    for first in SEEDS[::IN_A_FILE]:
        lines = [f"dag_{seed} = build({seed})" for seed in range(first, first + IN_A_FILE)]
        (project / f"dags/from_{first}.py").write_text("\n".join(["from generator import build  # airflow", *lines]))
    manual = {f"generated_{seed}": MANUAL_DATE for seed in SEEDS if kind_of(seed) == "manual"}
    scheduled = [f"generated_{seed}" for seed in SEEDS if kind_of(seed) != "manual"]
    return both_sides(project, plan_of(scheduled, SPAN, manual, QUIET))


@pytest.mark.parametrize("seed", SEEDS)
def test_both_reach_the_same_end(results, seed):
    ours, real = (side[f"generated_{seed}"] for side in results)

    assert real
    assert without(ours) == without(real)
