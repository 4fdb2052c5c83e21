"""What a backend hands to a service: one running server."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dagrig.backends.fake_time import FakeTime

Address = tuple[str, int]
LOOPBACK = "127.0.0.1"
ADMINISTRATORS = {"postgres": "postgres", "mongo": "dagrig", "sftp": "dagrig"}


class Server:
    """As it stands, a server that needs no process, such as a mock. Each backend adds the running of a real one."""

    real = False
    address: Address = ("mock.invalid", 27017)  # direct: no fault applies
    fixed_address: Address | None = None  # a container's own address, where this machine can reach it
    folder: Path  # private to a real server, and removed with it
    fake_time: "FakeTime | None" = None  # if it was started under libfaketime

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

    def whole_log(self) -> str:
        return self.log()

    def stop(self) -> None:
        """Leave nothing behind. Safe at any point, from any thread, and more than once."""


class SshServer(Server):
    """An SFTP server. Its files and keys lie in its folder, on either backend."""

    @property
    def root(self) -> Path:
        return self.folder / "root"

    @property
    def keys(self) -> Path:
        """Holds `host` and `client`, each with its `.pub`."""
        return self.folder / "keys"

    def set_logins(self, passwords: Mapping[str, str]) -> None:
        """Accept these logins beside the administrator's, and no others."""
        raise NotImplementedError

    def _make_root_and_keys(self) -> None:
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

        self.root.mkdir()
        self.root.chmod(0o755)
        self.keys.mkdir()
        for name in "host", "client":
            key = Ed25519PrivateKey.generate()
            (self.keys / name).touch(0o600)
            (self.keys / name).write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
            (self.keys / f"{name}.pub").write_bytes(
                key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
            )
