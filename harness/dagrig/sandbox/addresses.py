"""Where each host and port that DAG code names leads."""

import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from threading import RLock

import psutil

from dagrig.config import Binding, Settings, kind_of
from dagrig.errors import DagrigError
from dagrig.hooks.native_files import FETCH_URLS
from dagrig.hooks.native_sockets import UNHELD
from dagrig.hooks.sockets import LOOPBACK, is_number, stand_in_for
from dagrig.hooks.state import process
from dagrig.sandbox.own_listeners import Place, listeners_of, own_listeners
from dagrig.sandbox.programs.names import NETWORK_PROGRAMS
from dagrig.sandbox.refusals import Refusals
from dagrig.services.base import Service
from dagrig.services.http import Http
from dagrig.services.pool import Pool

Address = tuple[str, int]

_ALIAS = re.compile(r"[a-z0-9-]+\.dagrig\.localhost")
_USUAL_PORTS = {"postgres": (5432,), "mongo": (27017,), "sftp": (22,), "http": (80, 443)}
_THIS_MACHINE = ("localhost", LOOPBACK, "::1", "0.0.0.0", "::", "", f"::ffff:{LOOPBACK}")
_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.*-]+))(?::(\d{1,5}))?")
_NOT_HOSTS = {name.lower().partition(".")[0] for name in (*NETWORK_PROGRAMS, *UNHELD, *FETCH_URLS)}


