"""The flaws of `PostgresHook.bulk_load`, pinned."""

from pathlib import Path

# The run of 1 January covers the day up to 07:00 on the 2nd in Seoul, when it is still the 1st in UTC.
DATE = "2025-01-01T07:00"
EXPORT = "/opt/airflow/files/shop/20250102/shop.tsv"


def line(*first_cells):
    return "\t".join([*first_cells, *["-"] * (15 - len(first_cells))]) + "\n"


def test_loads_the_folder_of_the_day_on_which_the_interval_ends_in_seoul(rig, shop):
    rig.files.put("/opt/airflow/files/shop/20250101/shop.tsv", line("1", "어제"))
    rig.files.put(EXPORT, line("1", "오늘"))

    rig.run("shop_bulk_load", logical_date=DATE)

    assert [row["title"] for row in shop] == ["오늘"]


def test_the_header_becomes_a_row(rig, shop):
    rig.files.put(EXPORT, line("rank", "title") + line("1", "노트북"))

    rig.run("shop_bulk_load", logical_date=DATE)

    assert [row["title"] for row in shop] == ["title", "노트북"]


def test_commas_are_refused(rig, shop):
    rig.files.put(EXPORT, Path("fixtures/shop.csv"))

    run = rig.run("shop_bulk_load", logical_date=DATE, expect="failed")

    assert 'missing data for column "title"' in str(run.tasks["load"].error)
    assert len(shop) == 0


def test_backslashes_are_altered(rig, shop):
    rig.files.put(EXPORT, line("1", r"C:\new") + line("2", r"\N"))

    rig.run("shop_bulk_load", logical_date=DATE)

    assert [row["title"] for row in shop] == ["C:\new", None]


def test_an_end_marker_drops_the_rest(rig, shop):
    rig.files.put(EXPORT, line("1", "kept") + "\\.\n" + line("2", "lost"))

    rig.run("shop_bulk_load", logical_date=DATE)

    assert [row["title"] for row in shop] == ["kept"]


def test_a_byte_order_mark_stays_in_the_first_cell(rig, shop):
    rig.files.put(EXPORT, line("1").encode("utf-8-sig"))

    rig.run("shop_bulk_load", logical_date=DATE)

    assert [row["rank"] for row in shop] == ["\ufeff1"]


def test_a_missing_file_loads(rig, shop):
    rig.files.put("/opt/airflow/files/shop/20250102/other.txt", "The folder is there, and the export is not.")

    rig.run("shop_bulk_load", logical_date=DATE)

    assert rig.files.read(EXPORT) == b""
    assert len(shop) == 0
