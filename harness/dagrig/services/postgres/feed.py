"""Streams a source into a table with COPY, and traces the server's complaints back to the source's lines."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any

from dagrig.data.columns import Column, find
from dagrig.data.reading.csv_grammar import Cells
from dagrig.data.reading.source import Source
from dagrig.data.visible import shown
from dagrig.errors import DagrigError, suggest
from dagrig.services.postgres.cells import CellRule
from dagrig.services.postgres.sessions import ServerError, Session
from dagrig.services.postgres.sql import listed, literal

_Convert = Callable[[Any], str | None]
_BLOCK = 1 << 16
_CONTEXT = re.compile(r"^COPY .*?, line (\d+)(?:, column (.*?): )?", re.MULTILINE)


class Unfit(DagrigError):
    """The source is well formed, but a column or a value has no place in the table."""


class Feed:
    """`names` are the source's columns, spelt as in `known` where they are among those."""

    def __init__(self, source: Source, known: Sequence[str]) -> None:
        if source.options.types:
            raise DagrigError("types= is for MongoDB. In Postgres, create the table with the types that you want.")
        self.source = source
        self._known = known
        self._header = source.label
        self._spelling: dict[str, str] = {}
        if source.is_csv:
            with source.csv(known) as reader:
                self.names = reader.names
                self._header += f", line {reader.header_line}"
        else:
            keys = {key: None for _, record in source.records() for key in record}
            self._spelling = {key: find(key, known) or key for key in keys}
            self.names = list(dict.fromkeys(self._spelling.values()))

    def check_names(self, table: str, ignored: Sequence[str] = ()) -> None:
        for index, name in enumerate(self.names):
            if name not in self._known and not find(name, ignored):
                place = f"{self._header}, column {index + 1}" if self.source.is_csv else self._header
                hint = suggest(name, self._known) or f" It has: {', '.join(self._known)}."
                remedy = " If the file has no header, pass header=False." * self.source.is_csv
                raise Unfit(f"{place}: {table} has no column {shown(name)}.{hint} Rename or remove it.{remedy}")

    def copy(self, session: Session, target: str, columns: Sequence[Column]) -> None:
        """`columns` has one for each of `names`. A dict that lacks one gets the column's default."""
        rules = [CellRule(column, self.source.options) for column in columns]
        if self.source.is_csv:
            self._copy_csv(session, target, rules)
            return
        by_name = dict(zip(self.names, rules, strict=True))
        defaults = {name for name, rule in by_name.items() if rule.column.has_default}
        for absent, rows in groupby(self._records(), lambda row: defaults - row[1].keys()):
            present = {name: rule for name, rule in by_name.items() if name not in absent}
            self._copy_records(session, target, present, rows)

    def numbers(self, positions: Sequence[int]) -> list[int]:
        """The line, or the index in a list, of the rows at these ascending positions."""
        wanted = set(positions)
        rows = islice(self._rows(), max(positions, default=-1) + 1)
        return [number for position, (number, _) in enumerate(rows) if position in wanted]

    def _rows(self) -> Iterator[tuple[int, Any]]:
        if self.source.is_csv:
            with self.source.csv(self._known) as reader:
                yield from reader.rows()
        else:
            yield from self.source.records()

    def _records(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for number, record in self.source.records():
            row = {self._spelling[key]: value for key, value in record.items()}
            if len(row) < len(record):
                raise DagrigError(f"{self._place(number)}: two keys name the same column. Remove one.")
            yield number, row

    def _copy_csv(self, session: Session, target: str, rules: list[CellRule]) -> None:
        if not rules:
            return
        converters = [rule.from_text for rule in rules]
        with self.source.csv(self._known) as reader:
            separator, line_end = reader.separator, reader.line_end
            patterns = [rule.pattern(separator) for rule in rules]
            if not separator.isascii():  # COPY takes a single byte
                separator, patterns = ",", ["(?!)"]

            def line(number: int, cells: Cells) -> str:
                return self._line(number, self.names, converters, cells, separator) + line_end

            blocks = (block if isinstance(block, str) else line(*block) for block in reader.blocks(patterns))
            again = ((number, line(number, cells)) for number, cells in self._rows())
            self._send(session, target, rules, separator, line_end, blocks, again)

    def _copy_records(
        self, session: Session, target: str, rules: dict[str, CellRule], rows: Iterable[tuple[int, dict[str, Any]]]
    ) -> None:
        names, converters = list(rules), [rule.from_value for rule in rules.values()]
        remaining = iter(rows)
        while batch := list(islice(remaining, 10_000)):
            if not names:
                session.run(f"INSERT INTO {target} SELECT FROM generate_series(1, {len(batch)})")
                continue
            lines = [
                (at, self._line(at, names, converters, list(map(row.get, names)), ",") + "\n") for at, row in batch
            ]
            self._send(session, target, list(rules.values()), ",", "\n", (line for _, line in lines), lines)

    def _line(self, number: int, names: list[str], converters: Sequence[_Convert], row: list[Any], mark: str) -> str:
        parts: list[str] = []
        try:
            for convert, cell in zip(converters, row, strict=True):
                text = convert(cell)
                parts.append("" if text is None else '"' + text.replace('"', '""') + '"')
        except ValueError as error:
            raise Unfit(f"{self._place(number, names[len(parts)])}: {error}") from None
        return mark.join(parts)

    def _send(
        self,
        session: Session,
        target: str,
        rules: list[CellRule],
        separator: str,
        line_end: str,
        lines: Iterable[str],
        again: Iterable[tuple[int, str]],
    ) -> None:
        """`again` gives the same rows one by one, with their numbers, and is read only after an error."""
        columns = listed(rule.column.name for rule in rules)
        try:
            # The header line tells COPY which line end to expect, and so how it counts lines.
            session.copy(
                f"COPY {target} ({columns}) FROM STDIN (FORMAT csv, HEADER, DELIMITER {literal(separator)})",
                _joined(line_end, lines),
            )
        except ServerError as error:
            place = self.source.label
            if context := _CONTEXT.search(error.context):
                reached = 1
                for number, line in again:
                    reached += line.count("\n" if line_end == "\n" else "\r")
                    if reached >= int(context[1]):
                        place = self._place(number, context[2])
                        break
            raise Unfit(f"{place}: {error} Correct the source, or the table's definition.") from None

    def _place(self, number: int, column: str | None = None) -> str:
        place = f"{self.source.label}, {self.source.place(number)}"
        if column and self.source.is_csv and column in self.names:
            return f"{place}, column {self.names.index(column) + 1} ({shown(column)})"
        return f"{place}, column {shown(column)}" if column else place


def _joined(first: str, lines: Iterable[str]) -> Iterator[str]:
    """Single lines gathered into blocks, as each costs a system call."""
    block, size = [first], 0
    for line in lines:
        block.append(line)
        size += len(line)
        if size > _BLOCK:
            yield "".join(block)
            block, size = [], 0
    yield "".join(block)
