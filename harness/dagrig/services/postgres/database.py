"""One database of a server: seeding and reading."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dagrig.data.columns import folded
from dagrig.data.files import find_file, open_bytes
from dagrig.data.reading.source import RowSource, Source
from dagrig.data.reading.text import line_ends
from dagrig.errors import DagrigError, suggest
from dagrig.services.postgres import catalog
from dagrig.services.postgres.cluster import Cluster
from dagrig.services.postgres.loading import load
from dagrig.services.postgres.script import Statement, statements
from dagrig.services.postgres.sessions import LOGIN, ServerError, Session
from dagrig.services.postgres.sql import bind, literal, quoted
from dagrig.services.postgres.table import TableRows

Sql = str | bytes | os.PathLike[str]
Params = Sequence[Any] | Mapping[str, Any] | None
_CONNECT = re.compile(r'\\c(?:onnect)?\s+(?:"(.+)"|([^\s;-][^\s;]*));?\s*')
_OWNER = re.compile(r'\sOWNER TO (?:"([^"]+)"|(?!current_|session_user)(\w+))\s*\Z', re.IGNORECASE)


class Database:
    """It is created when it is first used."""

    def __init__(self, cluster: Cluster, name: str, root: Path) -> None:
        self.name = name
        self.root = root
        self._cluster = cluster

    def __repr__(self) -> str:
        return f"<Postgres database {self.name}>"

    @property
    def url(self) -> str:
        self._cluster.add_database(self.name)
        server = self._cluster.server
        host, port = server.address
        return f"postgresql://{LOGIN}:{server.password}@{host}:{port}/{quote(self.name, safe='')}"

    def execute(self, sql: Sql, params: Params = None) -> None:
        """Run statements: all or none, unless they manage transactions or cannot run in one. A Path is a file."""
        __tracebackhide__ = True
        self._run(sql, params, want_rows=False)

    def query(self, sql: Sql, params: Params = None) -> list[dict[str, Any]]:
        """The last statement's rows. `params` fill `%s` or `%(name)s`."""
        __tracebackhide__ = True
        return self._run(sql, params, want_rows=True)

    def table(self, name: str, order_by: str | Iterable[str] = ()) -> TableRows:
        """The rows of a table or a view, in order of `order_by`, or else of its primary key."""
        __tracebackhide__ = True
        return TableRows(self, name, [order_by] if isinstance(order_by, str) else list(order_by))

    def load(self, table: str, source: RowSource, **options: Any) -> None:
        """Add the rows of a file or a list of dicts: all or none. A missing table is created, with text columns."""
        __tracebackhide__ = True
        with self.session() as session:
            load(session, table, Source(source, self.root, options))

    def session(self) -> AbstractContextManager[Session]:
        self._cluster.add_database(self.name)
        return self._cluster.sessions.open(self.name)

    def locate(self, session: Session, name: str) -> catalog.Table:
        if table := catalog.find_table(session, name):
            return table
        raise DagrigError(f"The database {self.name!r} has no table {name!r}.{self._hint(session, name)}")

    def elsewhere(self, name: str) -> str:
        """A sentence on another database that has a table of this name, or nothing."""
        for database in self._cluster.databases():
            if database != self.name:
                with self._cluster.sessions.open(database) as session:
                    table = catalog.find_table(session, name)
                if table:
                    call = f"rig.postgres.database({database!r}).table({name!r})"
                    return f" The database {database!r} has a table of that name: use {call}."
        return ""

    def _hint(self, session: Session, name: str) -> str:
        tables = catalog.tables(session)
        names = [table.name if table.on_search_path else str(table) for table in tables]
        last = folded(catalog.name_parts(name)[-1])
        namesakes = [f" There is {str(table)!r}." for table in tables if folded(table.name) == last]
        listing = f" It has: {', '.join(names[:20])}." if names else " It has no tables."
        remedy = " Create it with rig.postgres.execute or rig.postgres.load, or run the DAG that does."
        return self.elsewhere(name) or "".join(namesakes[:3]) or suggest(name, names) or listing + remedy

    def _run(self, sql: Sql, params: Params, want_rows: bool) -> list[dict[str, Any]]:
        label, text = self._read(sql)
        text = text if params is None else bind(text, params)
        script = list(statements(text))
        atomic = len(script) > 1 and not any(statement.needs_autocommit for statement in script)
        rows: list[dict[str, Any]] = []
        with ExitStack() as stack:
            session = stack.enter_context(self.session())
            if atomic:
                session.run("BEGIN")
            for statement in script:
                try:
                    if connect := _CONNECT.fullmatch(statement.text):
                        stack.close()
                        other = Database(self._cluster, connect[1] or connect[2], self.root)
                        session = stack.enter_context(other.session())
                    elif want_rows and statement is script[-1] and not statement.is_command:
                        rows = session.dicts(statement.text)
                    else:
                        self._run_statement(session, statement)
                except DagrigError as error:
                    raise DagrigError(self._explain(error, label, text, statement)) from None
            if atomic:
                session.run("COMMIT")
            elif session.in_transaction:
                raise DagrigError(
                    f"{label} leaves a transaction open, and each call has a session of its own. Add COMMIT; "
                    "or to hold a transaction, connect to rig.postgres.url with a driver."
                )
        return rows

    def _run_statement(self, session: Session, statement: Statement) -> None:
        if statement.is_command:
            if not statement.words.startswith(("\\restrict", "\\unrestrict", "\\set on_error_stop", "\\echo")):
                raise DagrigError("this is a command of psql, not SQL. Remove it; for \\copy, use load().")
        elif statement.data is not None:
            session.copy(statement.text, [statement.data])
        else:
            if statement.words.startswith("alter") and (owner := _OWNER.search(statement.text)):
                role = owner[1] or owner[2].lower()  # a dump names its owners, but does not create them
                if not session.run(f"SELECT FROM pg_catalog.pg_roles WHERE rolname = {literal(role)}"):
                    session.run(f"CREATE ROLE {quoted(role)} SUPERUSER")
            session.run(statement.text)

    def _explain(self, error: DagrigError, label: str, text: str, statement: Statement) -> str:
        at = statement.start + (error.position - 1 if isinstance(error, ServerError) else 0)
        line = text[text.rfind("\n", 0, at) + 1 :].partition("\n")[0].strip()
        hint = ""
        if isinstance(error, ServerError):
            if missing := re.match(r'relation "(.+)" does not exist', str(error)):
                with self.session() as session:
                    hint = self._hint(session, missing[1])
            elif error.context:
                hint = f" ({error.context.splitlines()[0][:200]})"
        if len(text.split()) == 1 and text.lower().endswith(".sql"):
            hint = f" A str is SQL. For a file, pass Path({text!r})."
        return f"{label}, line {1 + line_ends(text[:at])}: {error}{hint}\n    {line[:200]}"

    def _read(self, sql: Sql) -> tuple[str, str]:
        if isinstance(sql, str):
            label, text = "The SQL", sql
        else:
            label, content = (
                ("The SQL", sql) if isinstance(sql, bytes) else (os.fspath(sql), find_file(Path(sql), self.root))
            )
            try:
                with open_bytes(content) as file:
                    text = _with_unix_line_ends(file.read().decode("utf-8-sig"))
            except (UnicodeError, OSError, EOFError) as error:
                raise DagrigError(f"{label} is not text in UTF-8 ({error}). Save it as UTF-8, or pass a str.") from None
        if "\0" in text:
            raise DagrigError(f"{label} has a NUL character. If it is a dump, make it with pg_dump --format=plain.")
        return label, text


def _with_unix_line_ends(text: str) -> str:
    """Where some line ends in a bare LF already, a CR is not the editor's: it is data, inside a literal."""
    return text if text.count("\n") > text.count("\r\n") else text.replace("\r\n", "\n")
