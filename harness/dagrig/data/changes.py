"""What differs between two snapshots, found in bounded memory."""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, Protocol

from dagrig.data.dataset import TextRow
from dagrig.data.snapshot import Snapshot, Stored
from dagrig.data.visible import counted, parting

SAMPLES = 5  # of each kind: added, removed and changed
SHOWN_DATASETS = 20
SHOWN_CHARACTERS = 80
UNITS = {"table": "row", "collection": "document", "file": "line"}

_Lines = Iterable[str]
_Pair = tuple[str | None, str | None]  # a row as JSON, before and after; None where it has no partner


@dataclass(frozen=True)
class Sample:
    """An added row has no `before`, and a removed one no `after`. `columns` are those that a changed row differs in."""

    before: TextRow | None
    after: TextRow | None
    columns: list[str]


@dataclass
class Change:
    """How one table, collection or file differs. `dataclasses.asdict` makes JSON of it."""

    service: str
    kind: str
    dataset: str
    status: Literal["created", "dropped", "changed"]
    key: list[str]
    rows_after: int
    columns: dict[str, tuple[str | None, str | None]]  # the types that differ; None where the column is absent
    added: int = 0
    removed: int = 0
    changed: int = 0
    changed_columns: dict[str, int] = field(default_factory=dict)  # how many rows changed in each
    samples: list[Sample] = field(default_factory=list)
    digest: int = 0  # with a tolerance: of all the rows that differ, so that this change can be known again

    @property
    def summary(self) -> str:
        """Such as "created, 2 rows added"."""
        parts = [] if self.status == "changed" else [str(self.status)]
        if any("sha256" in (sample.before or sample.after or ()) for sample in self.samples) and self.kind == "file":
            return self.status
        for count, verb in ((self.added, "added"), (self.removed, "removed"), (self.changed, "changed")):
            if count:
                parts.append(f"{counted(count, UNITS[self.kind])} {verb}")
        if self.columns:
            parts.append(f"{counted(len(self.columns), 'column')} changed")
        return ", ".join(parts)


class Tolerance(Protocol):
    """What lets rows with different text count as the same."""

    def shape(self, text: str) -> tuple[str, str]:
        """Only texts whose first parts are equal can agree. The second part puts those in order."""

    def agree(self, before: str, after: str) -> bool: ...


class _Exact:
    def shape(self, text: str) -> tuple[str, str]:
        return text, ""

    def agree(self, before: str, after: str) -> bool:
        return before == after


_EXACT = _Exact()


def changes(before: Snapshot, after: Snapshot) -> list[Change]:
    names = sorted(before.datasets.keys() | after.datasets.keys())
    found = (change(before, before.datasets.get(name), after, after.datasets.get(name)) for name in names)
    return list(filter(None, found))


def change(
    before: Snapshot,
    old: Stored | None,
    after: Snapshot,
    new: Stored | None,
    tolerance: Tolerance = _EXACT,
    ignored: Callable[[str], bool] | None = None,
) -> Change | None:
    """How the dataset `old`, of `before`, differs from `new`, of `after`. The order of rows is no difference.

    Nor are the values in the columns that `ignored` picks.
    """
    dataset = new or old
    assert dataset is not None
    result = Change(
        dataset.service,
        dataset.kind,
        dataset.name,
        "changed" if old and new else "created" if new else "dropped",
        dataset.key,
        new.count if new else 0,
        _column_changes(old, new) if old and new else {},
    )
    olds, news = _without(ignored, before.lines(old)), _without(ignored, after.lines(new))
    pairs: Iterable[_Pair] = ()
    if not (old and old.count and new and new.count):
        pairs = chain(((line, None) for line in olds), ((None, line) for line in news))
    elif old.digest != new.digest:
        pairs = _differing(olds, news, dataset.key, tolerance)
    _tally(result, pairs, list(dataset.columns), tolerance)
    return result if result.samples or result.columns or result.status != "changed" else None


def describe(found: list[Change]) -> str:
    """A screenful of text: a line for each dataset, then its columns and sample rows."""
    lines = []
    for one in found[:SHOWN_DATASETS]:
        lines.append(f"{one.service} {one.kind} {one.dataset}: {one.summary}")
        lines += [f"  {line}" for line in details(one)]
    if len(found) > SHOWN_DATASETS:
        lines.append(f"... and {len(found) - SHOWN_DATASETS:,} more")
    return "\n".join(lines)


def details(one: Change) -> list[str]:
    """A change's columns and sample rows, a line each, marked "+", "-" or "~"."""
    lines = [f"~ column {name}: {old or 'absent'} -> {new or 'absent'}" for name, (old, new) in one.columns.items()]
    for sample in one.samples:
        old, new = sample.before, sample.after
        if old is None or new is None:
            row = old or new or {}
            lines.append(f"{'+' if old is None else '-'} {_cells(row, row, one.kind)}")
            continue
        unchanged = [name for name in one.key or old if name in old and name not in sample.columns]
        identity = _cells(old, unchanged[:3], one.kind)
        moves = ", ".join(f"{name}: {_move(old, new, name, one.kind)}" for name in sample.columns)
        lines.append(f"~ {identity}: {moves}" if identity else f"~ {moves}")
    return lines


def shape_digest(lines: _Lines, tolerance: Tolerance) -> int:
    """Equal for rows that may agree, in any order."""
    shapes = (ascii(tolerance.shape(_text(line))[0]).encode() for line in lines)
    return sum(int.from_bytes(hashlib.blake2b(shape, digest_size=16).digest()) for shape in shapes)


def _text(line: str) -> str:
    """A row with JSON's escapes undone, so that a tolerance reads each cell as it is."""
    return "\0".join(name if cell is None else f"{name}\1{cell}" for name, cell in json.loads(line).items())


