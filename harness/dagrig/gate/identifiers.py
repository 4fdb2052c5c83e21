"""Finds the UUIDs that a test was given or worked out, as opposed to those that it drew at random."""

import os
import re
import sqlite3
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

from dagrig.gate.recording import Recording

# Versions 3 and 5 are hashes of a name, so they are data.
PATTERN = r"""
    (?<![0-9a-fA-F])(?P<uuid>[0-9a-fA-F]{8}(?P<hyphen>-?)[0-9a-fA-F]{4}(?P=hyphen)[1467][0-9a-fA-F]{3}(?P=hyphen)
        [89abAB][0-9a-fA-F]{3}(?P=hyphen)[0-9a-fA-F]{12})(?![0-9a-fA-F])
  | (?<=")(?P<packed>[A-Za-z0-9+/]{22}==)(?=\\?",[ ]?\\?"subType\\?":[ ]?\\?"0[34])
"""
_UUID = re.compile(PATTERN, re.VERBOSE)
_SOURCES = (".py", ".sql", ".csv", ".tsv", ".txt", ".json", ".jsonl", ".toml", ".yaml", ".yml", ".sh")
_LARGEST_SOURCE = 5_000_000


def canonical(match: re.Match[str]) -> str:
    return b64decode(match["packed"]).hex() if match["packed"] else match["uuid"].replace("-", "").lower()


class Uuids:
    """The UUIDs in some texts, which are read on the first question, and kept on disk."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts

    def __contains__(self, uuid: object) -> bool:
        return self._database.execute("SELECT 1 FROM uuids WHERE uuid = ?", [uuid]).fetchone() is not None

    def close(self) -> None:
        if "_database" in vars(self):
            self._database.close()

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = sqlite3.connect("")
        database.execute("CREATE TABLE uuids (uuid)")
        database.executemany("INSERT INTO uuids VALUES (?)", zip(_found(self._texts)))
        database.execute("CREATE INDEX by_uuid ON uuids (uuid)")
        return database


def derived(base: Recording, again: Recording, candidate: Recording) -> Iterator[str]:
    """Those that two runs of the base both gave, and so are not random, but that the candidate did not give."""
    for test in again.tests:
        with closing(Uuids(again.texts(test))) as repeated, closing(Uuids(candidate.texts(test))) as kept:
            yield from (uuid for uuid in _found(base.texts(test)) if uuid in repeated and uuid not in kept)


def _found(texts: Iterable[str]) -> Iterator[str]:
    return (canonical(match) for text in texts for match in _UUID.finditer(text))


def project_texts(root: Path | None) -> Iterator[str]:
    """The project's code and seed data."""
    for folder, folders, names in os.walk(root) if root else ():
        if "pyvenv.cfg" in names or "recording.json" in names:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and name not in ("node_modules", "logs")]
        for file in (Path(folder, name) for name in names if name.endswith(_SOURCES)):
            if file.is_file() and os.access(file, os.R_OK) and file.stat().st_size <= _LARGEST_SOURCE:
                text = file.read_text("latin-1")
                if '"failing_on_both_sides":' not in text:  # the gate's own JSON quotes generated ones
                    yield text
