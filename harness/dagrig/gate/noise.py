"""What differs between two runs of the same code, and so is no change."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from dagrig.data.file_dataset import DIGEST
from dagrig.data.pairing import Tolerance
from dagrig.gate import moments, recurring
from dagrig.gate.moments import Clocks, Moment

UUIDS = "UUIDs"
VARYING = "values that differ on every run"

_PATTERN = rf"""
    {recurring.UUID}
  | (?<![0-9A-Za-z])(?P<object_id>[0-9a-f]{{24}})(?![0-9a-fA-F])
  | (?<=/)(?P<temporary>tmp\.[A-Za-z0-9]{{10}}|(?:airflow)?tmp[a-z0-9_]{{8}})(?![A-Za-z0-9])
  | (?P<port>(?:(?<=localhost:)|(?<=127\.0\.0\.1:)|(?<=",[ ]port[ ]))[3-6]\d{{4}})(?!\d)
  | (?<!\d)(?:{moments.PATTERN})
"""
_LIKELY = r"(?=\d|[a-fA-F][\da-fA-F]{7}|tmp|airflow|(?<=\"))"  # how those start, which is quick to test
_HASH = r"(?<![0-9A-Za-z])(?P<hash>[0-9a-f]{32,})(?![0-9A-Za-z])"  # by chance, one may look like a UUID or hold a time
_FURTHEST = 400 * 86400  # from its clock, for a time such as "now plus a year" that is known to vary
_ADDRESSES = ("port", "host")  # how the labels of those literals end
_RANDOM_TEXT = re.compile(r"[-_+]*<varying>(?:[-_+/]*<varying>)*[-_+]*")  # base64 has these among its letters


class _Token(NamedTuple):
    kind: str  # as the report calls it
    label: str  # what stands for it in a shape
    text: str
    moment: Moment | None = None


class Noise(Tolerance):
    """The tolerance for one test. Both sides are read by the same rules, so equal texts always agree."""

    def __init__(
        self,
        clocks: Clocks,
        literals: Mapping[str, str],
        is_given: Callable[[str], bool],
        steady: Container[str] | None = None,
    ) -> None:
        """`is_given` tells the UUIDs that are data. With `steady`, any word that it lacks is noise too."""
        self._clocks, self._literals, self._is_given, self._steady = clocks, literals, is_given, steady
        numbers = [text for text, label in literals.items() if label.endswith(_ADDRESSES)]
        words = literals.keys() - numbers
        literal = rf"(?<![0-9A-Za-z.]){_any_of(numbers)}(?![0-9A-Za-z]|\.\d)|{_any_of(words)}"
        pattern = _PATTERN if steady is None else f"{_HASH} | {_PATTERN}"
        self._pattern = re.compile(f"(?P<literal>{literal}) | {_LIKELY}(?:{pattern})", re.VERBOSE)
        # A row is judged cell by cell, as most cells repeat.
        self._read, self._excuses = lru_cache(64)(self._tokenize), lru_cache(64)(self._compare)
        self._masked: set[str] = set()

    def shape(self, text: str) -> tuple[str, str]:
        cells = list(map(self._read, text.split("\0")))
        times = (f"{token.moment.seconds:020.6f}" for _, tokens in cells for token in tokens if token.moment)
        return "\0".join(shape for shape, _ in cells), " ".join(times)

    def agree(self, before: str, after: str) -> bool:
        olds, news = before.split("\0"), after.split("\0")
        if len(olds) != len(news):
            return False
        kinds: set[str] = set()
        for old, new in zip(olds, news, strict=True):
            if old != new:
                if not (excuses := self._excuses(old, new)):
                    return False
                kinds |= excuses
        self._masked |= kinds
        return True

    def take_masked(self) -> set[str]:
        """The kinds of noise that made texts agree since the last call."""
        masked, self._masked = self._masked, set()
        return masked

    def _compare(self, before: str, after: str) -> set[str]:
        """The kinds of noise that account for all that differs between two cells. There are none if data differs."""
        (old_shape, old), (new_shape, new) = self._read(before), self._read(after)
        if old_shape != new_shape:
            return set()
        for was, now in zip(*([each for each in tokens if each.moment] for tokens in (old, new)), strict=False):
            if was.text != now.text and not self._same_time(was, now):
                return set()
        return {token.kind for token in {*old} ^ {*new} or old}

    def _same_time(self, old: _Token, new: _Token) -> bool:
        assert old.moment and new.moment
        return self._clocks.agree(old.moment, new.moment) or (
            self._varies(old.text) and self._varies(new.text) and self._clocks.keep_step(old.moment, new.moment)
        )

    def _tokenize(self, cell: str) -> tuple[str, list[_Token]]:
        if cell.startswith(f"{DIGEST}\1"):  # masking a file's hash would hide all that the file holds
            return cell, []
        pieces = list(self._pieces(cell))
        shape = "".join(piece if isinstance(piece, str) else f"<{piece.label}>" for piece in pieces)
        shape = shape if self._steady is None else _RANDOM_TEXT.sub("<varying>", shape)
        return shape, [piece for piece in pieces if isinstance(piece, _Token)]

    def _pieces(self, cell: str) -> Iterator[str | _Token]:
        """The whole cell: data as text, and noise as tokens."""
        position = 0
        for match in self._pattern.finditer(cell):
            if piece := self._classify(match):
                yield from self._words(cell[position : match.start()])
                yield piece
                position = match.end()
        yield from self._words(cell[position:])

    def _words(self, text: str) -> Iterator[str | _Token]:
        position = 0
        for word in recurring.WORD.finditer(text) if self._steady is not None else ():
            if self._varies(word[0]):
                rough = recurring.roughly(word[0])
                label = "varying" if self._varies(rough) else rough
                yield from (text[position : word.start()], _Token(VARYING, label, word[0]))
                position = word.end()
        yield text[position:]

    def _classify(self, match: re.Match[str]) -> str | _Token | None:
        """None if the match is only ordinary words."""
        text = match[0]
        if match["literal"]:
            label = self._literals[text]
            kind = "ports" if label.endswith(_ADDRESSES) else "run ids" if label == "run id" else "temporary paths"
            return _Token(kind, label, text)
        if match.lastgroup == "hash":
            return _Token(VARYING, f"hex{len(text)}", text) if self._varies(text) else text
        if match["port"]:  # one that the system chose, such as the closed one that stands for an outage
            return _Token("ports", "port", text)
        if match["temporary"]:
            return _Token("temporary paths", f"{text.partition('tmp')[0]}tmp name", text)
        if match["uuid"] or match["packed"]:
            uuid, capitals = recurring.canonical(match), " in capitals" * bool(match["uuid"] and text.isupper())
            return text if self._is_given(uuid) else _Token(UUIDS, f"uuid{len(text)} v{uuid[12]}{capitals}", text)
        if match["object_id"]:
            made = Moment(int(text[:8], 16), "object id")
            return _Token("ObjectIds", "ObjectId", text, made) if self._clocks.near(made) else None
        moment = Moment.read(match)
        if moment and self._clocks.near(moment, _FURTHEST if self._varies(text) else 0):
            return _Token("times", f"time {moment.form}", text, moment)
        return None

    def _varies(self, word: str) -> bool:
        return self._steady is not None and word not in self._steady


def _any_of(texts: Iterable[str], depth: int = 2) -> str:
    """A pattern for the longest that matches. It branches on the first characters, as there may be thousands."""
    ordered = sorted(texts, reverse=True)
    branches: Iterable[str] = map(re.escape, ordered)
    if depth and len(ordered) > 16:
        groups = groupby(ordered, key=lambda text: text[:1])
        branches = (re.escape(first) + _any_of((text[1:] for text in group), depth - 1) for first, group in groups)
    return f"(?:{'|'.join(branches)})" if ordered else "(?!)"
