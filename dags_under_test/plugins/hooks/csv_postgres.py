"""A CSV loader without the flaws of `PostgresHook.bulk_load`."""

import io
from contextlib import closing

from airflow.providers.postgres.hooks.postgres import PostgresHook


class CsvPostgresHook(PostgresHook):
    def load_csv(self, table, path, *, delimiter=",", header=True, encoding="utf-8", replace=False):
        """Load the whole file or none of it, and return the number of rows."""
        with open(path, encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline="") as file:
            text = "".join(_quote_end_markers(file))
        delimiter = delimiter.replace("'", "''")
        copy = f"COPY {table} FROM STDIN (FORMAT csv, DELIMITER '{delimiter}', HEADER {bool(header)})"

        with closing(self.get_conn()) as connection, closing(connection.cursor()) as cursor:
            if replace:
                cursor.execute(f"TRUNCATE {table}")
            if hasattr(cursor, "copy_expert"):  # psycopg2
                cursor.copy_expert(copy, io.StringIO(text))
            else:
                with cursor.copy(copy) as stream:
                    stream.write(text)
            connection.commit()
            return cursor.rowcount


def _quote_end_markers(lines):
    r"""Before Postgres 18, an unquoted `\.` on a line of its own ends the COPY, and the rest is lost in silence."""
    in_quotes = False
    for line in lines:
        yield f'"\\."{line[2:]}' if not in_quotes and line.rstrip("\r\n") == "\\." else line
        in_quotes ^= line.count('"') % 2 == 1
