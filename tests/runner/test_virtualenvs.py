"""Tasks that run in another Python."""

import sys
import zipfile

import pytest
from sdk import DAG, RELEASE, START, task

from dagrig import DagrigError

# Before 3.1, Airflow 3 itself gives such a task no way to ask.
CAN_ASK = RELEASE != (3, 0)


def look(asks, module="os"):
    import importlib
    import time
    from datetime import date
    from pathlib import Path

    time.sleep(86400)
    seen = [str(date.today()), Path("/opt/airflow/in.txt").read_text(), importlib.import_module(module).name]
    if asks:
        try:
            from airflow.sdk import Connection, Variable

            connection = Connection.get("postgres_default")
        except ImportError:
            from airflow.models import Connection, Variable

            connection = Connection.get_connection_from_secrets("postgres_default")
        import psycopg2

        login = {"user": connection.login, "password": connection.password, "dbname": connection.schema}
        seen += [Variable.get("region"), psycopg2.connect(host=connection.host, **login).closed]
    return seen


def run(rig, decorator, *arguments, **options):
    rig.files.put("/opt/airflow/in.txt", "private")
    rig.variables["region"] = "kr"
    with DAG("elsewhere", start_date=START, schedule=None) as dag:
        decorator(look)(*arguments)
    return rig.run(dag, logical_date="2025-01-01T12:00", **options).tasks["look"]


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """The user's only index: a folder with one package."""
    folder = tmp_path / "wheels"
    folder.mkdir()
    with zipfile.ZipFile(folder / "brands-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("brands.py", "name = 'installed'")
        wheel.writestr("brands-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: brands\nVersion: 1.0\n")
        wheel.writestr("brands-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("brands-1.0.dist-info/RECORD", "")
    monkeypatch.setattr("dagrig.runner.virtualenvs.cache_folder", lambda name: folder.with_name(name))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    return folder


def test_an_external_python_has_the_clock_the_disk_variables_and_connections(rig):
    seen = run(rig, task.external_python(python=sys.executable), CAN_ASK).xcom

    assert seen == ["2025-01-02", "private", "posix", *(["kr", 0] if CAN_ASK else [])]


def test_a_virtualenv_is_built_once_from_the_users_index(rig, wheels):
    decorator = task.virtualenv(requirements=["brands==1.0"], index_urls=["https://index.localhost/simple"])
    expected = ["2025-01-02", "private", "installed", *(["kr", 0] if CAN_ASK else [])]

    assert run(rig, decorator, CAN_ASK, "brands").xcom == expected
    next(wheels.iterdir()).unlink()
    assert run(rig, decorator, False, "brands").xcom == expected[:3]


def test_a_package_that_cannot_be_had_fails_the_task_with_the_reason(rig, wheels):
    error = run(rig, task.virtualenv(requirements=["no-such-brand"]), False, expect="failed").error

    assert "could not be built" in str(error)
    assert "no-such-brand" in str(error)


def test_a_virtualenv_task_is_in_the_sandbox(rig, wheels, pytestconfig):
    def write(path):
        open(path, "w").close()  # noqa: PTH123

    with DAG("writing", start_date=START, schedule=None) as dag:
        task.virtualenv(write, system_site_packages=False, expect_airflow=False)(str(pytestconfig.rootpath / "decoy"))

    with pytest.raises(DagrigError, match="tried to write to"):
        rig.run(dag)
