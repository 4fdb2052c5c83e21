"""A file in someone's home folder: present, late or never."""

from datetime import timedelta

NOTE = "/home/analyst/inbox/note.txt"


def test_present(rig):
    rig.files.put(NOTE, "좋은 아침\n")

    run = rig.run("file_sensor", logical_date="2025-01-01")

    assert run.tasks["show"].xcom == "좋은 아침"
    assert run.tasks["wait"].elapsed < timedelta(minutes=1)


def test_late(rig):
    rig.after(timedelta(minutes=20, seconds=45), lambda: rig.files.put(NOTE, "늦어서 미안합니다\n"))

    run = rig.run("file_sensor", logical_date="2025-01-01")

    assert run.tasks["show"].xcom == "늦어서 미안합니다"
    assert timedelta(minutes=21) <= run.tasks["wait"].elapsed < timedelta(minutes=22)


def test_never(rig):
    run = rig.run("file_sensor", logical_date="2025-01-01", expect="failed")

    assert type(run.tasks["wait"].error).__name__ == "AirflowSensorTimeout"
    assert run.tasks["show"].state == "upstream_failed"
    assert run.elapsed >= timedelta(hours=1)
