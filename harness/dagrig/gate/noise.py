"""What differs between two runs of the same code, and so is no change."""

import re
from collections.abc import Container, Iterable, Mapping
from functools import lru_cache
from itertools import groupby, zip_longest
from operator import ne

from dagrig.data.pairing import Tolerance
from dagrig.gate import identifiers, moments
from dagrig.gate.moments import Clocks, Moment

_PATTERN = rf"""
    {identifiers.PATTERN}
  | (?<![0-9A-Za-z])(?P<object_id>[0-9a-f]{{24}})(?![0-9a-fA-F])
  | (?<=/)(?P<temporary>tmp\.[A-Za-z0-9]{{10}}|(?:airflow)?tmp[a-z0-9_]{{8}})(?![A-Za-z0-9])
  | (?P<port>(?:(?<=localhost:)|(?<=127\.0\.0\.1:)|(?<=",[ ]port[ ]))[3-6]\d{{4}})(?!\d)
  | (?<!\d)(?:{moments.PATTERN})
"""
_LIKELY = r"(?=\d|[a-fA-F][\da-fA-F]{7}|tmp|airflow|(?<=\"))"  # how those start, which is quick to test
UUIDS = "UUIDs"
_ADDRESSES = ("port", "host")  # how the labels of those literals end

_Token = tuple[str, str, Moment | None]  # what the report calls its kind, its text, and the time that it holds


class Noise(Tolerance):
    """The tolerance for one test. Both sides are read by the same rules, so equal texts always agree."""

    def __init__(
        self, clocks: Clocks, literals: Mapping[str, str], sides: tuple[Container[str], ...], project: Container[str]
    ) -> None:
        self._clocks, self._literals, self._sides, self._project = clocks, literals, sides, project
        numbers = [text for text, label in literals.items() if label.endswith(_ADDRESSES)]
        words = literals.keys() - numbers
        literal = rf"(?<![0-9A-Za-z.]){_any_of(numbers)}(?![0-9A-Za-z]|\.\d)|{_any_of(words)}"
        self._pattern = re.compile(f"(?P<literal>{literal}) | {_LIKELY}(?:{_PATTERN})", re.VERBOSE)
        self._read = lru_cache(64)(self._tokenize)  # a row is read cell by cell, as most cells repeat
        self._masked: set[str] = set()

    def shape(self, text: str) -> tuple[str, str]:
        cells = list(map(self._read, text.split("\0")))
        times = (f"{moment.seconds:020.6f}" for _, tokens in cells for _, _, moment in tokens if moment)
        return "\0".join(shape for shape, _ in cells), " ".join(times)

    def agree(self, before: str, after: str) -> bool:
        if before == after:
            return True
        cells = [pair for pair in zip_longest(before.split("\0"), after.split("\0"), fillvalue="\0") if ne(*pair)]
        (old_shape, old), (new_shape, new) = (self._read("\0".join(side)) for side in zip(*cells, strict=True))
        if old_shape != new_shape or len(old) != len(new):
            return False
        differing = [(kind, was, now) for (kind, a, was), (_, b, now) in zip(old, new, strict=True) if a != b]
        if not all(self._clocks.agree(was, now) for _, was, now in differing if was and now):
            return False
        self._masked.update(kind for kind, _, _ in differing)
        return True

    def take_masked(self) -> set[str]:
        """The kinds of noise that made texts agree since the last call."""
        masked, self._masked = self._masked, set()
        return masked

    def _tokenize(self, text: str) -> tuple[str, list[_Token]]:
        tokens: list[_Token] = []

        def replace(match: re.Match[str]) -> str:
            kind, label, moment = self._classify(match)
            if not kind or (moment and not self._clocks.near(moment)):
                return match[0]
            tokens.append((kind, match[0], moment))
            return f"<{label}>"

        return self._pattern.sub(replace, text), tokens

    def _classify(self, match: re.Match[str]) -> tuple[str, str, Moment | None]:
        """The kind of noise, or "" for data; what stands for it; and its time."""
        if match["literal"]:
            label = self._literals[match[0]]
            kind = "ports" if label.endswith(_ADDRESSES) else "run ids" if label == "run id" else "temporary paths"
            return kind, label, None
        if match["port"]:  # one that the system chose, such as the closed one that stands for an outage
            return "ports", "port", None
        if match["temporary"]:
            return "temporary paths", f"{match[0].partition('tmp')[0]}tmp<temporary name", None
        if match["uuid"] or match["packed"]:
            uuid = identifiers.canonical(match)
            given = all(uuid in side for side in self._sides) or uuid in self._project
            capitals = " in capitals" * bool(match["uuid"] and match[0].isupper())
            return "" if given else UUIDS, f"uuid{len(match[0])} v{uuid[12]}{capitals}", None
        if match["object_id"]:
            return "ObjectIds", "ObjectId", Moment(int(match[0][:8], 16), "object id")
        moment = Moment.read(match)
        return ("times", f"time {moment.form}", moment) if moment else ("", "", None)


def _any_of(texts: Iterable[str], depth: int = 2) -> str:
    """A pattern for the longest that matches. It branches on the first characters, as there may be thousands."""
    ordered = sorted(texts, reverse=True)
    branches: Iterable[str] = map(re.escape, ordered)
    if depth and len(ordered) > 16:
        groups = groupby(ordered, key=lambda text: text[:1])
        branches = (re.escape(first) + _any_of((text[1:] for text in group), depth - 1) for first, group in groups)
    return f"(?:{'|'.join(branches)})" if ordered else "(?!)"
