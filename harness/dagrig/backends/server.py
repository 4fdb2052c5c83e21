"""What a backend hands to a service: one running server."""

import secrets
from pathlib import Path

Address = tuple[str, int]
LOOPBACK = "127.0.0.1"
ADMINISTRATORS = {"postgres": "postgres", "mongo": "dagrig", "sftp": "dagrig"}


class Server:
    """As it stands, a server that needs no process, such as a mock. Each backend adds the running of a real one."""

    address: Address = ("mock.invalid", 27017)  # direct: no fault applies
    fixed_address: Address | None = None  # a container's own address, where this machine can reach it
    folder: Path  # private to a real server, and removed with it

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.login = ADMINISTRATORS[kind]
        self.password = secrets.token_hex(16)

    def start(self) -> None:
        """Return once the server accepts its administrator."""

    def running(self) -> bool:
        return True

    def log(self) -> str:
        """The end of what the server has printed."""
        return ""

    def stop(self) -> None:
        """Leave nothing behind. Safe at any point, from any thread, and more than once."""
