"""`rig.http`: answers for URLs, and a record of the requests."""

import json
import mimetypes
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from dagrig.data.dataset import Dataset, TextRow
from dagrig.data.files import find_file
from dagrig.errors import DagrigError

if TYPE_CHECKING:
    from dagrig.services.http.server import WebServer

_PORTS = {"http": 80, "https": 443}
_OWN_HOSTS = ".dagrig.localhost"  # those that connections are given


@dataclass(frozen=True)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(repr=False)  # names in any case
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    content: bytes | Path


@dataclass(frozen=True)
class _Place:
    """A URL, spelt one way. A served one with no origin or no query stands for any."""

    origin: tuple[str, int] | None
    path: str
    query: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, url: str) -> "_Place":
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna").decode()
        origin = (host, parts.port or _PORTS[parts.scheme]) if host else None
        return cls(origin, unquote(parts.path) or "/", tuple(sorted(parse_qsl(parts.query, keep_blank_values=True))))

    def covers(self, asked: "_Place") -> bool:
        anywhere = self.origin is None or bool(asked.origin and asked.origin[0].endswith(_OWN_HOSTS))
        return (anywhere or self.origin == asked.origin) and self.path == asked.path and self.query in ((), asked.query)


class Http:
    """A real server on loopback, started when it is first dialled. `unserved` is told of each URL with no answer."""

    kind = "http"

    def __init__(self, name: str, folder: Path, project: Path, unserved: Callable[[str], object]) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._folder, self._project, self._unserved = folder, project, unserved
        self._answers: dict[str, dict[tuple[_Place, str | None], Response]] = {}  # by path
        self.origins: set[tuple[str, int]] = set()  # of the served URLs
        self.hosts: set[str] = set()  # those for which it has been dialled

    def serve(
        self,
        url: str,
        content: str | bytes | Path | dict[str, Any] | list[Any] = b"",
        status: int = 200,
        *,
        headers: Mapping[str, str] | None = None,
        method: str | None = None,
    ) -> None:
        """Answer that URL, for any method unless one is named. A dict or a list is sent as JSON."""
        try:
            place = _Place.of(url)
        except (KeyError, ValueError):
            place = None
        if place is None or not (place.origin or url.startswith("/")):
            raise DagrigError(f'rig.http.serve takes a URL like "https://example.com/a.csv", or a path, not {url!r}.')
        if not isinstance(status, int) or not 200 <= status <= 999:
            raise DagrigError(f"rig.http.serve: status is a number from 200 up, not {status!r}.")
        body, kind = self._body(content, place.path)
        named = {name.title(): str(value) for name, value in (headers or {}).items()}
        response = Response(status, {"Content-Type": kind} | named, body)
        self._answers[place.path] = self._answers.get(place.path, {}) | {(place, method and method.upper()): response}
        self.origins = self.origins | ({place.origin} if place.origin else set())

    def answer(self, request: Request) -> Response:
        """The answer of the served URL that fits best."""
        self.requests.append(request)
        asked = _Place.of(request.url)
        fits = {
            (bool(place.query), place.origin == asked.origin, bool(method)): response
            for (place, method), response in self._answers.get(asked.path, {}).items()
            if place.covers(asked) and method in (None, request.method)
        }
        if fits:
            return fits[max(fits)]
        self._unserved(request.url)
        return Response(404, {"Content-Type": "text/plain"}, b"dagrig: this URL is not served\n")

    @property
    def address(self) -> tuple[str, int]:
        return self.server.address

    @property
    def authority(self) -> str:
        """The certificate that clients must trust, as PEM."""
        from dagrig.services.http.tls import authority

        return authority()

    @cached_property
    def server(self) -> "WebServer":
        from dagrig.services.http.server import WebServer

        return WebServer(self, self._folder)

    def connection(self, **fields: Any) -> dict[str, Any]:
        """With a `host` of its own, the connection is just that: the URLs on that host are served like any other."""
        own = {} if "host" in fields else {"host": self.address[0], "port": self.address[1]}
        return {"conn_type": "http", **own, **fields}

    def before_run(self, start: datetime) -> None:
        """Nothing here has a date."""

    def after_run(self) -> None:
        """Drop the connections that the DAG left open."""
        if "server" in vars(self):
            self.server.hang_up()

    def checkpoint(self) -> Callable[[], None]:
        answers, origins, requests = dict(self._answers), self.origins, list(self.requests)

        def restore() -> None:
            self._answers, self.origins, self.requests[:] = dict(answers), origins, requests

        return restore

    def datasets(self) -> Iterator[Dataset]:
        """The requests, without their headers: those change with every release of a client."""
        if self.requests:
            yield Dataset("table", "requests", dict.fromkeys(("method", "url", "body"), "text"), (), self._rows)

    def secrets(self) -> Iterable[str]:
        return ()

    def reset(self) -> None:
        self._answers, self.origins, self.requests[:] = {}, set(), []

    def close(self) -> None:
        if server := vars(self).pop("server", None):
            server.close()

    def _rows(self) -> Iterator[TextRow]:
        for request in self.requests:
            url = request.url.replace(f"{_OWN_HOSTS}:{self.address[1]}", _OWN_HOSTS)
            yield {"method": request.method, "url": url, "body": request.body.decode(errors="backslashreplace")}

    def _body(self, content: object, path: str) -> tuple[bytes | Path, str]:
        if isinstance(content, dict | list):
            return json.dumps(content).encode(), "application/json"
        kind, packed = mimetypes.guess_type(path)
        if isinstance(content, str):
            usual = "application/json" if content.lstrip().startswith(("{", "[")) else "text/plain"
            return content.encode(), f"{kind or usual}; charset=utf-8"
        kind = kind if kind and not packed else "application/octet-stream"
        if isinstance(content, PurePath):
            return find_file(str(content), self._project), kind
        if isinstance(content, bytes | bytearray | memoryview):
            return bytes(content), kind
        raise DagrigError(f"A URL's content is a str, bytes, a Path, a dict or a list, not {type(content).__name__}.")
