"""A collection's documents."""

import re
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import UUID

from bson import Binary, Decimal128, Int64, ObjectId
from pymongo.collection import Collection

from dagrig.data.columns import find
from dagrig.data.diff import Example, Side, difference
from dagrig.data.reading.source import Source
from dagrig.data.rows import Row, Rows
from dagrig.errors import suggest
from dagrig.services.mongo.documents import Convert, converter, documents, storable

Document = Mapping[str, Any]
_SAMPLED = 1000
_READ_AS: dict[type, Any] = {int: Decimal, Int64: Decimal, float: Decimal, Decimal128: Decimal}
_READ_AS |= {kind: kind for kind in (bool, datetime, ObjectId, UUID)}
_LEADING_ZERO = re.compile(r"\s*0\d")


class CollectionRows(Rows):
    """One that does not exist is empty, as in MongoDB."""

    def __init__(self, name: str, root: Path, open_: Callable[[], Collection[Any]], names: Callable[[], list[str]]):
        super().__init__(name, root)
        self._open = open_
        self._names = names

    def __len__(self) -> int:
        return self._open().count_documents({})

    @property
    def _identity(self) -> object:
        return id(self._open().database.client), self._open().full_name

    def _read(self, start: int, limit: int | None = None) -> Iterator[Row]:
        with self._open().find(skip=start, limit=limit or 0, batch_size=_SAMPLED) as cursor:
            yield from cursor

    def _difference(self, expected: Source, ordered: bool, ignore: list[str]) -> str | None:
        fields = sample(self._open())
        ignore = [find(name, fields) or name for name in ignore]
        if not any("_id" in document for _, document in islice(documents(expected, list(fields)), _SAMPLED)):
            ignore.append("_id")
        paths = [[name] for name in ignore] + [name.split(".") for name in ignore if "." in name]

        def trimmed(document: Document) -> Document:
            for path in paths:
                document = _without(document, path)
            return document

        def wanted() -> Iterator[tuple[str, Document]]:
            converters = _converters(fields, expected) if expected.is_csv else {}
            for number, document in documents(expected, list(fields)):
                yield expected.place(number), trimmed(_by_value(document, converters) if converters else document)

        def held() -> Iterator[tuple[str, Document]]:
            return (("", trimmed(document)) for document in self)

        key = () if "_id" in ignore else ("_id",)
        found = difference(
            _side(wanted, expected.is_csv),
            _side(held, expected.is_csv),
            key,
            "in order of insertion" if ordered else None,
        )
        name, names = self._open().full_name, self._names()
        if found and name not in names:
            hint = suggest(name, names) or f" There are: {', '.join(names[:20]) or 'none'}."
            found += f"\nThere is no collection {name}.{hint}"
        return found


def sample(collection: Collection[Any]) -> dict[str, set[type]]:
    """The fields of the first documents, and the types that each holds beside null."""
    fields: dict[str, set[type]] = {}
    for document in collection.find(limit=_SAMPLED):
        for name, value in document.items():
            fields.setdefault(name, set()).update([type(value)] if value is not None else [])
    return fields


def _converters(fields: dict[str, set[type]], source: Source) -> dict[str, Convert]:
    """A field that holds one kind of value counts as a typed column, unless `types=` names it."""
    converters = {}
    for name, types in fields.items():
        kinds = {_READ_AS.get(kind) for kind in types}
        if len(kinds) == 1 and (kind := kinds.pop()) and not find(name, source.options.types):
            converters[name] = converter(kind, source.options)
    return converters


def _by_value(document: Document, converters: dict[str, Convert]) -> Document:
    """Text that is no such value stays text, and so differs. So does "010", which no number preserves."""
    typed = dict(document)
    for name, convert in converters.items():
        if isinstance(text := typed.get(name), str):
            with suppress(Exception):
                value = convert(text) if text else None
                typed[name] = text if isinstance(value, Decimal128) and _LEADING_ZERO.match(text) else value
    return typed


def _without(value: Any, path: list[str]) -> Any:
    if isinstance(value, list):
        return [_without(item, path) for item in value]
    if not isinstance(value, dict | Mapping) or path[0] not in value:
        return value
    rest = dict(value)
    if path[1:]:
        rest[path[0]] = _without(rest[path[0]], path[1:])
    else:
        del rest[path[0]]
    return rest


def _side(read: Callable[[], Iterator[tuple[str, Document]]], from_csv: bool) -> Side:
    def fields(document: Document) -> list[tuple[str, Any]]:
        """CSV cannot tell a null field from an absent one."""
        return _fields({name: item for name, item in document.items() if item is not None} if from_csv else document)

    def examples(positions: list[int]) -> list[Example]:
        chosen = set(positions)
        return [
            Example(document, dict(fields(document)), place)
            for position, (place, document) in enumerate(islice(read(), positions[-1] + 1))
            if position in chosen
        ]

    # Of the repr: Python's hash of text is sound, where that of numbers and tuples is not (-1 and -2 share one).
    return Side(array("q", (hash(repr(fields(document))) for _, document in read())), examples)


def _fields(document: Document) -> list[tuple[str, Any]]:
    return sorted([(name, item if type(item) is str else _comparable(item)) for name, item in document.items()])


def _comparable(value: Any) -> Any:
    """Equal, with equal reprs, for values that MongoDB would hold as equal, whatever the order of their fields."""
    if value is None or isinstance(value, bool):
        return (str(value),)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Mapping):
        return "{}", _fields(value)
    if isinstance(value, list | tuple):
        return "[]", [_comparable(item) for item in value]
    if isinstance(value, float | Decimal | Decimal128):
        number = value.to_decimal() if isinstance(value, Decimal128) else Decimal(str(value))
        if not number.is_finite():
            return (str(float(number)),)
        numerator, denominator = number.as_integer_ratio()
        return numerator if denominator == 1 else (numerator, denominator)
    if isinstance(value, date):
        moment = storable(value)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
        return "date", datetime.isoformat(moment, timespec="milliseconds")[:23]
    if isinstance(value, Binary) and value.subtype in (0, 4):
        return value.as_uuid() if value.subtype else bytes(value)
    return value
