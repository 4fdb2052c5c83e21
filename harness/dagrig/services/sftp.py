"""An SFTP server's files and logins."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from dagrig.backends.server import SshServer
from dagrig.config import Settings
from dagrig.services.base import Service, Timeline, extra_of
from dagrig.services.tree import Tree


class Sftp(Tree, Service):
    """The test reaches the files through the server's folder; a DAG reaches them over SSH."""

    server: SshServer

    def __init__(self, name: str, server: SshServer, settings: Settings, timeline: Timeline) -> None:
        Service.__init__(self, name, server, settings, timeline)
        Tree.__init__(self, server.root, timeline, settings.root)
        self.key_file: Path = server.keys / "client"
        self.host_key = (server.keys / "host.pub").read_text()
        self._private_key = self.key_file.read_text()
        self._logins: dict[str, str] = {}

    @property
    def url(self) -> str:
        host, port = self.server.address
        return f"sftp://{self.server.login}:{self.server.password}@{host}:{port}"

    def after_run(self) -> None:
        Tree.after_run(self)
        Service.after_run(self)

    def checkpoint(self) -> Callable[[], None]:
        restore_files, logins = super().checkpoint(), dict(self._logins)

        def restore() -> None:
            restore_files()
            self._set_logins(logins)

        return restore

    def secrets(self) -> Iterable[str]:
        return [*super().secrets(), self._private_key]

    def _connection(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        login, extra = fields.get("login"), extra_of(fields)
        if login and login != self.server.login and (fields.get("password") or login not in self._logins):
            self._set_logins(self._logins | {login: fields.get("password") or self.server.password})
        own: dict[str, Any] = {"no_host_key_check": False, "look_for_keys": False}
        if str(extra.get("no_host_key_check")).lower() != "true":  # the hooks refuse to be given both
            own["host_key"] = self.host_key
        if not fields.get("password") and "private_key" not in extra:  # a key would hide a wrong password
            own["key_file"] = str(self.key_file)
        password = self._logins.get(login or "", self.server.password)
        return {"conn_type": "sftp", "password": password, "schema": None, "extra": own}

    def _set_logins(self, logins: Mapping[str, str]) -> None:
        if logins != self._logins:
            self.server.set_logins(logins)
            self._logins = dict(logins)

    def _drop_clients(self) -> None:
        self.server.drop_clients()

    def _wipe(self) -> None:
        self._drop_clients()
        self._set_logins({})
        self.clear()
