"""The mended loader, against every file that might break it."""

from pathlib import Path

import pytest
from hypothesis import given

from dagrig import csv_files, edge_cases

SHOP_CSV = Path("fixtures/shop.csv")
INBOX = "/opt/airflow/files/shop.csv"


def saved_as(file):
    return {"delimiter": file.separator, "header": file.header, "encoding": file.encoding}


@pytest.mark.parametrize("file", edge_cases(SHOP_CSV))
def test_edge_case(rig, shop, file):
    rig.files.put(INBOX, file.content)

    rig.run("shop_csv_load", conf=saved_as(file), expect="success" if file.valid else "failed")

    shop.assert_matches(file.rows)


@given(
    file=csv_files(
        table="nshopping.search",
        separator=[",", "\t", ";", "|"],
        header=[True, False],
        encoding=["utf-8", "utf-8-sig", "cp949", "utf-16"],
    )
)
def test_any_file(rig, shop, file):
    rig.files.put(INBOX, file.content)

    rig.run("shop_csv_load", conf=saved_as(file) | {"replace": False})

    shop.assert_matches(file.rows)


def test_replacing_is_idempotent(rig, shop):
    rig.files.put(INBOX, SHOP_CSV)

    rig.assert_idempotent("shop_csv_load")

    shop.assert_matches(SHOP_CSV)


def test_appending_is_not(rig, shop):
    rig.files.put(INBOX, SHOP_CSV)

    with pytest.raises(AssertionError, match=r"nshopping\.search.*20 rows added"):
        rig.assert_idempotent("shop_csv_load", conf={"replace": False})


def test_a_cut_in_the_middle_of_the_load_leaves_the_old_rows_and_no_others(rig, shop):
    rig.postgres.load("nshopping.search", [{"title": "yesterday"}])
    rig.files.put(INBOX, SHOP_CSV)
    rig.postgres.cut(after_bytes=3000)

    rig.run("shop_csv_load", expect="failed")

    assert [row["title"] for row in shop] == ["yesterday"]


def test_a_missing_file_fails(rig, shop):
    run = rig.run("shop_csv_load", expect="failed")

    assert isinstance(run.tasks["load"].error, FileNotFoundError)
