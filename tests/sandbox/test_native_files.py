"""These libraries open files in C. They are too large to install in every environment."""

import importlib
import os

import pytest

pytestmark = pytest.mark.slow

# A library, how it writes one row to a path, and how it reads the rows.
FORMATS = {
    "duckdb sql": (
        "duckdb",
        lambda m, p: m.connect().execute(f"copy (select '/tmp/a' a) to '{p}' (format parquet)"),
        lambda m, p: m.sql(f"from read_parquet(['{p}']) where length(a) = 6").fetchall(),
    ),
    "duckdb parameters": (
        "duckdb",
        lambda m, p: m.sql("select '/tmp/a' a").write_csv(p),
        lambda m, p: m.execute(
            "select ?, '?' from read_csv(?, header = true) where a = ?", [1, p, "/tmp/a"]
        ).fetchall(),
    ),
    "duckdb calls": ("duckdb", lambda m, p: m.sql("select 1 a").write_csv(p), lambda m, p: m.read_csv(p)),
    "duckdb file": (
        "duckdb",
        lambda m, p: m.connect(p).execute("create table t as select 1").close(),
        lambda m, p: m.connect(database=p, read_only=True).execute("from t").fetchall(),
    ),
    "lxml": ("lxml.etree", lambda m, p: m.XML("<a><b/></a>").getroottree().write(p), lambda m, p: m.parse(p).getroot()),
    "pandas parquet": ("pandas", lambda m, p: m.DataFrame({"a": [1]}).to_parquet(p), lambda m, p: m.read_parquet(p)),
    "pandas partitions": (
        "pandas",
        lambda m, p: m.DataFrame({"a": [1], "b": [1]}).to_parquet(p, partition_cols=["b"]),
        lambda m, p: m.read_parquet(p),
    ),
    "pyarrow parquet": ("pyarrow.parquet", lambda m, p: m.write_table(table(), p), lambda m, p: m.read_table(p)),
    "pyarrow csv": ("pyarrow.csv", lambda m, p: m.write_csv(table(), p), lambda m, p: m.read_csv(p)),
    "polars csv": ("polars", lambda m, p: m.DataFrame({"a": [1]}).write_csv(p), lambda m, p: m.read_csv(p)),
    "polars lazy": (
        "polars",
        lambda m, p: m.LazyFrame({"a": [1]}).sink_parquet(p),
        lambda m, p: m.scan_parquet(p).collect(),
    ),
}


def table():
    return importlib.import_module("pyarrow").table({"a": [1]})


@pytest.mark.parametrize(("library", "write", "read"), FORMATS.values(), ids=FORMATS)
def test_private_paths_work_and_others_are_refused(make_sandbox, root, library, write, read):
    (root / "data").mkdir()
    module = importlib.import_module(library)

    with make_sandbox(paths={"./data": ""}).inside():
        write(module, f"{root}/data/out")
        assert len(read(module, f"{root}/data/out")) == 1
        with pytest.raises(PermissionError):
            write(module, f"{root}/out")

    assert (os.listdir(root / "data"), sorted(os.listdir(root))) == ([], ["dags", "data"])


def test_duckdb_still_finds_the_callers_tables(sandbox):
    import duckdb

    rows = table()

    with sandbox.inside():
        assert duckdb.sql("from rows").fetchall() == duckdb.connect().execute("from rows").fetchall() == [(1,)]
    assert len(rows) == 1
