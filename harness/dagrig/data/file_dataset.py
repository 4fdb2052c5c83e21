"""A file, in the form in which runs are compared. An archive holds its own date, so its content stands for it."""

import gzip
import hashlib
import io
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from dagrig.data.dataset import Dataset, TextRow

_LONGEST_TEXT = 100_000_000  # characters; a longer file is compared by its hash
_OFFICE_DATES = "docProps/core.xml"
_DAMAGE = (OSError, EOFError, ValueError, NotImplementedError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
Opener = Callable[[], Any]  # gives a binary file


def file_dataset(file: Path, name: str) -> Dataset | None:
    """None for what holds no data, such as a folder."""
    status = file.lstat()
    if stat.S_ISLNK(status.st_mode):
        return _listed(name, (), [{"link": str(file.readlink())}])
    if not stat.S_ISREG(status.st_mode):
        return None
    if not os.access(file, os.R_OK):
        return _listed(name, (), [{"size": str(status.st_size), "sha256": None}])
    plain: Opener = partial(file.open, "rb")
    with plain() as content:
        start = content.read(4)
    with suppress(*_DAMAGE):
        if start == b"PK\3\4":
            return _listed(name, ("member",), _zip_members(file))
        if start.startswith(b"\x1f\x8b"):
            return _of_content(name, partial(gzip.open, file))
        return _of_content(name, plain)
    return _listed(name, (), [_digest(plain())])


def _of_content(name: str, opener: Opener) -> Dataset:
    if _is_text(opener):
        return Dataset("file", name, {}, ("line",), partial(_lines, opener))
    with opener() as content:
        if content.read(262)[257:] == b"ustar":
            content.seek(0)
            return _listed(name, ("member",), _tar_members(content))
    return _listed(name, (), [_digest(opener())])


def _listed(name: str, key: tuple[str, ...], rows: Iterable[TextRow]) -> Dataset:
    return Dataset("file", name, {}, key, list(rows).__iter__)


def _is_text(opener: Opener) -> bool:
    length = 0
    with io.TextIOWrapper(opener(), encoding="utf-8", newline="\n") as text, suppress(UnicodeDecodeError):
        while block := text.read(1 << 16):
            if "\0" in block or (length := length + len(block)) > _LONGEST_TEXT:
                return False
        return length > 0
    return False


def _lines(opener: Opener) -> Iterator[TextRow]:
    with io.TextIOWrapper(opener(), encoding="utf-8", newline="\n") as text:
        for number, line in enumerate(text, 1):
            ending = {} if line.endswith("\n") else {"ending": "no line break"}
            yield {"line": str(number), "text": line.removesuffix("\n"), **ending}


def _digest(content: IO[bytes]) -> TextRow:
    digest, size = hashlib.sha256(), 0
    with content:
        while block := content.read(1 << 20):
            digest.update(block)
            size += len(block)
    return {"size": str(size), "sha256": digest.hexdigest()}


def _zip_members(file: Path) -> Iterator[TextRow]:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if member.filename != _OFFICE_DATES:
                yield {"member": member.filename, "size": str(member.file_size), "crc32": f"{member.CRC:08x}"}


def _tar_members(content: IO[bytes]) -> Iterator[TextRow]:
    with tarfile.open(fileobj=content, mode="r|") as archive:
        for member in archive:
            data = archive.extractfile(member) if member.isfile() else None
            yield {"member": member.name, **(_digest(data) if data else {"link": member.linkname})}
