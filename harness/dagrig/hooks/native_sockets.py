"""Libraries whose C code opens sockets itself. Each is patched when it is imported, and never before."""

from __future__ import annotations

import os
import re
from functools import partial
from typing import Any

from . import mongo_clock
from .patching import Function, patch, when_imported
from .paths import real
from .state import here, process

# Clients that cannot be steered, and their functions that connect. They are refused unless allowed by name.
UNHELD = {
    "MySQLdb": ("connect", "Connect", "Connection"),
    "adbc_driver_postgresql.dbapi": ("connect",),
    "connectorx": ("read_sql",),
    "cx_Oracle": ("connect",),
    "grpc": ("insecure_channel", "secure_channel"),
    "grpc.aio": ("insecure_channel", "secure_channel"),
    "mysql.connector": ("connect",),
    "pymssql": ("connect",),
    "pyodbc": ("connect",),
}


def install() -> None:
    for name, adapt in _ADAPTERS.items():
        when_imported(name, adapt)
    for name in UNHELD:
        when_imported(name, _unheld)


def _steered(parameters: dict[str, Any], error: type[Exception]) -> dict[str, str]:
    from .libpq import steer

    try:
        return steer(parameters, os.environ, process.guard.resolve)
    except PermissionError as refusal:
        raise error(refusal.strerror) from None


def _psycopg2(psycopg2: Any) -> None:
    @patch(psycopg2, "_connect")
    def _(connect: Function, dsn: str, *args: Any, **kwargs: Any) -> Any:
        if here.inside:
            changes = _steered(psycopg2.extensions.parse_dsn(dsn), psycopg2.OperationalError)
            dsn = psycopg2.extensions.make_dsn(dsn, **changes)
        return connect(dsn, *args, **kwargs)


def _psycopg(psycopg: Any) -> None:
    def adapt(kind: Any) -> None:
        original = kind._get_connection_params.__func__

        def parameters(cls: type, /, conninfo: str, **kwargs: Any) -> Any:
            if here.inside:
                kwargs |= _steered(psycopg.conninfo.conninfo_to_dict(conninfo, **kwargs), psycopg.OperationalError)
            return original(cls, conninfo, **kwargs)

        kind._get_connection_params = classmethod(parameters)

    adapt(psycopg.Connection)
    adapt(psycopg.AsyncConnection)


def _pymongo(pymongo: Any) -> None:
    """It connects in the background, and would wait half a minute for an address that was refused at once."""

    @patch(pymongo.MongoClient, "__init__")
    def _(init: Function, client: Any, host: Any = None, port: Any = None, *args: Any, **kwargs: Any) -> None:
        if here.inside and isinstance(host, (str, type(None))):
            seed = re.match(r"(mongodb(\+srv)?://(?:[^/]*@)?)?([\w.-]+)(?::(\d+))?(?=$|[/?,])", host or "localhost")
            if seed and (seed[2] or kwargs.get("connect", True)):
                try:
                    if seed[2] and not process.guard.look_up(seed[3], 27017):  # the rig's names have no SRV records
                        host = seed.string.replace("mongodb+srv", "mongodb", 1)
                    process.guard.admit(seed[3], int(seed[4] or port or 27017))
                except PermissionError:
                    host = host and host.replace("mongodb+srv", "mongodb", 1)
                    kwargs = {key: value for key, value in kwargs.items() if key.lower() != "serverselectiontimeoutms"}
                    kwargs["serverSelectionTimeoutMS"] = 1
        if here.inside:
            kwargs["event_listeners"] = [*(kwargs.get("event_listeners") or ()), mongo_clock.listener(pymongo)]
        init(client, host, port, *args, **kwargs)


def _ssl(ssl: Any) -> None:
    @patch(ssl.SSLContext, "wrap_socket", "wrap_bio")
    def _(wrap: Function, context: Any, *args: Any, **kwargs: Any) -> Any:
        host = kwargs.get("server_hostname")
        if here.inside and host and (authority := process.guard.authority(os.fsdecode(host))):
            context.load_verify_locations(cadata=authority)
        return wrap(context, *args, **kwargs)

    @patch(ssl.SSLContext, "load_verify_locations", "load_cert_chain")
    def _(load: Function, context: Any, *args: Any, **kwargs: Any) -> Any:
        files = {key: real(value) for key, value in kwargs.items() if key.endswith(("file", "path"))}
        return load(context, *map(real, args[:2]), *args[2:], **(kwargs | files))


def _uvloop(uvloop: Any) -> None:
    """libuv opens its own sockets, so DAG code gets asyncio's loop instead."""
    import asyncio

    create = uvloop.Loop.__new__
    uvloop.Loop.__new__ = lambda cls: asyncio.SelectorEventLoop() if here.inside else create(cls)
    patch(uvloop, "run")(lambda run, main, **options: asyncio.run(main) if here.inside else run(main, **options))


def _aiohttp(resolver: Any) -> None:
    """With aiodns installed, it would look names up in C."""

    @patch(resolver.AsyncResolver, "resolve")
    def _(resolve: Function, instance: Any, *args: Any, **kwargs: Any) -> Any:
        return (
            resolver.ThreadedResolver().resolve(*args, **kwargs) if here.inside else resolve(instance, *args, **kwargs)
        )


def _unheld(module: Any) -> None:
    patch(module, *UNHELD[module.__name__])(partial(_if_allowed, module.__name__.partition(".")[0]))


def _if_allowed(library: str, connect: Function, /, *args: Any, **kwargs: Any) -> Any:
    if here.inside:
        process.guard.check("library", library)
    return connect(*args, **kwargs)


_ADAPTERS = {
    "aiohttp.resolver": _aiohttp,
    "psycopg": _psycopg,
    "psycopg2": _psycopg2,
    "pymongo": _pymongo,
    "ssl": _ssl,
    "uvloop": _uvloop,
}
