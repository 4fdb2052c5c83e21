"""Tells which of a project's files were saved, added or removed."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from glob import escape
from importlib.util import cache_from_source
from pathlib import Path

import watchfiles

_NOISE = ("__pycache__", "node_modules", "*.egg-info", "*.log", "*.pid", "*~", "#*#", "*.sw?", "*___jb_*___", "*.tmp")
_TEMPORARY = ("dagrig-????????", "pytest-of-*")  # where TMPDIR lies in the project
_HIDDEN_INPUTS = (".airflowignore", ".env", ".pytest.ini", ".pytest.toml")
_QUIET_MS = 15  # an editor's save is several events; it is over after this long without one


class Saves:
    def __init__(self, folders: Collection[Path]) -> None:
        self.folders = folders
        self._changed: dict[Path, bool] = {}  # and whether each came or went
        self._events = watchfiles.watch(
            *folders,
            watch_filter=None,
            step=_QUIET_MS,
            debounce=500,
            rust_timeout=1,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        next(self._events)  # watching starts here
        self._own_output = {(status.st_dev, status.st_ino) for status in map(os.fstat, (1, 2))}
        self._known = {file: version for folder in folders for file, version in self._versions(folder)}

    def overlook(self, files: Iterable[Path]) -> None:
        """What was written to these files until now is no save."""
        for file in filter(self._matters, files):
            self._changed.pop(file, None)
            self._known.pop(file, None)
            self._known.update(self._versions(file))

    def so_far(self) -> set[Path]:
        """The files that have changed since the last `wait`."""
        for path in {Path(name) for _, name in next(self._events)}:
            now = dict(self._versions(path)) if self._matters(path) else {}
            before = {path} if path in now else {file for file in self._known if file.is_relative_to(path)}
            for file in before | now.keys():
                old, new = self._known.pop(file, None), now.get(file)
                if new:
                    self._known[file] = new
                if old != new:
                    self._changed[file] = self._changed.get(file) or not (old and new)
        return set(self._changed)

    def wait(self) -> tuple[set[Path], bool]:
        """The files that changed, and whether any of them came or went."""
        while not self.so_far():
            pass
        changed, self._changed = self._changed, {}
        return set(changed), any(changed.values())

    def _matters(self, path: Path) -> bool:
        steps = (step for step in (path, *path.parents) if any(folder in step.parents for folder in self.folders))
        return not any(map(self._is_noise, steps))

    def _is_noise(self, path: Path) -> bool:
        if path.name.startswith("."):
            return path.name not in _HIDDEN_INPUTS or path.is_dir()
        if path.name == "logs" and path.parent in self.folders:  # a real Airflow's
            return True
        return any(fnmatch(path.name, pattern) for pattern in (*_NOISE, *_TEMPORARY)) or (path / "pyvenv.cfg").exists()

    def _versions(self, path: Path) -> Iterator[tuple[Path, tuple[int, ...]]]:
        with suppress(OSError):
            status = path.stat()
            if stat.S_ISDIR(status.st_mode) and not path.is_symlink():
                for child in path.iterdir():
                    if not self._is_noise(child):
                        yield from self._versions(child)
            elif stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) not in self._own_output:
                yield path, (status.st_mtime_ns, status.st_size, status.st_ino)


def forget_bytecode(files: Iterable[Path]) -> None:
    """Python trusts bytecode whose source has the same size and was saved in the same second."""
    for file in files:
        if file.suffix == ".py":
            for cached in Path(cache_from_source(file)).parent.glob(f"{escape(file.stem)}.*.pyc"):
                cached.unlink(missing_ok=True)
