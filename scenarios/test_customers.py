"""Four ways to read the same five customers."""

from pathlib import Path

import pytest

from dagrig import DagrigError

FIRST_FIVE = [
    [1, "가람 문구", "Seoul"],
    [2, "나루 서점", "Busan"],
    [3, "Dasom Tea, Ltd.", "Daegu"],
    [4, "라온 꽃집", None],
    [5, "Maru's Bakery", "Incheon"],
]


@pytest.fixture(autouse=True)
def customers(rig):
    rig.postgres.execute(Path("fixtures/customers.sql"))
    rig.postgres.load("customers", Path("fixtures/customers.csv"))


@pytest.mark.parametrize("dag_id", ["customers_base_hook", "customers_postgres_hook"])
def test_hooks(rig, dag_id):
    run = rig.run(dag_id)

    assert run.tasks["read"].xcom == FIRST_FIVE


def test_sql_operator(rig):
    run = rig.run("customers_sql_operator")

    assert [list(row) for row in run.tasks["read"].xcom] == FIRST_FIVE
    assert run.tasks["names"].xcom == [name for _, name, _ in FIRST_FIVE]


def test_postgres_operator_lasts_until_provider_6(rig, major_version):
    if major_version("apache-airflow-providers-postgres") < 6:
        run = rig.run("customers_postgres_operator")
        assert run.tasks["names"].xcom == [name for _, name, _ in FIRST_FIVE]
    else:
        with pytest.raises(DagrigError, match=r"No module named 'airflow\.providers\.postgres\.operators"):
            rig.run("customers_postgres_operator")
