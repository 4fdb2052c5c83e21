"""A download over HTTPS, Bash, files in /tmp and a generated .sql template, with no network."""

import gzip
from datetime import UTC, datetime
from pathlib import Path

HOUR = datetime(2025, 1, 1, 3, tzinfo=UTC)
URL = "https://dumps.wikimedia.org/other/pageviews/2025/2025-01/pageviews-20250101-030000.gz"


def test_counts_five_pages(rig, pytestconfig):
    rig.postgres.execute(Path("fixtures/pageviews.sql"))
    rig.http.serve(URL, gzip.compress((pytestconfig.rootpath / "fixtures/pageviews.txt").read_bytes(), mtime=0))

    rig.run("pageviews", logical_date="2025-01-01T12:00")  # in the DAG's zone, which is Seoul's

    views = {"Busan": 54 + 66, "Daegu": 17, "Incheon": 29, "Jeju_Island": 0, "Seoul": 212 + 340}
    rig.postgres.table("pageviews").assert_matches(
        [{"page": page, "views": number, "hour": HOUR} for page, number in views.items()]
    )


def test_fails_when_the_dump_is_not_published_yet(rig):
    rig.http.serve(URL, "Not Found", status=404)

    run = rig.run("pageviews", logical_date=HOUR, expect="failed")

    assert "404" in str(run.tasks["download"].error)
    assert run.tasks["store"].state == "upstream_failed"
