"""A table's rows."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from dagrig.data.columns import Definition
from dagrig.data.dataset import Dataset, TextRow
from dagrig.data.reading.source import Source
from dagrig.data.rows import Row, Rows
from dagrig.services.postgres import catalog
from dagrig.services.postgres.catalog import Table
from dagrig.services.postgres.matching import table_difference
from dagrig.services.postgres.ordering import order_of
from dagrig.services.postgres.sessions import Session, Sessions
from dagrig.services.postgres.sql import quoted

if TYPE_CHECKING:
    from dagrig.services.postgres.database import Database

_BATCH = 1000


class TableRows(Rows):
    def __init__(self, database: "Database", name: str, order_by: list[str]) -> None:
        super().__init__(name, database.root)
        self._database = database
        self._order_by = order_by
        with database.session() as session:
            database.locate(session, name)

    @property
    def definition(self) -> Definition:
        """The columns, with their types and constraints."""
        with self._database.session() as session:
            table = self._database.locate(session, self.name)
            return replace(catalog.definition(session, table), references=catalog.references(session, table))

    def __len__(self) -> int:
        with self._database.session() as session:
            return int(session.value(f"SELECT count(*) FROM {self._database.locate(session, self.name).sql}"))

    @property
    def _identity(self) -> object:
        return self._database.url, self.name, self._order_by

    def _read(self, start: int, limit: int | None = None) -> Iterator[Row]:
        with self._database.session() as session:
            table = self._database.locate(session, self.name)
            query = order_of(session, table, catalog.definition(session, table), self._order_by).query
            yield from _stream(session, f"{query} OFFSET {start} LIMIT {'ALL' if limit is None else limit}")

    def _difference(self, expected: Source, ordered: bool, ignore: list[str]) -> str | None:
        with self._database.session() as session:
            table = self._database.locate(session, self.name)
            definition = catalog.definition(session, table)
            order = order_of(session, table, definition, self._order_by) if ordered else None
            found = table_difference(session, table, definition, expected, ignore, order)
            empty = found and not session.run(f"SELECT FROM {table.sql} LIMIT 1")
        return f"{found}\n{self._database.elsewhere(self.name).strip()}".strip() if empty else found


def datasets(sessions: Sessions, database: str) -> list[Dataset]:
    """Partitions are left out, as their rows are in their parent."""
    found = []
    with sessions.open(database) as session:
        partitions = {oid for (oid,) in session.run("SELECT oid FROM pg_class WHERE relispartition")}
        for table in catalog.tables(session):
            if table.kind in "rpm" and table.readable and table.oid not in partitions:
                types = session.run(
                    "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
                    f"WHERE attrelid = {table.oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
                )
                columns = {row[0]: row[1] for row in types}
                rows = partial(_as_text, sessions, database, table, list(columns))
                key = catalog.definition(session, table).primary_key
                found.append(Dataset("table", f"{database}.{table}", columns, key, rows))
    return found


def _as_text(sessions: Sessions, database: str, table: Table, names: list[str]) -> Iterator[TextRow]:
    # format() uses the type's own output, where a cast would trim char(n). One JSON value a row is quicker to parse.
    cells = ", ".join(f"CASE num_nulls({name}) WHEN 0 THEN format('%s', {name}) END" for name in map(quoted, names))
    only = "ONLY" if table.kind == "r" else ""
    with sessions.open(database) as session:
        session.run("SET TimeZone = 'UTC'; SET lc_monetary = 'C'")
        for row in _stream(session, f"SELECT to_json(ARRAY[{cells}]::text[])::text AS cells FROM {only} {table.sql}"):
            yield dict(zip(names, json.loads(row["cells"]), strict=True))


def _stream(session: Session, query: str) -> Iterator[Row]:
    # WITH HOLD frees the table's lock at once, so a half-read iterator never blocks a DAG.
    session.run(f"DECLARE dagrig_rows NO SCROLL CURSOR WITH HOLD FOR {query}")
    while rows := session.dicts(f"FETCH {_BATCH} FROM dagrig_rows"):
        yield from rows
