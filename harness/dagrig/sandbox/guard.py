"""The answers to the hooks' questions, whether they come from this process or from a child."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dagrig.config import Settings
from dagrig.sandbox.addresses import Addresses
from dagrig.sandbox.hooks.disk import Disk
from dagrig.sandbox.hooks.state import placed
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
        if port is None:
            return self.addresses.resolve_socket(host, self.disk.readable(host) if host[0] == "/" else host), 0
        return self.addresses.resolve(host, port)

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

    @cached_property
    def _children(self) -> "Children":
        from dagrig.sandbox.children import Children  # most tests start no program

        return Children(self)
