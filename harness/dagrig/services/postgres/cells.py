"""Prepares cells for a column's type, refusing those whose meaning Postgres would guess."""

import json
import re
from collections.abc import Callable
from datetime import time
from typing import Any

from dagrig.data.columns import Column
from dagrig.data.reading import scalars
from dagrig.data.reading.csv_grammar import QUOTED
from dagrig.data.reading.options import AS_POSTGRES, Options
from dagrig.data.visible import shown
from dagrig.services.postgres.sql import as_json, as_text

INTEGERS = ("smallint", "integer", "bigint")
JSON = ("json", "jsonb")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def _date(text: str, options: Options) -> str:
    moment = scalars.moment(text, options)
    if moment.time() != time():
        raise ValueError(f"{shown(text)} has a time, which a date column would drop. Remove it.")
    return moment.date().isoformat()


def _timestamp(text: str, options: Options) -> str:
    moment = scalars.moment(text, options)
    if moment.utcoffset():
        raise ValueError(
            f"{shown(text)} has an offset, which a timestamp column would drop. Remove it, or use timestamptz."
        )
    return moment.isoformat()


def _zoned(text: str, options: Options) -> str:
    return scalars.moment(text, options).isoformat()


def _money(text: str, options: Options) -> str:
    printed = re.fullmatch(r"-?\$\d{1,3}(,\d{3})*\.\d\d", text)  # as Postgres prints it
    return text if printed else scalars.number(re.sub(r"^(-?)\$", r"\1", text), options)


def _time(text: str, options: Options) -> str:
    if re.search(r"[-+]0*:?0*[1-9]", text):
        raise ValueError(f"{shown(text)} has an offset, which a time column would drop. Remove it, or use timetz.")
    return text


def _interval(text: str, options: Options) -> str:
    """Postgres reads "1,5 hours" as a day and five hours."""
    return re.sub(r"\d+,\d+", lambda found: scalars.number(found[0], options), text)


_MOMENT = rf"{scalars.DATE}(?:[ T]{scalars.TIME})?|-?infinity"
# For each type: the text that needs no attention, and what makes any other text so, or raises ValueError.
_Rule = tuple[str, Callable[[str, Options], str] | None]
_AS_WRITTEN: _Rule = ("", None)
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(INTEGERS, ("-?[0-9]+", scalars.whole_number)),
    **dict.fromkeys(("numeric", "real", "double precision"), (scalars.NUMBER, scalars.number)),
    "money": ("-?[0-9]+", _money),
    "time without time zone": (scalars.TIME, _time),
    "interval": (scalars.TIME, _interval),
    "date": (rf"{scalars.DATE}|-?infinity", _date),
    "timestamp without time zone": (_MOMENT, _timestamp),
    "timestamp with time zone": (rf"{scalars.DATE}[ T]{scalars.TIME}{scalars.OFFSET}|{_MOMENT}", _zoned),
}


class CellRule:
    """How the cells of one column reach COPY."""

    def __init__(self, column: Column, options: Options) -> None:
        self.column = column
        self._options = options
        self._is_text = column.is_text
        plain, self._rewrite = _RULES.get(column.type, _AS_WRITTEN)
        if options.date_format if scalars.DATE in plain else options.decimal != ".":
            plain = "(?!)"
        self._plain = re.compile(plain)

    def pattern(self, separator: str) -> str:
        """Matches CSV cells that COPY reads just as `from_text` would."""
        bare = rf'[^"{re.escape(separator)}\r\n]'
        if self._rewrite:
            plain = "(?!)" if separator in " :+-" else self._plain.pattern
            return rf'(?>"(?:{plain})"|{plain}|)'
        if self._is_text and self._options.empty is AS_POSTGRES:
            return rf"(?>{QUOTED}|{bare}*+)"
        return rf'(?>(?!""(?!")){QUOTED}|{bare}{"++" if self._is_text and self._options.empty == "" else "*+"})'

    def from_text(self, text: str | None) -> str | None:
        if text is None or self._is_text:
            return text
        if not text or (self._rewrite and text.isspace()):
            return None
        if self._rewrite and not self._plain.fullmatch(text):
            return self._rewrite(text, self._options)
        return text

    def from_value(self, value: Any) -> str | None:
        """For a dict's value. A str is read as a CSV cell would be, but for one in a JSON column that is not JSON."""
        if value is None:
            return None
        if isinstance(value, str):
            text = value
        elif self.column.type in JSON or (self._is_text and isinstance(value, list)):
            text = as_json(value)
        elif self.column.type in INTEGERS and isinstance(value, float) and value.is_integer():
            text = str(int(value))
        else:
            text = as_text(value)
        if _UNSTORABLE.search(text):
            raise ValueError(f"{shown(text)} has a character that Postgres cannot store. Remove it.")
        if self.column.type in JSON and text and not _is_json(text):
            return as_json(text)
        if not text and self._options.empty is None:
            return None
        return self.from_text(text)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
