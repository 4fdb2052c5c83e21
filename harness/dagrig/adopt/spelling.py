"""How the tests that `init` and `run` write refer to a server."""

from dagrig.report.literals import literal


def service_source(service: str, database: str | None = None) -> str:
    """How a test writes a service, or one of Postgres's databases."""
    source = f"rig.{service}" if service.isidentifier() else f"rig.service({literal(service)})"
    return f"{source}.database({literal(database)})" if database not in (None, "postgres") else source
