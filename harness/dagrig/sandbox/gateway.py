"""The ports through which a task's children reach the test's process, and its servers."""

import json
import secrets
import socket
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from dagrig.errors import DagrigError
from dagrig.sandbox.addresses import Address, canonical, own_listeners
from dagrig.services.listener import Listener, splice

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard

_LONGEST_HEAD = 1 << 16


class Gateway:
    """The fence fixes a child's ports as it starts, before servers that start on demand have any. So a child dials a
    relay here, which stands for one address; curl and its like use the HTTP proxy.
    """

    def __init__(self, guard: "Guard") -> None:
        self._guard = guard
        self._secret = secrets.token_hex(16)
        self._relays: dict[Address, Listener] = {}
        self._questions = Listener(self._answer)
        self._proxy = Listener(self._forward)
        self.ticket = f"{self._questions.address[1]}:{self._secret}"
        self.proxy = "http://{}:{}".format(*self._proxy.address)

    def ports(self) -> set[int]:
        """Open a relay for each route. The result is every port of this machine that a child may dial."""
        addresses = self._guard.addresses
        for address in addresses.routes.keys() - self._relays.keys():
            self._relays[address] = Listener(partial(self._relay, address))
        return {address[1] for address in own_listeners() if isinstance(address, tuple)} | addresses.server_ports()

    def resolve(self, host: str, port: int | None) -> Address:
        found = self._guard.resolve(host, port)
        relay = self._relays.get((canonical(host), port or 0))
        return relay.address if relay else found

    def close(self) -> None:
        for listener in self._questions, self._proxy, *self._relays.values():
            listener.close()

    def _answer(self, client: socket.socket) -> None:
        with client.makefile("rb") as lines:
            try:
                secret, question, arguments = json.loads(lines.readline())
            except ValueError:
                return
        if not secrets.compare_digest(secret, self._secret):
            return
        answer: Any = {"resolve": self.resolve, "layout": self._layout}.get(question) or getattr(self._guard, question)
        reply: tuple[str | None, Any]
        try:
            reply = None, answer(*arguments)
        except (OSError, DagrigError) as error:
            reply = getattr(error, "strerror", None) or str(error), None
        client.sendall(json.dumps(reply).encode() + b"\n")

    def _layout(self) -> list[Any]:
        disk = self._guard.disk
        return [disk.root, disk.prefixes, {}]

    def _relay(self, address: Address, client: socket.socket) -> None:
        splice(client, self._guard.resolve(*address))

    def _forward(self, client: socket.socket) -> None:
        """A refusal closes the connection, so that the client fails as it would with no proxy."""
        head = b""
        while b"\r\n\r\n" not in head:
            block = client.recv(_LONGEST_HEAD)
            head += block
            if not block or len(head) > 2 * _LONGEST_HEAD:
                return
        line, _, rest = head.partition(b"\r\n")
        method, target, version = self._guard.disk.written(line.decode("latin-1")).split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        address = self._guard.resolve(url.hostname or "", url.port or {"ftp": 21}.get(url.scheme, 80))
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            splice(client, address)
        else:  # one request to a connection, since the next may be for another host
            path = url._replace(scheme="", netloc="").geturl() or "/"
            splice(client, address, f"{method} {path} {version}\r\nConnection: close\r\n".encode("latin-1") + rest)
