"""Tells which kind of server a name stands for."""

import re

from dagrig.adopt.findings import Evidence

_WORDS = {
    "postgres": {"postgres", "postgresql", "pg", "psql", "psycopg", "psycopg2", "asyncpg", "pg8000"},
    "mongo": {"mongo", "mongodb", "pymongo"},
    "sftp": {"sftp", "ssh", "paramiko", "asyncssh", "pysftp"},
    "http": {"http", "https"},
    "files": {"fs", "filesystem"},
}
_OTHER_SYSTEMS = {
    *("aws", "azure", "bigquery", "databricks", "ftp", "gcp", "gcs", "kafka", "mssql", "mysql", "oracle", "redis"),
    *("redshift", "s3", "slack", "smtp", "snowflake", "spark", "sqlite", "telegram", "trino", "google", "wasb"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")


def kind_in(name: str) -> str:
    """The system that an id, keyword, class or module names, or "". "aws_postgres" is a Postgres."""
    words = [word.lower() for word in _WORD.findall(name.replace("MySql", "Mysql").replace("MsSql", "Mssql"))]
    ours = (kind for word in words for kind, spellings in _WORDS.items() if word in spellings)
    return next(ours, "") or next((word for word in words if word in _OTHER_SYSTEMS), "")


def kind_of_type(conn_type: str) -> str:
    return kind_in(conn_type) or conn_type


def kind_of_use(conn_id: str, keyword: str, callee: str, imports: frozenset[str]) -> tuple[str, Evidence]:
    """The kind of a connection that is passed as `keyword` to `callee`, a dotted name, in a file with `imports`."""
    module, _, name = callee.rpartition(".")
    provider = module.removeprefix("airflow.providers.").partition(".")[0] if ".providers." in module else ""
    if kind := kind_in(keyword) or kind_in(name) or kind_in(module):
        return kind, Evidence.USED
    if provider not in ("", "common", "standard"):
        return provider, Evidence.USED
    if kind := kind_in(conn_id):
        return kind, Evidence.NAMED
    drivers = {kind_in(each) for each in imports} & {"postgres", "mongo", "sftp"}
    if "sql" in callee.lower() or (not drivers and "sqlalchemy" in imports):
        return "postgres", Evidence.HINTED
    if len(drivers) == 1:
        return drivers.pop(), Evidence.HINTED
    if not drivers and imports & {"requests", "httpx", "aiohttp"}:
        return "http", Evidence.HINTED
    return "", Evidence.NONE
