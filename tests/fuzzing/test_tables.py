"""Files made for a table go into that table through plain COPY, and come out as their rows say."""

import io
from contextlib import closing

import psycopg2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dagrig import DagrigError, csv_files

TABLES = """
CREATE TYPE mood AS ENUM ('calm', 'a,b');
CREATE TABLE shops (region text, id int, PRIMARY KEY (region, id));
INSERT INTO shops VALUES ('kr', 1), ('jp', 2);
CREATE TABLE orders (
    id serial PRIMARY KEY, code varchar(8) NOT NULL UNIQUE, country char(2), note text NOT NULL, "Big" bigint,
    small smallint NOT NULL, price numeric(6, 2), any_number numeric, ratio real, weight double precision,
    paid boolean, day date, at timestamp, at_zone timestamptz(0), clock time, token uuid UNIQUE, details jsonb,
    blob bytea, labels text[], feeling mood, address inet, region text NOT NULL, shop int NOT NULL,
    took interval NOT NULL, cost money, opens timetz, counts bigint[], days date[],
    stars int CHECK (stars BETWEEN 1 AND 5), twice int GENERATED ALWAYS AS (stars * 2) STORED,
    FOREIGN KEY (region, shop) REFERENCES shops
);
CREATE TABLE words (word text PRIMARY KEY, amount numeric(3, 1) UNIQUE);
CREATE TABLE users (id serial PRIMARY KEY, email text NOT NULL, nick text, gone bool, made date DEFAULT now());
CREATE UNIQUE INDEX ON users (lower(email));
CREATE UNIQUE INDEX ON users (nick) WHERE NOT gone;
CREATE TABLE hosts (address inet NOT NULL);
"""


@pytest.fixture(autouse=True)
def tables(rig):
    rig.postgres.execute(TABLES)


def copy(rig, table, file):
    header = file.content.decode().splitlines()[0].replace('"', "").split(",")
    columns = ", ".join(f'"{name}"' for name in header)
    with closing(psycopg2.connect(rig.postgres.url)) as connection:
        connection.cursor().copy_expert(f"COPY {table} ({columns}) FROM STDIN CSV HEADER", io.BytesIO(file.content))
        connection.commit()


@settings(max_examples=12, derandomize=True)
@given(file=csv_files(table="orders", values={"stars": [1, 5, None]}))
def test_types_lengths_nulls_and_keys(rig, file):
    copy(rig, "orders", file)

    rig.postgres.table("orders").assert_matches(file.rows)


@settings(max_examples=8, derandomize=True)
@given(data=st.data())
def test_a_table_that_the_test_holds(rig, data):
    words = rig.postgres.table("words")
    file = data.draw(csv_files(words))

    copy(rig, "words", file)

    words.assert_matches(file.rows)


@settings(max_examples=8, derandomize=True)
@given(file=csv_files(["Nick", "email", "gone"], table="users"))
def test_some_of_a_tables_columns_and_indexes_on_expressions(rig, file):
    copy(rig, "users", file)

    assert file.content.replace(b'"', b"").startswith(b"nick,email,gone")
    rig.postgres.table("users").assert_matches(file.rows, ignore=["id", "made"])


def test_an_unknown_type_asks_for_values(rig):
    with pytest.raises(DagrigError, match=r"type inet.*values=\{'address': \[...\]\}"):
        csv_files(rig.postgres.table("hosts"))


def test_an_empty_parent_table_asks_for_rows(rig):
    rig.postgres.execute("DELETE FROM shops")

    with pytest.raises(DagrigError, match="refers to a table that has no rows"):
        csv_files(rig.postgres.table("orders"))
