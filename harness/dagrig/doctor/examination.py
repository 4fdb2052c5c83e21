"""Runs every check, each whether or not the others pass."""

from collections.abc import Iterator
from pathlib import Path

from dagrig.config import Settings, find_settings
from dagrig.doctor.fence import check_fence
from dagrig.doctor.finding import Finding
from dagrig.doctor.leftovers import check_cache, check_leftovers
from dagrig.doctor.packages import check_bytecode, check_versions, installed
from dagrig.doctor.servers import check_docker, check_servers
from dagrig.errors import DagrigError
from dagrig.sandbox.layout import configured
from dagrig.session import Session


def examine(folder: Path, clean: bool, clear_cache: bool) -> Iterator[Finding]:
    yield from check_versions(installed())
    yield from check_bytecode()
    settings = Settings.from_table(folder, {})
    try:
        found = find_settings(folder)
        yield _check_settings(found)
        settings = found or settings
    except DagrigError as error:
        yield Finding("FAIL", str(error))
    yield check_leftovers(clean or clear_cache)
    yield check_docker(settings)
    try:
        yield check_cache(clear_cache)
        if not clear_cache:  # these would begin to fill it again
            with Session(settings) as session:
                yield from check_servers(session)
                yield check_fence(session)
                yield _check_airflow(session)
    except DagrigError as error:
        yield Finding("FAIL", str(error))


def _check_settings(settings: Settings | None) -> Finding:
    if settings is None:
        return Finding("note", "No [tool.dagrig] table here or above.", "In your project's root, run: dagrig init")
    if not settings.dags.is_dir():
        remedy = 'Name the right one in [tool.dagrig]: dags = "their/folder"'
        return Finding("FAIL", f"The DAG folder {settings.dags} does not exist.", remedy)
    configured(settings)
    return Finding("ok", f"Settings in {settings.root / 'pyproject.toml'}, on the {settings.backend} backend")


def _check_airflow(session: Session) -> Finding:
    try:
        session.runtime  # noqa: B018 - made on first use
    except DagrigError:
        raise
    except Exception as error:  # a broken installation can raise anything
        remedy = "Look for a conflict with `pip check`, or install Airflow again with its constraints file."
        return Finding("FAIL", f"Airflow cannot be imported: {type(error).__name__}: {error}", remedy)
    return Finding("ok", "Airflow starts, in a private home")
