"""Finds a CSV file's separator and header in its first lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

from dagrig.data.columns import folded
from dagrig.data.reading.csv_grammar import QUOTED, Cells, Grammar, grammar, is_blank

SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_SAMPLE_ROWS = 100
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)")
_NUMERIC = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")


class Ambiguous(Exception):
    """The file can be read in two ways. The arguments are the offset of the line, and the remedy."""


@dataclass(frozen=True)
class Record:
    start: int
    end: int
    cells: Cells
    grammar: Grammar

    @cached_property
    def width(self) -> int:
        """Up to the last cell that holds anything."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell and cell.strip()), default=0)

    @property
    def has_spaces(self) -> bool:
        """Whether each cell after the first starts with a space, as in prose."""
        following = self.cells[1 : self.width]
        return bool(following) and all(cell and cell.startswith(" ") for cell in following)

    def is_numeric(self, index: int) -> bool:
        return index < len(self.cells) and bool(_NUMERIC.fullmatch(self.cells[index] or ""))

    def fits(self, row: "Record") -> bool:
        return row.width <= self.width <= len(row.cells)


def find_header(text: str, start: int, separators: str, known: Sequence[str], titles: bool) -> Record | None:
    """The first row of the table. Only if `titles` may other lines stand above it."""
    return _naming(text, start, separators, known, titles) or _by_shape(text, start, separators, titles)


def _naming(text: str, start: int, separators: str, known: Sequence[str], titles: bool) -> Record | None:
    """The first line that names the most of the known columns, if any does."""
    names = set(map(folded, known))
    best, most, above = None, 0, None
    previous = None
    for line in islice(_LINE.finditer(text, start), _TITLE_LINES if titles else 1):
        for separator in separators:
            if record := _header_at(text, line.start(), separator):
                named = len(names.intersection(folded(cell) for cell in record.cells if cell))
                if named > most:
                    best, most, above = record, named, previous
        if most == len(names):
            break
        previous = line.start()
    if best and above is not None:
        if most * 2 <= best.width:  # more likely a cell that happens to hold a column's name
            return None
        row = _header_at(text, above, best.grammar.separator)
        if row and _could_be_data(row, best):
            raise Ambiguous(above, "this looks like a row of data, above the header. If it is a title, pass skip=.")
    return best


def _could_be_data(row: Record, header: Record) -> bool:
    """Not if it reads as "Customers, January" or "Exported:,2025-01-31" does."""
    is_title = (row.grammar.spaced and not header.grammar.spaced) or (row.cells[0] or "").endswith(":")
    return not is_title and header.fits(row) and sum(map(bool, row.cells)) > max(1, header.width / 2)


def _by_shape(text: str, start: int, separators: str, titles: bool) -> Record | None:
    """With no names to go by: the separator with which the rows are as wide as the header."""
    readings: list[tuple[tuple[bool, int, float], Record]] = []
    doubts: list[Ambiguous] = []
    for separator in separators:
        records = list(islice(_records(text, start, grammar(separator)), _SAMPLE_ROWS))
        if filled := [record for record in records if not is_blank(record.cells)]:
            try:
                first = _below_titles(records, filled) if titles else filled[0]
            except Ambiguous as doubt:
                doubts.append(doubt)
                continue
            header = _header_at(text, first.start, separator) or first
            if len(header.cells) > 1:
                readings.append((_merit(header, text), header))
    readings.sort(key=lambda reading: reading[0], reverse=True)
    sound = [reading for reading in readings if reading[0][0]]
    if doubts and not sound:
        raise doubts[0]
    if len(sound) > 1 and sound[0][0] == sound[1][0]:
        one, other = (header.grammar.separator for _, header in sound[:2])
        raise Ambiguous(sound[0][1].start, f"both {one!r} and {other!r} divide it evenly. Pass separator=.")
    if readings:
        return readings[0][1]
    return next((row for row in _records(text, start, grammar(separators[0])) if not is_blank(row.cells)), None)


def _merit(header: Record, text: str) -> tuple[bool, int, float]:
    """Whether the first row fits, how early the header stands, and what share of the rows fit."""
    rows = list(islice(_records(text, header.start, header.grammar), _SAMPLE_ROWS))
    fits = [header.fits(row) for row in rows[1:] if not is_blank(row.cells)]
    fits = fits or [not text[rows[-1].end :].strip()]  # there are no rows, or none that parse
    return fits[0], -header.start, sum(fits) / len(fits)


def _below_titles(records: list[Record], filled: list[Record]) -> Record:
    """A title is narrower than the table. So is the header of a ragged file, so that alone is not enough."""
    after_gaps = [row for gap, row in pairwise(records[:_TITLE_LINES]) if is_blank(gap.cells) and row in filled[1:]]
    widest = max(filled[:_TITLE_LINES], key=lambda record: record.width)
    first_wide = next((record for record in filled if record.width > 1), filled[0])
    below_prose = [row for row in filled[1:2] if filled[0].has_spaces and not row.has_spaces]
    for header in (widest, first_wide, *after_gaps[:1], *below_prose):
        index = filled.index(header)
        above, below = filled[:index], filled[index + 1 :]
        fitting = [row for row in below if header.fits(row)]
        lone = all(record.width <= 1 for record in above)  # each line above is a single cell
        apart = header in after_gaps
        numerals = sum(header.is_numeric(at) for at in range(header.width))
        named = all(header.cells[: header.width]) and numerals < (header.width if lone and apart else 1)
        if not (above and named and header.width > 1 and (len(fitting) * 2 > len(below) or (lone and apart))):
            continue
        heads_numbers = any(
            all(row.is_numeric(at) for row in fitting) and not any(row.is_numeric(at) for row in above[1:])
            for at in range(header.width)
        )
        narrower = all(record.width < header.width for record in above)
        padded = len(above[0].cells) >= header.width
        phrase = header.width > 2 and " " in (above[0].cells[0] or "").strip()
        if narrower and (apart or (lone and (padded or phrase)) or (heads_numbers and not padded)):
            return header
        after_prose = header in below_prose and (apart or (heads_numbers and fitting))
        if (lone and len(fitting) == len(below)) or (apart and heads_numbers) or after_prose:
            raise Ambiguous(
                header.start,
                "this may be the header, below a title, or it may be data. If it is the header, pass skip= with the "
                "number of lines above it. If not, pass skip=0, and put quotes around cells that hold the separator.",
            )
    return filled[0]


def _header_at(text: str, start: int, separator: str) -> Record | None:
    """The line, read as a header: spaced if a space follows every separator between its names."""
    plain, spaced = (next(_records(text, start, grammar(separator, flag)), None) for flag in (False, True))
    if plain and spaced and separator != " " and plain.has_spaces:
        names = [cell or "" for cell in spaced.cells[: spaced.width]]
        if all(name == name.strip() for name in names) or _rows_are_spaced(text, spaced):
            return spaced
    return plain


def _rows_are_spaced(text: str, header: Record) -> bool:
    """Where the names are padded, their spaces alone do not show that one follows every separator."""
    rows = islice(_records(text, header.end, header.grammar), _SAMPLE_ROWS)
    mark = re.escape(header.grammar.separator)
    tight = re.compile(rf"{mark}[^{mark} \r\n]")
    return not any(tight.search(re.sub(QUOTED, "x", text[row.start : row.end])) for row in rows)


def _records(text: str, start: int, syntax: Grammar) -> Iterator[Record]:
    while found := syntax.record(text, start):
        yield Record(start, found.end(), syntax.cells(found[1]), syntax)
        start = found.end()
