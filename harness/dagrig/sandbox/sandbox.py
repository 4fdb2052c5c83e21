"""What one test's DAG code sees of the machine: its own disk, addresses and environment."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import current_thread, main_thread
from types import ModuleType
from typing import Any

from dagrig.backends.server import SshServer
from dagrig.config import Binding, Settings, kind_of
from dagrig.errors import DagrigError, needs_extra
from dagrig.hooks.disk import READ_ONLY
from dagrig.hooks.install import install
from dagrig.hooks.sockets import forget_names
from dagrig.hooks.state import here, placed, process
from dagrig.sandbox.addresses import Addresses, canonical
from dagrig.sandbox.clock.clock import Clock
from dagrig.sandbox.environment import Environment
from dagrig.sandbox.files import Files
from dagrig.sandbox.guard import Guard
from dagrig.sandbox.refusals import Refusal, Refusals, Refused
from dagrig.services.base import Service
from dagrig.services.http import Http
from dagrig.services.pool import Pool
from dagrig.workspace import remove

__all__ = ["Sandbox", "install"]


class Sandbox:
    """It creates `folder`, and removes it. The paths in `own` stay as they are, and can be written."""

    def __init__(
        self, settings: Settings, folder: Path, pool: Pool, clock: Clock, own: Iterable[Path | None] = ()
    ) -> None:
        install()
        self._folder, self._settings, self._pool = folder.resolve(), settings, pool
        self._folder.mkdir(parents=True, exist_ok=True)
        self._file_times = clock.file_times
        self._file_times.begin_test(self._folder / "stamp")
        self._refusals = Refusals(settings.root)
        self._addresses = Addresses(settings, pool, self._site, self._refusals)
        self.files = Files(self._folder / "disk", clock, settings, [self._folder, *filter(None, own)])
        self._guard = Guard(settings, self._folder, self.files.disk, self._addresses, self._refusals, clock)
        self._environment = Environment(settings, self.files.disk.root)
        self._other_folder = ""  # the working folder of the side that the main thread is not on
        if settings.mongo_mock:
            with needs_extra("mongo"):
                from dagrig.services.mongo_mock import MockMongo
            MockMongo.intercept(self._server_at)

    @property
    def http(self) -> Http:
        return self._site("http")

    @property
    def services(self) -> Mapping[str, Service | Files | Http]:
        """Those that the test has used."""
        return {**self._pool.used, **self._addresses.sites, "files": self.files}

    def service(self, name: str) -> Service | Files | Http:
        kind = kind_of(name)
        if kind == "files":
            if name != kind:
                raise DagrigError(f'There is no {name!r}: a DAG has one local disk, "files".')
            return self.files
        with self.outside(), self._addresses.lock:
            return self._site(name) if kind == "http" else self._pool.get(name)

    def connection(self, binding: Binding) -> dict[str, Any]:
        """The Airflow fields that a DAG is given. With no service they are the binding's, and admit nothing."""
        if binding.service is None:
            return dict(binding.fields)
        with self.outside(), self._addresses.lock:
            service = self.service(binding.service)
            fields = service.connection(**binding.fields)
            if not isinstance(service, Files) and "host" not in binding.fields:
                fields["host"] = self._addresses.alias(binding.service, service.address[1])
            self._show_keys()
            return fields

    def route(self, address: str, binding: Binding) -> None:
        self._addresses.route(address, binding)

    @property
    def task(self) -> str | None:
        """The task that has the main thread, for messages."""
        return self._refusals.task

    @task.setter
    def task(self, name: str | None) -> None:
        self._refusals.task = name

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Around importing or running DAG code. The threads that it starts stay inside."""
        with nullcontext() if process.visit else self._visit(), self._moved(inside=True):
            yield

    def outside(self) -> AbstractContextManager[None]:
        """Around dagrig's or the test's own work during a run: real paths, addresses and environment."""
        return self._moved(inside=False)

    def take_refusals(self) -> list[Refusal]:
        """What was refused since it was last taken or raised."""
        return self._refusals.take()

    def raise_refusals(self) -> None:
        __tracebackhide__ = True
        if refusals := self.take_refusals():
            raise Refused(refusals) from None

    def checkpoint(self) -> Callable[[], None]:
        """What restores the files, URLs, routes and environment, any number of times. Servers are not included."""
        routes, sites = dict(self._addresses.routes), dict(self._addresses.sites)
        variables = dict(self._environment.own)
        restores = [self.files.checkpoint(), self._file_times.checkpoint()]
        restores += [site.checkpoint() for site in sites.values()]

        def restore() -> None:
            self._addresses.routes, self._environment.own = dict(routes), dict(variables)
            for name in self._addresses.sites.keys() - sites.keys():
                self._addresses.sites[name].reset()
            for action in restores:
                action()
            self.take_refusals()

        return restore

    def close(self) -> None:
        self._guard.close()
        for site in self._addresses.sites.values():
            site.close()
        self._forget_private_modules()
        forget_names()
        remove(self._folder)

    @contextmanager
    def _visit(self) -> Iterator[None]:
        self._other_folder = self.files.disk.root + self.files.working_folder
        Path(self._other_folder).mkdir(parents=True, exist_ok=True)  # an earlier run may have removed it
        self._show_keys()
        with self._environment.applied():
            process.guard, process.visit = self._guard, object()
            try:
                yield
            finally:
                process.visit = None

    @contextmanager
    def _moved(self, inside: bool) -> Iterator[None]:
        """The process has one working folder, which follows the main thread."""
        moves = process.visit and inside != here.inside and current_thread() is main_thread()
        with placed(inside=False):
            if moves:
                self._swap_folders()
            try:
                with placed(inside):
                    yield
            finally:
                if moves:
                    self._swap_folders()

    def _swap_folders(self) -> None:
        target, self._other_folder = self._other_folder, "/"
        with suppress(OSError):  # either may have been removed
            self._other_folder = os.getcwd()
        with suppress(OSError):
            os.chdir(target)

    def _show_keys(self) -> None:
        """A connection's key file lies in its server's folder, under /tmp."""
        for service in list(self._pool.used.values()):
            if isinstance(service.server, SshServer):
                self.files.disk.add(str(service.server.keys), READ_ONLY)

    def _server_at(self, host: str, port: int) -> object:
        if not here.inside:
            return None
        with self.outside():
            return self._addresses.server_at(canonical(host), port)

    def _site(self, name: str) -> Http:
        sites = self._addresses.sites
        if name not in sites:
            sites[name] = Http(name, self.files.disk, self._settings.root, partial(self._refusals.add, "url"))
        return sites[name]

    def _forget_private_modules(self) -> None:
        """The next test has other files at these paths."""
        is_private = self.files.disk.is_private
        folders = [folder for folder in list(sys.path_importer_cache) if is_private(folder)]
        for folder in folders:
            del sys.path_importer_cache[folder]
        for name, module in list(sys.modules.items()) if folders else ():
            if type(module) is ModuleType and is_private(vars(module).get("__file__") or ""):
                del sys.modules[name]
