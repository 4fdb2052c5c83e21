"""The answers to the hooks' questions, whether they come from this process or from a child."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dagrig.config import Settings
from dagrig.hooks.disk import Disk, lies_in
from dagrig.hooks.state import placed
from dagrig.sandbox.addresses import Addresses, own_listeners
from dagrig.sandbox.refusals import Refusals

if TYPE_CHECKING:
    from dagrig.sandbox.children import Children


class Guard:
    """See `hooks.state.Guard`. Its own work is done outside."""

    def __init__(self, settings: Settings, folder: Path, disk: Disk, addresses: Addresses, refusals: Refusals) -> None:
        self.settings, self.folder, self.disk, self.addresses = settings, folder, disk, addresses
        self._refusals = refusals

    @placed(inside=False)
    def resolve(self, host: str, port: int | None) -> tuple[str, int]:
        return (self._socket(host), 0) if port is None else self.addresses.resolve(host, port)

    @placed(inside=False)
    def admit(self, host: str, port: int) -> None:
        self.addresses.admit(host, port)

    def look_up(self, host: str, port: int | None) -> bool:
        return self.addresses.look_up(host, port)

    @placed(inside=False)
    def authority(self, host: str) -> str:
        return next((site.authority for site in self.addresses.sites.values() if host.lower() in site.hosts), "")

    @placed(inside=False)
    def check(self, kind: Any, target: str) -> None:
        if target not in self.settings.allow:
            raise self._refusals.add(kind, target)

    @placed(inside=False)
    def launch(self, argv: list[str], env: dict[str, str], cwd: str) -> dict[str, Any]:
        return self._children.launch(argv, env, cwd)

    @placed(inside=False)
    def ticket(self) -> dict[str, str]:
        return self._children.ticket()

    def close(self) -> None:
        if children := vars(self).pop("_children", None):
            children.close()

    def _socket(self, path: str) -> str:
        """A Unix socket's real path. One on the private disk is the tasks' own, as multiprocessing's are."""
        real = self.disk.readable(path) if path.startswith("/") else path
        allowed = [self.disk.root, *(entry for entry in self.settings.allow if entry.startswith("/"))]
        if path in own_listeners():
            return path
        if path[0] == "/" and os.path.exists(real):
            final = os.path.realpath(real)
            if any(lies_in(final, os.path.realpath(folder)) for folder in allowed):
                return real
        raise self._refusals.add("socket", self.disk.written(path).replace("\0", "@"))

    @cached_property
    def _children(self) -> "Children":
        from dagrig.sandbox.children import Children  # most tests start no program

        return Children(self)
