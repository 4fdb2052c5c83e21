"""A file, in the form in which runs are compared. An archive holds its own date, so its content stands for it."""

import gzip
import hashlib
import io
import os
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

from dagrig.data.dataset import Dataset, TextRow

_LONGEST_TEXT = 100_000_000  # characters; a longer file is compared by its hash
_OFFICE_DATES = "docProps/core.xml"
_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile, tarfile.TarError)
Opener = Callable[[], Any]  # gives a binary file


def file_dataset(file: Path, name: str) -> Dataset | None:
    """None for what holds no data, such as a folder."""
    status = file.lstat()
    if stat.S_ISLNK(status.st_mode):
        return _listed(name, {"link": str(file.readlink())})
    if not stat.S_ISREG(status.st_mode):
        return None
    if not os.access(file, os.R_OK):
        return _listed(name, {"size": str(status.st_size), "sha256": None})
    plain: Opener = partial(file.open, "rb")
    start = _start(plain)
    with suppress(*_DAMAGE):
        if start.startswith(b"PK\3\4"):
            return _archive(name, partial(_zip_members, file))
        opener: Opener = partial(gzip.open, file) if start.startswith(b"\x1f\x8b") else plain
        if _start(opener)[257:] == b"ustar":
            return _archive(name, partial(_tar_members, opener))
        if encoding := _encoding(opener):
            return Dataset("file", name, {}, ("line",), partial(_lines, opener, encoding))
        return _listed(name, _digest(opener()))
    return _listed(name, _digest(plain()))


def _listed(name: str, row: TextRow) -> Dataset:
    return Dataset("file", name, {}, (), [row].__iter__)


def _archive(name: str, rows: Callable[[], Iterator[TextRow]]) -> Dataset:
    deque(rows(), maxlen=0)  # damage must show now, while the file can still be taken as plain bytes
    return Dataset("file", name, {}, ("member", "line"), rows)


def _start(opener: Opener) -> bytes:
    with opener() as content:
        return bytes(content.read(262))


def _encoding(opener: Opener) -> str | None:
    """One in which the file is text. Latin-1 keeps every byte of any other, and leaves its times and ids legible."""
    marked = _MARKS.get(_start(opener)[:2])
    for encoding in [marked] if marked else ["utf-8", "latin-1"]:
        length, binary = 0, re.compile("[\0-\x08\x0e-\x19]" if encoding == "latin-1" else "\0")
        with io.TextIOWrapper(opener(), encoding=encoding, newline="\n") as text, suppress(UnicodeDecodeError):
            while block := text.read(1 << 16):
                if binary.search(block) or (length := length + len(block)) > _LONGEST_TEXT:
                    return None
            return encoding if length else None
    return None


def _lines(opener: Opener, encoding: str) -> Iterator[TextRow]:
    read_as = {} if encoding == "utf-8" else {"read as": encoding}
    with io.TextIOWrapper(opener(), encoding=encoding, newline="\n") as text:
        for number, line in enumerate(text, 1):
            ending = {} if line.endswith("\n") else {"ending": "no line break"}
            yield {"line": str(number), "text": line.removesuffix("\n"), **ending, **read_as}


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
                yield from _member(member.filename, partial(archive.open, member))


def _tar_members(opener: Opener) -> Iterator[TextRow]:
    with opener() as content, tarfile.open(fileobj=content, mode="r|") as archive:
        for member in archive:
            if data := member.isfile() and archive.extractfile(member):
                with tempfile.NamedTemporaryFile() as copy:  # going back in a packed stream would unpack it all again
                    shutil.copyfileobj(data, copy)
                    copy.flush()
                    yield from _member(member.name, partial(Path(copy.name).open, "rb"))
            else:
                yield {"member": member.name, "link": member.linkname}


def _member(name: str, opener: Opener) -> Iterator[TextRow]:
    encoding = _encoding(opener)
    for row in _lines(opener, encoding) if encoding else [_digest(opener())]:
        yield {"member": name, **row}
