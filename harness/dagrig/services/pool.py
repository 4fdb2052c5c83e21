"""A session's services: each starts when it is first needed, and is reset between tests."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pkgutil import resolve_name
from threading import Thread

from dagrig.backends.server import ADMINISTRATORS, Server
from dagrig.config import Settings, kind_of
from dagrig.errors import DagrigError, needs_extra
from dagrig.services.base import Service, Timeline

_SERVICES = {"postgres": "postgres:Postgres", "mongo": "mongo:Mongo", "sftp": "sftp:Sftp"}


class _Launch(Thread):
    """A server that is starting, or has started."""

    def __init__(self, server: Server) -> None:
        super().__init__(name=f"dagrig-start-{server.kind}", daemon=True)
        self.server = server
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        try:
            self.server.start()
        except Exception as error:
            self.error = error

    def died(self) -> bool:
        return not (self.is_alive() or self.error or self.server.running())


class Pool:
    def __init__(self, settings: Settings, timeline: Timeline) -> None:
        self.used: dict[str, Service] = {}
        self.discarded: set[str] = set()  # whose servers died, or could not be cleaned
        self._settings = settings
        self._timeline = timeline
        self._launches: dict[str, _Launch] = {}
        self._services: dict[str, Service] = {}
        timeline.followers.append(self._follow_clock)

    def get(self, name: str) -> Service:
        """The service of that name, started if need be. It is reset when the test ends."""
        if name not in self.used:
            if name in self._launches and self._launches[name].died():
                self._discard(name)
            if name not in self._services:
                self._services[name] = self._open(name)
            self.used[name] = self._services[name]
            self.used[name].follow_clock(self._timeline.offset)
        return self.used[name]

    def prestart(self, names: Iterable[str]) -> None:
        """Start servers in the background. One that fails says so when it is asked for."""
        for name in names:
            if kind_of(name) in ADMINISTRATORS and name not in self._launches:
                with suppress(DagrigError, ImportError):
                    self._launches[name] = _Launch(self._server(name))

    def wait(self) -> None:
        """Until the servers are up, and no thread or connection of ours is open: then it is safe to fork."""
        for launch in self._launches.values():
            launch.join()
        for service in self._services.values():
            service.close()

    def check(self) -> None:
        """Raise if a server that this test used has died. The next test gets a new one."""
        for name, service in self.used.items():
            if not service.server.running():
                log = service.server.log()
                self._discard(name)
                raise DagrigError(f"The {name} server died. The next test gets a new one. The end of its log:\n{log}")

    def check_clocks(self) -> None:
        for service in self.used.values():
            service.check_clock()

    def unfired(self) -> list[str]:
        """This test's faults that never fired."""
        return [fault for service in self.used.values() for fault in service.faults.unfired()]

    def checkpoint(self) -> Callable[[], None]:
        """What restores the data and faults of this test's services. One that is first used later is reset."""
        saved = {service: (service.checkpoint(), service.faults.checkpoint()) for service in self.used.values()}

        def restore() -> None:
            for service in self.used.values():
                for step in saved.get(service, [service.reset]):
                    step()

        return restore

    def release(self) -> None:
        """End a test: reset what it used."""
        for name, service in list(self.used.items()):
            try:
                service.reset()
            except Exception:  # dead, or changed beyond repair: a new server is as clean
                self._discard(name)
        self.used.clear()

    def close(self) -> None:
        """Stop the servers, all at once. A forked child stops only those that it started."""
        for service in self._services.values():
            service.close()
        servers = [launch.server for launch in self._launches.values()]
        stops = [Thread(target=server.stop, name=f"dagrig-stop-{server.kind}") for server in servers]
        for stop in stops:
            stop.start()
        for stop in stops:
            stop.join()
        self._launches.clear()
        self._services.clear()
        self.used.clear()

    def _follow_clock(self, offset: float) -> None:
        for service in list(self.used.values()):
            service.follow_clock(offset)

    def _open(self, name: str) -> Service:
        kind = kind_of(name)
        with needs_extra(kind), self._timeline.paused():
            if name not in self._launches:
                self._launches[name] = _Launch(self._server(name))
            target = "mongo_mock:MockMongo" if self._mocked(kind) else _SERVICES[kind]
            service_class: type[Service] = resolve_name(f"dagrig.services.{target}")
            launch = self._launches[name]
            launch.join()
            if launch.error:
                self._discard(name)
                raise launch.error
        return service_class(name, launch.server, self._settings, self._timeline)

    def _server(self, name: str) -> Server:
        kind = kind_of(name)
        if self._mocked(kind):
            return Server(kind)
        server: Server = resolve_name(f"dagrig.backends.{self._settings.backend}:server")(
            name, kind, self._settings.versions.get(kind, "")
        )
        return server

    def _mocked(self, kind: str) -> bool:
        return kind == "mongo" and self._settings.mongo_mock

    def _discard(self, name: str) -> None:
        self.discarded.add(name)
        self.used.pop(name, None)
        if service := self._services.pop(name, None):
            service.close()
        self._launches.pop(name).server.stop()
