"""The HTTP proxy by which programs such as curl reach what the test serves, and nothing else."""

import socket
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from dagrig.services.listener import Listener, splice

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard

_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_LONGEST_HEAD = 1 << 17


class Proxy(Listener):
    def __init__(self, guard: "Guard") -> None:
        super().__init__(self._forward)
        self._guard = guard
        self.url = "http://{}:{}".format(*self.address)
        self.variables = dict.fromkeys(_VARIABLES, self.url) | {"no_proxy": "", "NO_PROXY": ""}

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