def _without(ignored: Callable[[str], bool] | None, lines: _Lines) -> _Lines:
    if ignored is None:
        return lines
    return (json.dumps({name: cell for name, cell in json.loads(line).items() if not ignored(name)}) for line in lines)


def _column_changes(old: Stored, new: Stored) -> dict[str, tuple[str | None, str | None]]:
    types = {name: (old.columns.get(name), new.columns.get(name)) for name in {**old.columns, **new.columns}}
    return {name: pair for name, pair in types.items() if pair[0] != pair[1]}


def _differing(before: _Lines, after: _Lines, key: list[str], tolerance: Tolerance) -> Iterator[_Pair]:
    """Drop the rows that both sides have, then pair what is left: by key, or else in order if they are alike."""

    def identity(line: str) -> tuple[str, str]:
        row = json.loads(line)
        return ascii([tolerance.shape(row.get(name) or "")[0] for name in key]), ""

    def shape(line: str) -> tuple[str, str]:
        alike, rank = tolerance.shape(_text(line))
        return ascii(alike), rank

    # A database with no name is SQLite's temporary one: it sorts on disk what outgrows its cache.
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE lines (side, position, line)")
        for side, lines in enumerate((before, after)):
            database.executemany(f"INSERT INTO lines VALUES ({side}, ?, ?)", enumerate(lines))
        database.execute(
            "CREATE TABLE rest AS SELECT line, min(position) AS position, sum(2 * side - 1) AS surplus"
            " FROM lines GROUP BY line HAVING surplus != 0"
        )
        rest = database.execute("SELECT surplus, position, line FROM rest")
        rows: Iterable[_Row] = (
            (surplus > 0, position, line) for surplus, position, line in rest for _ in range(abs(surplus))
        )
        if tolerance is not _EXACT:
            rows = (
                row
                for old, new in _joined(rows, shape)
                if not (old and new and tolerance.agree(_text(old[2]), _text(new[2])))
                for row in (old, new)
                if row
            )
        for old, new in _joined(rows, identity):
            if old and new and (key or _alike(old[2], new[2], tolerance)):
                yield old[2], new[2]
                continue
            if old:
                yield old[2], None
            if new:
                yield None, new[2]


_Row = tuple[bool, int, str]  # whether it is from after, its position, its JSON


def _joined(rows: Iterable[_Row], shape: Callable[[str], tuple[str, str]]) -> Iterator[tuple[_Row | None, _Row | None]]:
    """A full outer join of the two sides on the first part of `shape`, one row to one."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE rows (side, position, line, shape, rank)")
        database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", ((*row, *shape(row[2])) for row in rows))
        query = "SELECT shape, side, position, line FROM rows WHERE side = ? ORDER BY shape, rank, position"
        olds, news = database.execute(query, [False]), database.execute(query, [True])
        old, new = next(olds, None), next(news, None)
        while old or new:
            take_old = old and (not new or old[0] <= new[0])
            take_new = new and (not old or new[0] <= old[0])
            yield old[1:] if old and take_old else None, new[1:] if new and take_new else None
            old, new = next(olds, None) if take_old else old, next(news, None) if take_new else new


def _alike(before: str, after: str, tolerance: Tolerance) -> bool:
    old, new = json.loads(before), json.loads(after)
    return 2 * len(_moved(old, new, tolerance)) <= len(old.keys() | new.keys())


def _moved(old: TextRow, new: TextRow, tolerance: Tolerance) -> list[str]:
    def same(name: str) -> bool:
        was, now = old.get(name), new.get(name)
        return (name in old) == (name in new) and (was == now or bool(was and now and tolerance.agree(was, now)))

    return [name for name in {**old, **new} if not same(name)]


def _tally(result: Change, pairs: Iterable[_Pair], order: list[str], tolerance: Tolerance) -> None:
    def parsed(line: str) -> TextRow:
        row = json.loads(line)
        return {name: row[name] for name in [*order, *row] if name in row}

    columns: Counter[str] = Counter()
    for before, after in pairs:
        if tolerance is not _EXACT:
            result.digest += shape_digest(filter(None, [before]), tolerance)
            result.digest += shape_digest(filter(None, [after]), tolerance) << 192
        if before and after:
            old, new = parsed(before), parsed(after)
            if moved := _moved(old, new, tolerance):
                result.changed += 1
                columns.update(moved)
                if result.changed <= SAMPLES:
                    result.samples.append(Sample(old, new, moved))
        elif before:
            result.removed += 1
            if result.removed <= SAMPLES:
                result.samples.append(Sample(parsed(before), None, []))
        elif after:
            result.added += 1
            if result.added <= SAMPLES:
                result.samples.append(Sample(None, parsed(after), []))
    result.changed_columns = dict(columns)


def _cells(row: TextRow, names: Iterable[str], kind: str) -> str:
    return ", ".join(f"{name}={_cell(row, name, kind)}" for name in names)


def _move(old: TextRow, new: TextRow, name: str, kind: str) -> str:
    """Both values, from just before where they part if that is far in."""
    shared = parting(old.get(name) or "", new.get(name) or "")
    start = shared - 20 if shared > SHOWN_CHARACTERS - 20 else 0
    return f"{_cell(old, name, kind, start)} -> {_cell(new, name, kind, start)}"


def _cell(row: TextRow, name: str, kind: str, start: int = 0) -> str:
    text = row.get(name)
    if text is None:
        return "NULL" if name in row else "absent"
    part = text[start : start + SHOWN_CHARACTERS]
    shown = part if kind == "collection" and part.isprintable() else repr(part)  # a document's fields are JSON already
    return f"{'...' * (start > 0)}{shown}{'...' * (len(text) > start + SHOWN_CHARACTERS)}"
