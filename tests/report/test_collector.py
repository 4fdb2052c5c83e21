import re
from html import unescape

FILES = {
    "dags/store.py": """
        from airflow import DAG
        from airflow.decorators import task
        from airflow.hooks.base import BaseHook

        @task
        def store():
            print("signing in with", BaseHook.get_connection("partner").password)
            with open("/tmp/title.txt", "w") as file:
                file.write("<b>bold</b>")

        with DAG("store"):
            store()
    """,
    "test_store.py": """
        import pytest

        @pytest.fixture(autouse=True)
        def partner(request):
            if "rig" in request.fixturenames:
                request.getfixturevalue("rig").connect("partner", conn_type="ftp", password="open-sesame")

        def test_twice(rig):
            rig.run("store")
            rig.run("store")

        def test_wrong(rig):
            rig.run("store")
            assert rig.files.read("/tmp/title.txt") == b"open-sesame"

        def test_skipped(rig):
            pytest.skip("not today")

        def test_that_has_no_rig():
            pass
    """,
}


def test_the_report_gathers_every_run_from_xdist_workers(project):
    project.write(FILES)

    result = project.pytest("-n2", "--dagrig-report=out/report.html")

    result.assert_outcomes(passed=2, failed=1, skipped=1)
    result.stdout.fnmatch_lines(["*dagrig report: file://*/out/report.html*"])
    page = (project.path / "out/report.html").read_text(encoding="utf-8")
    cases = re.findall(r'"badge">(\w+)</span>\s*<span class="title">test_store.py::(\w+)', page)
    assert cases == [("failed", "test_wrong"), ("passed", "test_twice"), ("skipped", "test_skipped")]
    assert page.count('<details class="run"') == 3
    assert page.count("signing in with ***") == 3
    assert page.count("created, 1 line added") == 2
    assert "assert b'<b>bold</b>' == b'***'" in unescape(page)
    assert "open-sesame" not in page
    assert "<b>" not in page
