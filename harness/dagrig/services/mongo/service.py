"""`rig.mongo`."""

import atexit
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from bson import json_util
from pymongo import MongoClient
from pymongo.collection import Collection

from dagrig.backends.server import Server
from dagrig.config import Settings
from dagrig.data.dataset import Dataset, TextRow
from dagrig.data.reading.source import RowSource, Source
from dagrig.errors import DagrigError
from dagrig.services.base import Service, Timeline, extra_of
from dagrig.services.mongo.collection import CollectionRows
from dagrig.services.mongo.loading import load

_NAME = re.compile(r'[^/\\. "$\0]{1,63}\.[^$\0.]+(?:\.[^$\0.]+)*')
_SERVERS_OWN = re.compile(r"local\.startup_log$|[^.]+\.system\.")
_CANONICAL = json_util.CANONICAL_JSON_OPTIONS.with_options(uuid_representation=4)
_Saved = tuple[dict[str, Any], list[dict[str, Any]], list[Any]]  # a collection's options, indexes and documents


class Mongo(Service):
    def __init__(self, name: str, server: Server, settings: Settings, timeline: Timeline) -> None:
        super().__init__(name, server, settings, timeline)
        default = settings.connections["mongo_default"]
        self._database: str = (default.service == name and default.fields.get("schema")) or "test"
        self._clients: dict[str, MongoClient[Any]] = {}
        self._passwords: dict[tuple[str, str], str] = {}

    @property
    def url(self) -> str:
        host, port = self.server.address
        return f"mongodb://{self.server.login}:{self.server.password}@{host}:{port}/{self._database}?authSource=admin"

    @property
    def client(self) -> MongoClient[Any]:
        """For this test. It may be closed."""
        return self._client("test")

    def load(self, collection: str, source: RowSource, **options: Any) -> None:
        """Insert the documents of a CSV, JSON or JSON Lines file, or a list of dicts, into "db.collection"."""
        __tracebackhide__ = True
        load(self._collection(collection), Source(source, self.settings.root, options), raw=self.server.real)

    def collection(self, name: str) -> CollectionRows:
        """The documents of "db.collection". A name with no dot is in the database of `mongo_default`."""
        __tracebackhide__ = True
        self._collection(name)
        return CollectionRows(name, self.settings.root, partial(self._collection, name), lambda: list(self._listing()))

    def datasets(self) -> Iterator[Dataset]:
        for name, options in self._listing().items():
            is_view = "viewOn" in options
            traits = {f"option {key}": json_util.dumps(value) for key, value in options.items()}
            for index in () if is_view else self._indexes(name):
                traits[f"index {index['name']}"] = json_util.dumps({key: index[key] for key in sorted(index)})
            rows = ().__iter__ if is_view else partial(self._as_text, name)
            yield Dataset("collection", name, {}, ("_id",), rows, traits)

    def checkpoint(self) -> Callable[[], None]:
        saved: dict[str, _Saved] = {}
        for name, options in self._listing().items():
            collection, is_view = self._collection(name), "viewOn" in options
            saved[name] = (options, [], []) if is_view else (options, self._indexes(name), list(collection.find()))
        return partial(self._restore, saved, self._accounts())

    def _restore(self, saved: dict[str, _Saved], accounts: set[tuple[str, str, str]]) -> None:
        """Emptying a collection is much quicker than making it again, so one whose definition is unchanged stays."""
        present = self._listing()
        for name, options in list(present.items()):
            plain = name in saved and not options and saved[name][:2] == (options, self._indexes(name))
            if plain:
                self._collection(name).delete_many({})
            else:
                self._collection(name).drop()
                del present[name]
        for name, (options, indexes, documents) in saved.items():
            collection = self._collection(name)
            if name not in present:
                collection.database.create_collection(collection.name, **options)
                for index in indexes:
                    collection.create_index(index["key"], **{key: index[key] for key in index.keys() - {"key", "v"}})
            if documents:
                collection.insert_many(documents, bypass_document_validation="validator" in options)
        self._drop_accounts(self._accounts() - accounts)

    def _connection(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """A driver seeks the login in the URL's database, or in admin if there is none, so it is made in both."""
        database = fields.get("schema") or self._database
        login = fields.get("login") or self.server.login
        password = (login != self.server.login and fields.get("password")) or self.server.password
        for home in {"admin", database, extra_of(fields).get("authSource", "admin")}:
            if (home, login) != ("admin", self.server.login) and self._passwords.get((home, login)) != password:
                self._add_user(home, login, str(password))
                self._passwords[home, login] = password
        return {"conn_type": "mongo", "schema": database}

    def _wipe(self) -> None:
        client = self._client("own")
        if self.server.real and client.admin.command("currentOp").get("fsyncLock"):
            raise DagrigError("The server is locked against writes.")  # the pool replaces it
        for name in self._listing():
            if name.startswith(("admin.", "config.", "local.")):
                self._collection(name).drop()
        for database in set(client.list_database_names()) - {"admin", "config", "local"}:
            client.drop_database(database)
        self._drop_accounts(self._accounts() - {("User", "admin", self.server.login)})
        if tests_client := self._clients.pop("test", None):
            tests_client.close()

    def _disconnect(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()
        # At exit pymongo waits up to half a second for the daemon threads of clients that are already closed.
        atexit.unregister(getattr(sys.modules.get("pymongo.synchronous.monitor"), "_shutdown_resources", print))

    def _client(self, whose: str) -> MongoClient[Any]:
        if whose not in self._clients or getattr(self._clients[whose], "_closed", False) is True:
            self._clients[whose] = self._open_client()
        return self._clients[whose]

    def _open_client(self) -> MongoClient[Any]:
        return MongoClient(
            self.url,
            directConnection=True,
            uuidRepresentation="standard",
            datetime_conversion="DATETIME_AUTO",
            serverSelectionTimeoutMS=5000,
        )

    def _collection(self, name: str) -> Collection[Any]:
        full = name if "." in name else f"{self._database}.{name}"
        if not _NAME.fullmatch(full):
            raise DagrigError(f'{name!r} is not a name that MongoDB allows. Write it as "database.collection".')
        database, _, collection = full.partition(".")
        return self._client("own")[database][collection]

    def _listing(self) -> dict[str, dict[str, Any]]:
        """The options of each collection and view, by full name."""
        names = sorted(self._client("own").list_database_names())
        found = {
            f"{database}.{name}": options
            for database in names
            for name, options in sorted(self._options(database).items())
        }
        return {name: options for name, options in found.items() if not _SERVERS_OWN.match(name)}

    def _options(self, database: str) -> dict[str, dict[str, Any]]:
        return {entry["name"]: entry["options"] for entry in self._client("own")[database].list_collections()}

    def _indexes(self, name: str) -> list[dict[str, Any]]:
        found = self._collection(name).index_information()
        return [{"name": index, **details} for index, details in found.items() if index != "_id_"]

    def _as_text(self, name: str) -> Iterator[TextRow]:
        for document in self.collection(name):
            yield {
                key: json_util.dumps(value, json_options=_CANONICAL, ensure_ascii=False)
                for key, value in document.items()
            }

    def _accounts(self) -> set[tuple[str, str, str]]:
        admin = self._client("own").admin
        users = {("User", user["db"], user["user"]) for user in admin["system.users"].find()}
        return users | {("Role", role["db"], role["role"]) for role in admin["system.roles"].find()}

    def _add_user(self, database: str, login: str, password: str) -> None:
        """It may do anything, unless the test made it: then only its password is set."""
        run = self._client("own")[database].command
        if ("User", database, login) in self._accounts():
            run("updateUser", login, pwd=password)
        else:
            run("createUser", login, pwd=password, roles=[{"role": "root", "db": "admin"}])

    def _drop_accounts(self, accounts: set[tuple[str, str, str]]) -> None:
        for kind, database, name in accounts:
            self._client("own")[database].command(f"drop{kind}", name)
            self._passwords.pop((database, name), None)
