"""`csv_files`, the Hypothesis strategy.

Trying an example costs a DAG run, and a row costs next to nothing. So one drawn number deals a whole sheet, with every
hazard in every column, and four more frame the rows and columns of it that the file keeps. Hypothesis then shrinks a
failure by closing that frame, in a few dozen tries; with a draw for each cell it would take many hundreds.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import product
from operator import getitem
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any

from hypothesis.internal.conjecture.data import ConjectureData
from hypothesis.strategies import SearchStrategy

from dagrig.data.columns import Column, Definition, find
from dagrig.data.generating.column_values import ColumnValues
from dagrig.data.generating.csv_file import CsvFile, Form, Row, is_blank
from dagrig.data.generating.hazards import HAZARDS, labels
from dagrig.data.generating.sample import Sample
from dagrig.data.spelling import as_text
from dagrig.errors import DagrigError, suggest

if TYPE_CHECKING:
    from dagrig.data.rows import Rows

Given = Mapping[str, Sequence[Any]]  # by column, the only values that it takes

# How a table is found by name. It is set while a test that uses `rig` and `@given` runs.
tables: ContextVar[Callable[[str], Definition]] = ContextVar("tables")

_DEALT_ROWS = sum(len(hazard.values) for hazard in HAZARDS) + 12  # the rest are random mixtures
_ROW_HAZARDS = ("duplicate-rows", "header-as-row")


def csv_files(
    columns: "Iterable[str] | str | Path | Rows | None" = None,
    *,
    table: str | None = None,
    values: Given | None = None,
    skip: str | Iterable[str] = (),
    separator: str | Sequence[str] = ",",
    header: bool | Sequence[bool] = True,
    quoting: str | Sequence[str] = ("minimal", "all"),
    line_end: str | Sequence[str] = ("\n", "\r\n"),
    final_line_end: bool | Sequence[bool] = (True, False),
    encoding: str | Sequence[str] = "utf-8",
) -> SearchStrategy[CsvFile]:
    """Valid CSV files, packed with the values and rows that loaders get wrong.

    `columns` is a list of names, the path of a sample file, or a `rig.postgres.table(...)`. In `@given`, where there is
    no `rig` yet, name the table with `table=`. `values` gives the only values that some columns may take, and `skip`
    leaves hazards out by name or tag. Each other option is one value, or a list to choose from.
    """
    if (columns is None) == (table is None):
        raise DagrigError('csv_files needs columns (names, a sample file or a table) or table="name", and not both.')
    known = [*_ROW_HAZARDS, "rows", *(label for hazard in HAZARDS for label in (hazard.name, hazard.tag))]
    skipped = labels(skip, known, "skip")
    options: list[list[Any]] = [
        list(option) if isinstance(option, list | tuple) else [option]
        for option in (separator, header, quoting, line_end, final_line_end, encoding)
    ]
    forms = {chosen: Form(*chosen) for chosen in product(*options)}
    if not forms:
        raise DagrigError("csv_files was given an empty list to choose from. Give each option at least one value.")

    def sheets(definition: Definition, sampled: Given) -> _Sheets:
        return _Sheets.of(definition, _given(definition, sampled, values or {}), skipped, forms.values())

    if table is not None:
        return _Files(lambda: sheets(_table(table), {}), options, forms)
    fixed = sheets(*_described(columns))
    return _Files(lambda: fixed, options, forms)


class _Files(SearchStrategy[CsvFile]):
    """Not `@composite`: Hypothesis spends half of its examples on copying one nested draw over another."""

    def __init__(self, sheets: Callable[[], "_Sheets"], options: list[list[Any]], forms: Mapping[Any, Form]) -> None:
        super().__init__()
        self._sheets, self._options, self._forms = sheets, options, forms

    def __repr__(self) -> str:
        return "csv_files(...)"

    def do_draw(self, data: ConjectureData) -> CsvFile:
        sheets = self._sheets()
        deal = data.draw_integer(0, 2**16)
        rows, places = _frame(data, _DEALT_ROWS + len(_ROW_HAZARDS)), _frame(data, len(sheets.sources))
        choices = [data.draw_integer(0, len(option) - 1) for option in self._options]
        form = self._forms[tuple(map(getitem, self._options, choices))]
        file = form.save("fuzzed", sheets.names, sheets.rows(deal, form, rows, places))
        return replace(file, complexity=(len(rows), len(places), *choices))


def _frame(data: ConjectureData, size: int) -> range:
    """Part of `range(size)`, and mostly all of it. Lowering either draw moves one edge inwards."""
    from_first, from_last = (data.draw_integer(0, size, weights={size: 0.85}) for _ in range(2))
    return range(size - from_last, from_first)


@dataclass(frozen=True)
class _Sheets:
    """Deals rows for one table."""

    sources: list[ColumnValues]
    keys: list[list[int]]
    skipped: set[str]

    @classmethod
    def of(cls, definition: Definition, given: Given, skipped: set[str], forms: Iterable[Form]) -> "_Sheets":
        columns = [column for column in definition.columns if not column.generated]
        names = [column.name for column in columns]
        texts = [*names, *(as_text(value) for values in given.values() for value in values)]
        for form, text in product({form.encoding: form for form in forms}.values(), texts):
            if not form.holds(text):
                raise DagrigError(f"{text!r} cannot be written in {form.encoding}. Choose another encoding=.")
        keys = [[names.index(name) for name in key] for key in definition.keys if set(key) <= set(names)]
        hazards = [hazard for hazard in HAZARDS if not skipped & {hazard.name, hazard.tag}]
        sources = [
            ColumnValues(column, place, hazards, given.get(column.name, ()), any(place in key for key in keys))
            for place, column in enumerate(columns)
        ]
        for source in sources:
            source.plain(0)  # a type with no values is reported now, at the user's own line
        return cls(sources, keys, skipped)

    @property
    def names(self) -> list[str]:
        return [source.column.name for source in self.sources]

    def rows(self, deal: int, form: Form, framed_rows: range, framed_places: range) -> list[Row]:
        """The framed rows of a sheet, with plain values outside the framed columns and where the encoding fails."""

        def kept(place: int, cell: Any) -> bool:
            return place in framed_places and form.holds(as_text(cell))

        rows = [
            [cell if kept(place, cell) else self.sources[place].plain(number) for place, cell in enumerate(row)]
            for number, row in self._sheet(Random(deal))[framed_rows.start : framed_rows.stop]
        ]
        return self._unique(row for row in rows if not is_blank(row))

    def _sheet(self, random: Random) -> list[tuple[int, Row]]:
        """Numbered rows. A duplicate has its twin's number, and stands next to it, so that two rows can show it."""
        huge = random.choice([source for source in self.sources if source.takes_text] or self.sources)
        columns = [source.cells(_DEALT_ROWS, random, huge=source is huge) for source in self.sources]
        sheet: list[tuple[int, Row]] = list(enumerate(zip(*columns, strict=True)))
        if not self.skipped & {"rows", "header-as-row"} and random.random() < 0.5:
            sheet.insert(random.randrange(len(sheet)), (len(sheet), [source.heading() for source in self.sources]))
        if not self.skipped & {"rows", "duplicate-rows"}:
            twin = random.randrange(len(sheet))
            sheet.insert(twin, sheet[twin])
        return sheet

    def _unique(self, rows: Iterable[Row]) -> list[Row]:
        """Without the rows that would break a key, even one that ignores case."""
        kept, seen = [], set[tuple[Any, ...]]()
        for row in rows:
            keys = {(*key, *(as_text(row[place]).casefold() for place in key)) for key in self.keys}
            if seen.isdisjoint(keys):
                kept.append(row)
                seen |= keys
        return kept


