"""Checks the servers by starting them, but downloads nothing."""

from collections.abc import Iterator
from contextlib import closing
from importlib import import_module

from dagrig.backends.engine import why_unavailable
from dagrig.backends.programs import PRODUCTS, Installation, on_machine
from dagrig.cache import cache_folder
from dagrig.config import Settings
from dagrig.doctor.finding import Finding
from dagrig.errors import DagrigError, needs_extra
from dagrig.services.pool import Pool
from dagrig.session import Session

_DRIVERS = {"postgres": "pg8000", "mongo": "pymongo", "sftp": "asyncssh"}


def check_docker(settings: Settings) -> Finding:
    reason = why_unavailable({})
    if reason is None:
        return Finding("ok", "Docker and Compose answer")
    if settings.backend == "docker":
        return Finding("FAIL", reason)
    return Finding("ok", "No Docker; the local backend does not need it")


def check_servers(session: Session) -> Iterator[Finding]:
    settings = session.settings
    with closing(Pool(settings, session.clock)) as pool:  # the session's own would clear what was left behind
        for kind, driver in _DRIVERS.items():
            title = f"{PRODUCTS[kind].title} {settings.versions[kind]}" if kind in PRODUCTS else "SFTP"
            try:
                with needs_extra(kind):
                    import_module(driver)
            except DagrigError as error:
                yield Finding("note", f"{title} cannot be used.", str(error))
                continue
            try:
                if remedy := _missing(kind, settings):
                    yield Finding("note", f"{title} is not ready to start.", remedy)
                else:
                    pool.get(kind)
                    yield Finding("ok", f"{title} starts")
            except DagrigError as error:
                yield Finding("FAIL", f"{title} does not start.", str(error))


def _missing(kind: str, settings: Settings) -> str | None:
    version = settings.versions.get(kind, "")
    if settings.backend == "docker":
        return why_unavailable({kind: version} if kind in PRODUCTS else {})
    if kind not in PRODUCTS:
        return None
    installation = Installation(kind, version, cache_folder())
    if installation.intact(thorough=True) or on_machine(kind, version):
        return None
    if installation.prefix.exists():
        return f"The copy in {installation.prefix} is damaged. Run: dagrig doctor --clear-cache"
    return f"Its first use installs it from conda-forge. To do that now, run: dagrig up {kind}"
