"""One line of the doctor's answer."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "FAIL"]
    text: str
    remedy: str = ""
