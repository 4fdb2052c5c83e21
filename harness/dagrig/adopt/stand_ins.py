"""Keeps secrets out of pyproject.toml. It gets committed, and the files that values come from often do not."""

import re

from dagrig.adopt.kinds import PORTS, kind_in
from dagrig.config import PLACEHOLDER
from dagrig.report.masking import Masker

_MAY_BE_SECRET = re.compile(r"pass|pwd|secret|token|key|credential|webhook|auth|dsn", re.IGNORECASE)
_RANDOM_LOOKING = re.compile(r"[A-Za-z0-9+=]{20}")
_LOGIN_URL = re.compile(r"(?P<scheme>[\w+]+?)(?:\+srv)?://\S+@[^/?]+(?P<database>/[\w-]*)?")


def shareable(name: str, value: str) -> str:
    """The value, or what stands in for it. A server's URL stays one, so that it can be routed to the test's own."""
    if (url := _LOGIN_URL.match(value)) and kind_in(url["scheme"]) in PORTS:
        return f"{url['scheme']}://tester:{PLACEHOLDER}@{name.lower().replace('_', '-')}{url['database'] or ''}"
    if _MAY_BE_SECRET.search(name) or _RANDOM_LOOKING.search(value) or Masker(())(value) != value:
        return PLACEHOLDER
    return value
