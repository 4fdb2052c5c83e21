"""Names and values as Python source, for the tests that `init` and `run` write."""

import json
import re
from pathlib import Path
from typing import Any


def identifier(dag_id: str) -> str:
    return re.sub(r"\W", "_", dag_id).lower()


def literal(value: Any) -> str:
    """Python for a path or a JSON-like value, in double quotes as formatters write them."""
    match value:
        case Path():
            return f"Path({literal(str(value))})"
        case str() if '"' not in value and re.sub(r"[\n\t]", "", value).isprintable():
            return json.dumps(value, ensure_ascii=False)
        case list():
            return f"[{', '.join(map(literal, value))}]"
        case dict():
            return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    return repr(value)


def service_source(service: str, database: str | None = None) -> str:
    """How a test writes a service, or one of Postgres's databases."""
    source = f"rig.{service}" if service.isidentifier() else f"rig.service({literal(service)})"
    return f"{source}.database({literal(database)})" if database not in (None, "postgres") else source
