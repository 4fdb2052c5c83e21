"""Finds a CSV file's separator and header in its first lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from dagrig.data.columns import folded
from dagrig.data.csv_grammar import Cells, Grammar, grammar, is_blank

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
    cells: Cells
    grammar: Grammar

    @property
    def width(self) -> int:
        """Up to the last cell that holds anything."""
        return max((index + 1 for index, cell in enumerate(self.cells) if cell and cell.strip()), default=0)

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
        if row and best.fits(row) and sum(map(bool, row.cells)) > max(1, best.width / 2):
            raise Ambiguous(above, "this looks like a row of data, above the header. If it is a title, pass skip=.")
    return best


def _by_shape(text: str, start: int, separators: str, titles: bool) -> Record | None:
    """The separator with which the most rows are as wide as the header."""
    readings: list[tuple[float, Record]] = []
    doubt = None
    for separator in separators:
        records = list(islice(_records(text, start, grammar(separator)), _SAMPLE_ROWS))
        filled = [record for record in records if not is_blank(record.cells)]
        if not filled:
            continue
        try:
            header = _below_titles(records, filled) if titles else filled[0]
        except Ambiguous as error:
            doubt = error
            continue
        header = _header_at(text, header.start, separator) or header
        if len(header.cells) > 1:
            readings.append((_share_fitting(header, text), header))
    readings.sort(key=lambda reading: -reading[0])
    if doubt and not (readings and readings[0][0] == 1):
        raise doubt
    if len(readings) > 1 and readings[0][0] == readings[1][0] > 0:
        first, second = (reading[1].grammar.separator for reading in readings[:2])
        raise Ambiguous(readings[0][1].start, f"both {first!r} and {second!r} divide it evenly. Pass separator=.")
    if readings:
        return readings[0][1]
    return next((row for row in _records(text, start, grammar(separators[0])) if not is_blank(row.cells)), None)


def _below_titles(records: list[Record], filled: list[Record]) -> Record:
    """A title is narrower than the table. So is the header of a ragged file, so that alone is not enough."""
    widest = max(filled[:_TITLE_LINES], key=lambda record: record.width)
    first_wide = next((record for record in filled if record.width > 1), filled[0])
    for header in (widest, first_wide):
        index = filled.index(header)
        above, below = filled[:index], filled[index + 1 :]
        names = header.cells[: header.width]
        if not above or not all(name and not _NUMERIC.fullmatch(name) for name in names):
            continue
        lone = all(record.width <= 1 for record in above)
        if len(above[0].cells) >= header.width and not lone:
            continue
        apart = is_blank(records[records.index(header) - 1].cells)
        fitting = [row for row in below if header.fits(row)]
        if not (len(fitting) * 2 > len(below) or (lone and apart and not below)):
            continue
        numbers = any(all(_NUMERIC.fullmatch(row.cells[at] or "") for row in fitting) for at in range(header.width))
        padded = len(above[0].cells) >= header.width
        phrase = lone and header.width > 2 and " " in (above[0].cells[0] or "").strip()
        if apart or numbers or padded or phrase:
            return header
        if lone and len(fitting) == len(below):
            raise Ambiguous(
                above[0].start,
                f"this may be a title or the name of the only column. If it is a title, pass skip={index}; "
                "if not, pass skip=0 and put quotes around cells that hold the separator.",
            )
    return filled[0]


def _share_fitting(header: Record, text: str) -> float:
    rows = list(islice(_records(text, header.start, header.grammar), _SAMPLE_ROWS))[1:]
    fits = [header.fits(row) for row in rows if not is_blank(row.cells)]
    return sum(fits) / len(fits) if fits else 1


def _header_at(text: str, start: int, separator: str) -> Record | None:
    """The line, read as a header: spaced if a space follows every separator between its names."""
    plain, spaced = (next(_records(text, start, grammar(separator, flag)), None) for flag in (False, True))
    if plain and spaced and separator != " ":
        following = plain.cells[1 : plain.width]
        if following and all(cell and cell.startswith(" ") for cell in following):
            return spaced
    return plain


def _records(text: str, start: int, syntax: Grammar) -> Iterator[Record]:
    while found := syntax.record(text, start):
        yield Record(start, syntax.cells(found[1]), syntax)
        start = found.end()
