"""Which Postgres or MongoDB to run: the machine's if it has the version, else one installed into the cache."""

import json
import os
import re
import shutil
import subprocess
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dagrig.errors import DagrigError

STAMP = ".dagrig-stamp"


@dataclass(frozen=True)
class Product:
    title: str
    program: str
    package: str  # on conda-forge
    places: tuple[str, ...]  # where system packages put it, off the PATH


PRODUCTS = {
    "postgres": Product(
        "PostgreSQL",
        "postgres",
        "postgresql",
        (
            "/usr/lib/postgresql/{major}/bin",
            "/usr/pgsql-{major}/bin",
            "/opt/homebrew/opt/postgresql@{major}/bin",
            "/usr/local/opt/postgresql@{major}/bin",
            "/Applications/Postgres.app/Contents/Versions/{major}/bin",
        ),
    ),
    "faketime": Product("libfaketime", "faketime", "libfaketime", ()),
    "mongo": Product(
        "MongoDB",
        "mongod",
        "mongodb",
        ("/opt/homebrew/opt/mongodb-community@{version}/bin", "/usr/local/opt/mongodb-community@{version}/bin"),
    ),
}


def on_machine(kind: str, version: str, environ: Mapping[str, str] = os.environ) -> Path | None:
    """The machine's own server program of that version."""
    product = PRODUCTS[kind]
    places = [place.format(version=version, major=version.partition(".")[0]) for place in product.places]
    found = (shutil.which(product.program, path=folder) for folder in [*os.get_exec_path(environ), *places])
    for program in dict.fromkeys(Path(path).resolve() for path in found if path):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=20, check=True).stdout
            number = re.search(r"\d+(\.\d+)*", said)
            if number and f"{number[0]}.".startswith(f"{version}."):
                return program
    return None


class Installation:
    """One version in a cache. Its stamp is written last, and records what the files were."""

    def __init__(self, kind: str, version: str, cache: Path) -> None:
        if not re.fullmatch(r"\d+(\.\d+)*", version):
            raise DagrigError(f'[tool.dagrig] versions: {kind} is a number such as "17" or "8.0", not {version!r}.')
        self.product = PRODUCTS[kind]
        self.version = version
        self.cache = cache
        self.prefix = cache / "servers" / f"{self.product.package}-{version}"
        self.program = self.prefix / "bin" / self.product.program

    def intact(self, *, thorough: bool = False) -> bool:
        """Whether every file is there, with its size; if `thorough`, with its content."""
        try:
            stamp = json.loads((self.prefix / STAMP).read_bytes())
            return bool(stamp["content" if thorough else "sizes"] == self._checksum(thorough))
        except (OSError, ValueError, LookupError, TypeError):
            return False

    def stamp(self) -> None:
        (self.prefix / STAMP).write_text(json.dumps({"sizes": self._checksum(False), "content": self._checksum(True)}))

    def _checksum(self, of_content: bool) -> int:
        total = zlib.crc32(bytes(self.prefix))  # the programs have their own path written into them
        folders = [str(self.prefix)]
        while folders:
            for entry in sorted(os.scandir(folders.pop()), key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif entry.name not in (STAMP, ".DS_Store"):
                    status = entry.stat(follow_symlinks=False)
                    total = zlib.crc32(f"{entry.name} {status.st_size} {status.st_mode & 0o100}".encode(), total)
                    if of_content and not entry.is_symlink():
                        total = zlib.crc32(Path(entry.path).read_bytes(), total)
        return total
