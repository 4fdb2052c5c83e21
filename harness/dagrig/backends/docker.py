"""The Docker backend: each server is a container of docker/compose.yaml."""

import json
import socket
import struct
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress

from dagrig.backends.managed import LOG_LINES, ManagedServer
from dagrig.backends.server import LOOPBACK, Address, Server, SshServer
from dagrig.backends.stack import Stack
from dagrig.errors import DagrigError

_MOUNT_TEST = ".dagrig-mounted"
_CLOCK = "/dagrig-clock"  # as compose.yaml has it


def server(name: str, kind: str, version: str) -> Server:
    servers: dict[str, type[Container]] = {"postgres": Postgres, "mongo": Mongo, "sftp": Sftp}
    return servers[kind](kind, version, group=name.partition(":")[2])


class Container(ManagedServer):
    port: int
    _stack: Stack | None = None

    def __init__(self, kind: str, version: str, group: str) -> None:
        super().__init__(kind, version)
        self._stack = Stack.join(group, kind)
        self._engine = self._stack.engine
        self._id = ""

    def running(self) -> bool:
        # Docker holds the published port for as long as the container runs, and that is far quicker to ask.
        with suppress(DagrigError):
            return _is_taken(self.address) or self._engine.docker("inspect", "-f{{.State.Running}}", self._id) == "true"
        return False

    def log(self) -> str:
        try:
            return self._engine.docker("logs", f"--tail={LOG_LINES}", self._id)
        except DagrigError as error:
            return str(error)

    def whole_log(self) -> str:
        return self._engine.docker("logs", self._id)

    def _variables(self) -> dict[str, str]:
        image = self._engine.image(self.kind, self.version).rpartition(":")[0]
        return {f"DAGRIG_{self.kind.upper()}_IMAGE": image, f"DAGRIG_{self.kind.upper()}_VERSION": self.version}

    def _greets(self, connection: socket.socket) -> bool:
        """Whether the server itself answers. Docker accepts connections long before it does."""
        raise NotImplementedError

    def _start(self) -> None:
        assert self._stack
        variables = self._variables() | {"DAGRIG_PASSWORD": self.password, f"DAGRIG_{self.kind.upper()}_PORT": ""}
        self._stack.up(self.kind, variables, self.folder)
        (self._id,) = self._engine.containers(self._stack.project, self.kind)
        settings = json.loads(self._engine.docker("inspect", "-f{{json .NetworkSettings}}", self._id))
        published = (settings["Ports"] or {}).get(f"{self.port}/tcp")
        if not published:
            raise DagrigError(f"The {self.kind} server could not start. The end of its log:\n{self.log()}")
        self.address = LOOPBACK, int(published[0]["HostPort"])
        (network,) = settings["Networks"].values()
        if _is_ours(network["Gateway"]):  # not with Docker Desktop, whose bridge is in a virtual machine
            self.fixed_address = network["IPAddress"], self.port
        self._await(self._ready, 0.05)

    def _ready(self) -> bool:
        with suppress(OSError), socket.create_connection(self.address, timeout=5) as connection:
            return self._greets(connection)
        return False

    def _stop(self) -> None:
        stack, self._stack, self.fixed_address = self._stack, None, None
        if stack:
            stack.leave(self.kind)


class Postgres(Container):
    port = 5432

    def _variables(self) -> dict[str, str]:
        self._get_fake_time()
        if not self.fake_time:
            return super()._variables()
        preload = self.fake_time.variables(_CLOCK)["LD_PRELOAD"]
        return super()._variables() | {
            "DAGRIG_CLOCK_MOUNT": f"{self.fake_time.folder}:{_CLOCK}:ro",
            "DAGRIG_PRELOAD": preload,
        }

    def _greets(self, connection: socket.socket) -> bool:
        login = f"user\0{self.login}\0\0".encode()
        connection.sendall(struct.pack("!ihh", 8 + len(login), 3, 0) + login)
        return connection.recv(1) == b"R"  # it asks for the password; while it starts up, it sends an error


class Mongo(Container):
    port = 27017

    def __init__(self, kind: str, version: str, group: str) -> None:
        from dagrig.backends.mongo_wire import sign_in

        self._sign_in = sign_in
        super().__init__(kind, version, group)

    def _greets(self, connection: socket.socket) -> bool:
        self._sign_in(connection, self.login, self.password)
        return True


class Sftp(Container, SshServer):
    port = 22

    def __init__(self, kind: str, version: str, group: str) -> None:
        super().__init__(kind, version, group)
        self._make_root_and_keys()

    def set_logins(self, passwords: Mapping[str, str]) -> None:
        lines = "".join(f"{login}:{password}\n" for login, password in passwords.items())
        self._engine.docker("exec", "--interactive", self._id, "set-logins", input=lines)

    def _variables(self) -> dict[str, str]:
        return {
            "DAGRIG_SFTP_IMAGE": self._engine.image("sftp", ""),
            "DAGRIG_SFTP_MOUNT": f"{self.root}:/srv/sftp",
            "DAGRIG_SFTP_HOST_KEY": b64encode((self.keys / "host").read_bytes()).decode(),
            "DAGRIG_SFTP_CLIENT_KEY": (self.keys / "client.pub").read_text(),
        }

    def _greets(self, connection: socket.socket) -> bool:
        return connection.recv(4) == b"SSH-"

    def _start(self) -> None:
        (self.root / _MOUNT_TEST).touch()  # the container removes it
        super()._start()
        if (self.root / _MOUNT_TEST).exists():
            raise DagrigError(f"Docker cannot see {self.root}. Set TMPDIR to a folder that it shares with containers.")


def _is_taken(address: Address) -> bool:
    try:
        socket.create_server(address).close()
    except OSError:
        return True
    return False


def _is_ours(host: str) -> bool:
    with suppress(OSError), socket.socket() as probe:
        probe.bind((host, 0))
        return True
    return False
