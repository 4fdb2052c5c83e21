"""Mistakes that tutorials make. Each test is the one that its author would write, and its failure names the cause."""

from pathlib import Path

import pytest

from dagrig import DagrigError

SHOP_CSV = Path("fixtures/shop.csv")


@pytest.fixture(autouse=True)
def export(rig):
    rig.files.put("/opt/airflow/files/shop.csv", SHOP_CSV)


def test_a_keyword_that_the_callable_does_not_take(rig, shop):
    with pytest.raises(AssertionError, match=r"(?s)missing 1 required positional argument: 'file_path'.*file_name"):
        rig.run("wrong_keyword")


def test_a_table_created_under_another_name(rig):
    with pytest.raises(AssertionError, match=r'relation "nshopping\.search" does not exist'):
        rig.run("wrong_table")


def test_every_comma_replaced_by_a_tab(rig, shop):
    with pytest.raises(AssertionError, match=r"(?s)extra data after last expected column.*line 2.*13형"):
        rig.run("commas_to_tabs")


def test_statements_with_no_semicolons(rig):
    rig.postgres.execute(Path("fixtures/pageviews.sql"))

    with pytest.raises(AssertionError, match='syntax error at or near "INSERT"'):
        rig.run("no_semicolons")


def test_a_swallowed_error_leaves_a_green_run_and_an_empty_table(rig, shop):
    run = rig.run("swallowed_error")

    with pytest.raises(AssertionError, match="20 missing"):
        shop.assert_matches(SHOP_CSV)
    assert "Could not load: missing data for column" in run.tasks["load"].log


def test_a_retry_that_stores_rows_twice(rig, shop):
    rig.postgres.cut(after_bytes=4000)

    run = rig.run("commit_each_row")

    assert run.tasks["load"].tries == 2
    with pytest.raises(AssertionError, match=r"\d+ extra"):
        shop.assert_matches(SHOP_CSV)


@pytest.mark.parametrize(
    ("dag_id", "failure", "cause"),
    [
        ("old_schedule_interval", DagrigError, "unexpected keyword argument 'schedule_interval'"),
        ("old_days_ago", DagrigError, "cannot import name 'days_ago'"),
        ("old_execution_date", AssertionError, "KeyError: 'execution_date'"),
    ],
    ids=["schedule_interval", "days_ago", "execution_date"],
)
def test_names_that_airflow_3_removed(rig, major_version, dag_id, failure, cause):
    if major_version("apache-airflow") < 3:
        assert rig.run(dag_id).tasks["report"].xcom == "done"
    else:
        with pytest.raises(failure, match=cause):
            rig.run(dag_id)
