"""A Postgres server, as a test uses it."""

from dagrig.services.postgres.service import Postgres

__all__ = ["Postgres"]
