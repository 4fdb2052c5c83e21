"""`--dagrig-mongo=mock`: mongomock in place of a server."""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ClassVar, cast
from weakref import WeakValueDictionary

import mongomock
from mongomock.collection import BulkOperationBuilder
from mongomock.store import ServerStore
from pymongo import MongoClient

from dagrig.backends.server import Server
from dagrig.config import Settings
from dagrig.services.base import Timeline
from dagrig.services.mongo import Mongo

_URL = re.compile(
    r"(?:mongodb(?:\+srv)?://(?:(?P<login>[^/]*)@)?)?(?P<host>[^:/?,]*)(?::(?P<port>\d+))?[^/]*(?P<path>[^?]*)"
)


class MockMongo(Mongo):
    _by_login: ClassVar["WeakValueDictionary[str, MockMongo]"] = WeakValueDictionary()
    _by_address: ClassVar[Callable[[str, int], object]] = staticmethod(lambda host, port: None)

    def __init__(self, name: str, server: Server, settings: Settings, timeline: Timeline) -> None:
        super().__init__(name, server, settings, timeline)
        self._store = ServerStore()  # type: ignore[no-untyped-call]
        self._by_login[f"{server.login}:{server.password}"] = self
        _install()

    @classmethod
    def intercept(cls, service_at: Callable[[str, int], object]) -> None:
        """From now on, a MongoClient for an address at which `service_at` finds a mock is a client of that mock."""
        cls._by_address = staticmethod(service_at)
        _install()

    @classmethod
    def client_for(cls, host: Any = None, port: int | None = None, *_: Any, **options: Any) -> Any:
        """Takes the arguments of MongoClient. None if they do not lead to a mock."""
        url = _URL.match((host[0] if isinstance(host, list | tuple) else host) or "localhost")
        assert url  # every part is optional
        service = cls._by_login.get(url["login"] or "") or cls._by_address(
            url["host"], int(url["port"] or port or 27017)
        )
        if not isinstance(service, MockMongo):
            return None
        return mongomock.MongoClient(
            f"mongodb://{service.server.address[0]}{url['path']}",
            tz_aware=options.get("tz_aware", False),
            _store=service._store,
        )

    def _open_client(self) -> MongoClient[Any]:
        return cast(MongoClient[Any], self.client_for(self.url))

    def _add_user(self, database: str, login: str, password: str) -> None:
        """A mock lets anyone in."""


@cache
def _install() -> None:
    """Changes the class itself, so that it does not matter how, or how early, it was imported."""

    def new(cls: type, *args: Any, **options: Any) -> Any:
        mock = MockMongo.client_for(*args, **options)
        return object.__new__(cls) if mock is None else mock

    MongoClient.__new__ = staticmethod(new)  # type: ignore[method-assign]
    for name in "add_update", "add_replace":
        setattr(BulkOperationBuilder, name, _without_sort(getattr(BulkOperationBuilder, name)))


def _without_sort(add: Callable[..., None]) -> Callable[..., None]:
    """Since 4.11, pymongo passes `sort=None` to bulk writes, and mongomock 4.3 does not know that argument."""

    @wraps(add)
    def added(*args: Any, **options: Any) -> None:
        add(*args, **{key: value for key, value in options.items() if key != "sort" or value is not None})

    return added
