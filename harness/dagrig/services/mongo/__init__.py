"""A MongoDB server, as a test uses it."""

from dagrig.services.mongo.service import Mongo

__all__ = ["Mongo"]
