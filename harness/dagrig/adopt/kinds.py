"""Tells which kind of server a name stands for."""

import re

PORTS = {"postgres": 5432, "mongo": 27017, "sftp": 22}  # of the servers that a test can have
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