class Addresses:
    """In order: a route, a URL that is served, the test's own servers and listeners, `allow`. All else is refused."""

    def __init__(self, settings: Settings, pool: Pool, web: Callable[[str], Http], refusals: Refusals) -> None:
        self.routes: dict[Address, Binding] = {}
        self.sites: dict[str, Http] = {}
        allowed = [_split(entry, "[tool.dagrig] allow") for entry in settings.allow if entry[:1] not in "/$"]
        self.allowed = [(host, port) for host, port in allowed if port or host not in _NOT_HOSTS]
        self.granted: set[Address] = set()  # where DAG code has been told to connect
        self.workers: set[psutil.Process] = set()  # with the processes that they have left behind
        self.lock = RLock()  # drivers dial from threads of their own, and the pool is not made for that
        self.pool, self._web, self._refusals = pool, web, refusals
        for address, binding in settings.hosts.items():
            self.route(address, binding, "[tool.dagrig.hosts]")

    def route(self, address: str, binding: Binding, where: str = "rig.route") -> None:
        host, port = _split(address, where)
        kind = kind_of(binding.service or "", where)
        if kind not in _USUAL_PORTS:
            raise DagrigError(f'{where}: "{address}" cannot lead to {kind}. Name one of {", ".join(_USUAL_PORTS)}.')
        self.routes |= {(host, port): binding for port in ([port] if port else _USUAL_PORTS[kind])}

    def alias(self, service: str, port: int, only_port: bool) -> str:
        """A host name for a connection's server, which leads there on that port and, unless `only_port`, the usual."""
        label = f"{service}-{port}" if only_port else service
        host = f"{re.sub('[^a-z0-9]+', '-', label.lower())}.dagrig.localhost"
        ports = [port] if only_port else [port, *_USUAL_PORTS[kind_of(service)]]
        self.routes |= {(host, port): Binding(service) for port in ports}
        return host

    def names(self) -> set[str]:
        """The host names that the rig answers for."""
        return {host for host, _ in [*self.routes, *self._served()] if host != "localhost" and not is_number(host)}

    def name_of(self, host: str) -> str:
        """The name, if `host` is the number that stands in for one."""
        is_stand_in = host.startswith("239.")
        return next((name for name in self.names() if stand_in_for(name) == host), host) if is_stand_in else host

    def numbers_for_aliases(self, text: str, monitored: bool) -> dict[str, str]:
        """What a program that cannot look up the servers' host names in this text can be given in their place."""
        numbers = {}
        for (host, port), binding in list(self.routes.items()):
            if _ALIAS.fullmatch(host) and host in text and (kind := kind_of(binding.service or "")) != "http":
                service = self.pool.used.get(binding.service or "")
                if monitored:
                    numbers[host] = stand_in_for(host)
                elif service and port == service.address[1] not in _USUAL_PORTS[kind] and str(port) in text:
                    numbers[host] = LOOPBACK
        return numbers

    def resolve(self, host: str, port: int) -> Address:
        """Where a connection that is being opened now goes."""
        address = self._destination(self.name_of(host), port)
        if address != (host, port):
            self.granted.add(address)
        return address

    def _destination(self, host: str, port: int) -> Address:
        name = canonical(host)
        with self.lock:
            server = self.admit(host, port)
            if isinstance(server, Http):
                server.hosts |= {host.lower(), *([LOOPBACK, name] if name == "localhost" else [])}
                return server.address
            if server is None:
                return host, port
            address = server.address
            if (name, port) in self.routes and not _ALIAS.fullmatch(name):
                address = server.route(**self.routes[name, port].fields)
            if address == server.address and (name, port) == server.fixed_address:
                address = name, port
            return server.faults.dial(address)

    def admit(self, host: str, port: int) -> Service | Http | None:
        """The test's server that stands for the address; None if the real one may be dialled."""
        name = canonical(host)
        server = self.server_at(name, port)
        if isinstance(server, Http) or (server and server.server.real):  # a mock has no socket
            return server
        if server or not (self.is_allowed(name, port) or self.is_listener(name, port)):
            raise self._refusals.add("address", _joined(host, port))
        return None

    def server_at(self, name: str, port: int) -> Service | Http | None:
        """It starts now, if it is not up. Between runs there is none: only threads that were left behind ask then."""
        if not process.visit:
            return None
        with self.lock:
            if (binding := self.routes.get((name, port))) and binding.service:
                is_site = kind_of(binding.service) == "http"
                return self._web(binding.service) if is_site else self.pool.get(binding.service)
            for service in list(self.pool.used.values()):
                own = [service.address, service.server.address, service.fixed_address]
                if any(address and (canonical(address[0]), address[1]) == (name, port) for address in own):
                    return service
            return self._served().get((name, port))

    def look_up(self, host: str, port: int | None) -> bool:
        name = canonical(host)
        if name == "localhost":
            return True
        if any(name == known for known, _ in [*self.routes, *self._served()]):
            return False
        if self.is_allowed(name, port):
            return True
        raise self._refusals.add("address", _joined(host, port))

    def is_allowed(self, name: str, port: int | None) -> bool:
        return any(fnmatchcase(name, host) and (not port or only in (None, port)) for host, only in self.allowed)

    def allows_names(self) -> bool:
        """Whether any real host may be looked up."""
        return any(host != "localhost" and not is_number(host) for host, _ in self.allowed)

    def may_be_allowed(self, number: str, port: int) -> bool:
        """A system call shows no name, so a host that is allowed by name opens its port on every other machine."""
        name = canonical(number)
        if (name, port) in self.routes or not is_number(number):
            return False
        by_name = [only for host, only in self.allowed if host != "localhost" and not is_number(host)]
        return self.is_allowed(name, port) or (name != "localhost" and any(only in (None, port) for only in by_name))

    def listeners(self) -> set[Place]:
        return own_listeners() | listeners_of(list(self.workers))

    def is_listener(self, host: str, port: int) -> bool:
        places = (place for place in self.listeners() if isinstance(place, tuple))
        return any((canonical(place[0]), place[1]) == (canonical(host), port) for place in places)

    def server_ports(self) -> set[int]:
        """The ports of the test's servers that are up."""
        with self.lock:
            return {service.address[1] for service in self.pool.used.values()} | {
                site.address[1] for site in self.sites.values()
            }

    def _served(self) -> Mapping[Address, Http]:
        return {
            (canonical(host), port): site for site in list(self.sites.values()) for host, port in site.answers.origins
        }


def canonical(host: str) -> str:
    host = host.lower().removesuffix(".")
    return "localhost" if host in _THIS_MACHINE else host


def _split(address: str, where: str) -> tuple[str, int | None]:
    parts = _ADDRESS.fullmatch(str(address))
    if not parts or int(parts[3] or 0) > 65535:
        raise DagrigError(
            f'{where}: {address!r} is not an address. Write a host and port, as in "db.example.com:5432".'
        )
    return canonical(parts[1] or parts[2]), int(parts[3]) if parts[3] else None


def _joined(host: str, port: int | None) -> str:
    host = f"[{host}]" if ":" in host else host
    return f"{host}:{port}" if port else host
