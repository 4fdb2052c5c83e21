"""The answers to the hooks' questions, whether they come from this process or from a child."""

import os
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dagrig.config import Settings
from dagrig.hooks.disk import Disk, lies_in
from dagrig.hooks.state import placed
from dagrig.sandbox.addresses import Addresses
from dagrig.sandbox.clock.clock import Clock
from dagrig.sandbox.own_listeners import own_listeners
from dagrig.sandbox.refusals import Refusals
from dagrig.services.tree import Tree

if TYPE_CHECKING:
    from dagrig.sandbox.programs.children import Children


class Guard:
    """See `hooks.state.Guard`. Its own work is done outside."""

    def __init__(
        self, settings: Settings, folder: Path, disk: Disk, addresses: Addresses, refusals: Refusals, clock: Clock
    ) -> None:
        self.folder, self.disk, self.addresses, self.clock = folder, disk, addresses, clock
        self._allow, self._refusals = settings.allow, refusals
        self.file_time = clock.file_times.virtual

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
        if not any(host.lower() in site.hosts for site in self.addresses.sites.values()):
            return ""
        from dagrig.services.http.tls import authority  # cryptography is slow to import

        return authority()

    @placed(inside=False)
    def check(self, kind: Any, target: str) -> None:
        if target not in self._allow:
            raise self._refusals.add(kind, target)

    @placed(inside=False)
    def launch(self, argv: list[str], env: dict[str, str], cwd: str) -> dict[str, Any]:
        return self._children.launch(argv, env, cwd)

    @placed(inside=False)
    def ticket(self) -> dict[str, str]:
        return self._children.ticket()

    def awaited(self, pid: int, command: Any, timeout: float | None) -> AbstractContextManager[None]:
        children = vars(self).get("_children")  # a child may be waited for after its test
        return children.sleepers.awaited(pid, command, timeout) if children else nullcontext()

    @placed(inside=False)
    def show_sftp_times(self, path: str, entries: bool) -> None:
        for service in list(self.addresses.pool.used.values()):
            if isinstance(service, Tree):
                with suppress(OSError):  # not on this server
                    file = service.locate(path)  # which dates it
                    self.clock.file_times.show(file.iterdir() if entries else ())

    def close(self) -> None:
        if children := vars(self).pop("_children", None):
            children.close()

    def _socket(self, path: str) -> str:
        """A Unix socket's real path. One on the private disk is the tasks' own, as multiprocessing's are."""
        real = self.disk.readable(path) if path.startswith("/") else path
        allowed = [self.disk.root, *(entry for entry in self._allow if entry.startswith("/"))]
        if path in own_listeners():
            return path
        if path[0] == "/" and os.path.exists(real):
            final = os.path.realpath(real)
            if any(lies_in(final, os.path.realpath(folder)) for folder in allowed):
                return real
        raise self._refusals.add("socket", self.disk.written(path).replace("\0", "@"))

    @cached_property
    def _children(self) -> "Children":
        from dagrig.sandbox.programs.children import Children  # most tests start no program

        return Children(self)