def _given(definition: Definition, sampled: Given, values: Given) -> Given:
    """The columns that may take only certain values: the sample's, those that a foreign key allows, or the user's."""
    given = dict(sampled)
    for names, keys in definition.references.items():
        given |= {name: [key[place] for key in keys] for place, name in enumerate(names)}
    for name, chosen in values.items():
        if (found := find(name, definition.names)) is None:
            raise DagrigError(f"values= names {name!r}, which is not a column.{suggest(name, definition.names)}")
        if isinstance(chosen, str) or not chosen:
            raise DagrigError(f"values= needs a list of at least one value for {name!r}, not {chosen!r}.")
        given[found] = chosen
    for column in definition.columns:
        if given.get(column.name) == []:
            if not column.nullable:
                raise DagrigError(f"{column.name!r} refers to a table that has no rows. Load some in a fixture.")
            given[column.name] = [None]
    return given


def _described(columns: Any) -> tuple[Definition, Given]:
    """The table that files are made for, and the values that a sample gives to columns that may be typed."""
    if hasattr(columns, "definition"):
        return columns.definition, {}
    sampled = {}
    if isinstance(columns, str | Path):
        sample = Sample.read(columns)
        columns = sample.columns
        sampled = {name: sample.values(name) for name in set(columns).difference(sample.text_columns())}
    names = list(columns)
    if not names or len(set(names)) < len(names) or not all(isinstance(name, str) and name for name in names):
        raise DagrigError(f"csv_files needs at least one column name, and each only once; got {names!r}.")
    return Definition(tuple(map(Column, names))), sampled


def _table(name: str) -> Definition:
    try:
        describe = tables.get()
    except LookupError:
        raise DagrigError(f"csv_files(table={name!r}) works only in a test that uses the `rig` fixture.") from None
    return describe(name)
