"""SFTP to Postgres to MongoDB, on good days and bad ones."""

from datetime import timedelta
from pathlib import Path

import pytest

SHOP_CSV = Path("fixtures/shop.csv")


def test_header_is_not_loaded_as_a_row(rig):
    rig.postgres.execute(Path("fixtures/shop.sql"))
    rig.sftp.put("/outbox/shop.csv", Path("fixtures/shop.csv"))

    rig.run("shop_ingest", logical_date="2025-01-01")

    rig.postgres.table("nshopping.search").assert_matches("fixtures/shop.csv")


def test_gives_up_when_the_file_is_late(rig):
    rig.after(timedelta(hours=7), lambda: rig.sftp.put("/outbox/shop.csv", "..."))

    run = rig.run("shop_ingest", expect="failed")

    assert type(run.tasks["wait"].error).__name__ == "AirflowSensorTimeout"
    assert run.elapsed >= timedelta(hours=6)


def test_counts_the_products_of_each_brand(rig, shop):
    rig.sftp.put("/outbox/shop.csv", SHOP_CSV)
    rig.mongo.load("shop.brand_counts", [{"brand": "한빛", "products": 1}, {"brand": "Gone", "products": 9}])

    run = rig.run("shop_ingest", logical_date="2025-01-01")

    assert run.tasks["load"].xcom == len(shop) == 20
    rig.mongo.collection("shop.brand_counts").assert_matches(
        [
            {"brand": "한빛", "products": 6},
            {"brand": "누리북", "products": 4},
            {"brand": "모아", "products": 3},
            {"brand": "Pebble", "products": 3},
            {"brand": "솔바람", "products": 2},
        ]
    )


def test_waits_for_a_late_file(rig, shop):
    rig.after(timedelta(hours=2, minutes=5), lambda: rig.sftp.put("/outbox/shop.csv", SHOP_CSV))

    run = rig.run("shop_ingest", logical_date="2025-01-01")

    assert timedelta(hours=2, minutes=15) <= run.tasks["wait"].elapsed < timedelta(hours=2, minutes=30)
    shop.assert_matches(SHOP_CSV)


def test_keeps_the_old_rows_when_no_file_comes(rig, shop):
    rig.postgres.load("nshopping.search", SHOP_CSV)

    run = rig.run("shop_ingest", logical_date="2025-01-01", expect="failed")

    assert run.tasks["wait"].tries == 1  # a timeout is never retried
    assert run.tasks["load"].state == "upstream_failed"
    shop.assert_matches(SHOP_CSV)


def test_a_rerun_changes_nothing(rig, shop):
    rig.sftp.put("/outbox/shop.csv", SHOP_CSV)

    rig.assert_idempotent("shop_ingest", logical_date="2025-01-01")

    assert len(shop) == 20


@pytest.mark.parametrize(("service", "task"), [("sftp", "wait"), ("postgres", "load"), ("mongo", "count_brands")])
def test_retries_outlast_a_short_outage(rig, shop, service, task):
    rig.sftp.put("/outbox/shop.csv", SHOP_CSV)
    rig.service(service).outage(timedelta(minutes=8))

    run = rig.run("shop_ingest", logical_date="2025-01-01")

    assert run.tasks[task].tries == 3
    shop.assert_matches(SHOP_CSV)
    assert len(rig.mongo.collection("shop.brand_counts")) == 5


def test_a_long_outage_outlasts_the_retries(rig, shop):
    rig.sftp.put("/outbox/shop.csv", SHOP_CSV)
    rig.postgres.outage(timedelta(hours=1))

    run = rig.run("shop_ingest", logical_date="2025-01-01", expect="failed")

    assert run.tasks["load"].tries == 3
    assert type(run.tasks["load"].error).__name__ == "OperationalError"
    assert len(shop) == 0


def test_the_sensor_takes_a_half_uploaded_file(rig, shop):
    """A flaw of this DAG. The cure is the sender's: upload under another name, then rename."""
    rig.sftp.put("/outbox/shop.csv", SHOP_CSV, after=timedelta(minutes=10), over=timedelta(minutes=10))

    run = rig.run("shop_ingest", logical_date="2025-01-01", expect="failed")

    downloaded, whole = rig.files.read("/opt/airflow/files/inbox/shop.csv"), rig.sftp.read("/outbox/shop.csv")
    assert 0 < len(downloaded) < len(whole)
    assert run.tasks["load"].state == "failed"
    assert len(shop) == 0
