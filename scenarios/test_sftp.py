"""SFTP sensors in each mode, transfers, and host keys."""

import hashlib
from datetime import UTC, datetime, timedelta

import pytest

SCAN = bytes(range(256)) * 300 + b"\r\n\n\x1a"
LAST_YEAR = datetime(2024, 6, 1, tzinfo=UTC)

each_mode = pytest.mark.parametrize(
    "dag_id", ["sftp_round_trip", "sftp_round_trip_reschedule", "sftp_round_trip_deferrable"]
)


@each_mode
def test_a_binary_file_comes_back_byte_for_byte(rig, dag_id):
    rig.sftp.put("/incoming/scan.bin", SCAN)

    run = rig.run(dag_id, logical_date="2025-01-01")

    assert run.tasks["wait"].elapsed < timedelta(minutes=10)
    assert rig.sftp.read("/archive/scan.bin") == SCAN
    assert rig.sftp.read("/archive/scan.bin.sha256").decode() == f"{hashlib.sha256(SCAN).hexdigest()}  scan.bin\n"


@each_mode
def test_a_late_file_is_seen_at_the_next_poke(rig, dag_id):
    rig.after(timedelta(minutes=25), lambda: rig.sftp.put("/incoming/scan.bin", SCAN))

    run = rig.run(dag_id, logical_date="2025-01-01")

    assert timedelta(minutes=30) <= run.tasks["wait"].elapsed < timedelta(minutes=40)
    assert rig.sftp.read("/archive/scan.bin") == SCAN


@each_mode
def test_the_sensor_times_out(rig, dag_id, major_version):
    run = rig.run(dag_id, logical_date="2025-01-01", expect="failed")

    deferred_on_2 = "deferrable" in dag_id and major_version("apache-airflow") < 3
    assert type(run.tasks["wait"].error).__name__ == ("TaskDeferralError" if deferred_on_2 else "AirflowSensorTimeout")
    assert timedelta(hours=1) <= run.elapsed < timedelta(hours=1, minutes=15)
    assert not rig.sftp.exists("/archive")


def test_a_wrong_host_key_fails(rig):
    rig.sftp.put("/incoming/scan.bin", SCAN)
    rig.connect("partner_sftp", "sftp", extra={"host_key": rig.service("sftp:impostor").host_key})

    run = rig.run("sftp_round_trip", logical_date="2025-01-01", tasks=["get"], expect="failed")

    assert "does not match" in str(run.tasks["get"].error)


def test_waits_for_a_new_file_that_fits_the_pattern(rig):
    rig.sftp.put("/outbox/shop_old.csv", "too old", mtime=LAST_YEAR)
    rig.after(timedelta(minutes=15), lambda: rig.sftp.put("/outbox/shop_new.tmp", "another name"))
    rig.after(timedelta(minutes=45), lambda: rig.sftp.put("/outbox/shop_new.csv", "this one"))

    run = rig.run("sftp_fresh_export", logical_date="2025-01-01")

    assert timedelta(minutes=50) <= run.elapsed < timedelta(minutes=60)


def test_an_old_file_is_not_enough(rig):
    rig.sftp.put("/outbox/shop_old.csv", "too old", mtime=LAST_YEAR)

    run = rig.run("sftp_fresh_export", logical_date="2025-01-01", expect="failed")

    assert type(run.tasks["wait"].error).__name__ == "AirflowSensorTimeout"
