"""HTTP and HTTPS on one port, for any host name."""

import socket
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from io import BytesIO
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from dagrig.services.http.service import Http, Request, Response
from dagrig.services.listener import Listener

_TLS_HANDSHAKE = b"\x16"


class WebServer(Listener):
    def __init__(self, site: Http, folder: Path) -> None:
        self.site = site
        self._folder = folder
        super().__init__(self._converse)

    def _converse(self, client: socket.socket) -> None:
        site: Any = self.site
        if client.recv(1, socket.MSG_PEEK) != _TLS_HANDSHAKE:
            _Exchange(client, self.address, site)
            return
        from dagrig.services.http.tls import server_context  # cryptography is slow to import

        with server_context(self.site.hosts, self._folder).wrap_socket(client.dup(), server_side=True) as secure:
            _SecureExchange(secure, self.address, site)


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    scheme = "http"
    server: Any

    def __getattr__(self, name: str) -> Callable[[], None]:
        if name.startswith("do_"):
            return self._respond
        raise AttributeError(name)

    def log_message(self, format: str, *args: Any) -> None:
        """`Http.requests` is the log."""

    def _respond(self) -> None:
        host = self.headers.get("Host", "localhost").removesuffix(":443" if self.scheme == "https" else ":80")
        url = f"{self.scheme}://{host}{self.path}" if self.path.startswith("/") else self.path
        headers: Any = self.headers
        response: Response = self.server.answer(Request(self.command, url, headers, self._body()))
        with response.content.open("rb") if isinstance(response.content, Path) else BytesIO(response.content) as body:
            empty = response.status in (204, 304)
            self.send_response_only(response.status)
            for name, value in ({"Content-Length": 0 if empty else body.seek(0, 2)} | dict(response.headers)).items():
                self.send_header(name, str(value))
            if self.close_connection or "Content-Length" in response.headers:  # it may promise more than there is
                self.send_header("Connection", "close")
            self.end_headers()
            if self.command != "HEAD" and not empty:
                body.seek(0)
                copyfileobj(body, self.wfile, 1 << 20)

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0] or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():  # trailers
            pass
        return b"".join(chunks)


class _SecureExchange(_Exchange):
    scheme = "https"
