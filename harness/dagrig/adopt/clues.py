"""What a project's code is boiled down to: its calls and its texts, with the values that can be told beforehand."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeGuard

UNKNOWN = "\0"  # stands in a text for each part that only running the code would tell
PASSED = object()  # the value of a parameter, or of an attribute of `self`: whoever passes it is read elsewhere

_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
_KEY = r"""(?:\.get\(\s*["']|\[["']|\.(?!get\b))(?P<key>(?<=["'])[^"']+|\w+)"""


class Place(NamedTuple):
    file: str  # from the project's root
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Call:
    """A call, with its callee's imported name. A dict display, a signature and an operator object count as calls."""

    callee: str
    args: list[Any]
    keywords: Mapping[str, Any]
    place: Place
    imports: frozenset[str] = frozenset()  # the packages that its file imports

    def first(self, keyword: str) -> Any:
        """The first argument, whether or not it is named."""
        return self.keywords.get(keyword, *self.args[:1])


@dataclass(frozen=True)
class Text:
    value: str
    place: Place

    def references(self, owner: str) -> Iterator[tuple[str, str]]:
        """Each key that a Jinja template takes from `owner`, such as "var.value", and what follows the key."""
        for template in _TEMPLATE.findall(self.value):
            for match in re.finditer(rf"(?<![\w.]){re.escape(owner)}{_KEY}", template):
                yield match["key"], template[match.end() :].lstrip("\"' ")


Clue = Call | Text


def calls(clues: Iterable[Clue]) -> Iterator[Call]:
    return (clue for clue in clues if isinstance(clue, Call))


def texts(clues: Iterable[Clue]) -> Iterator[Text]:
    return (clue for clue in clues if isinstance(clue, Text))


def untemplated(text: str) -> str:
    return _TEMPLATE.sub(UNKNOWN, text)


def is_known(value: Any) -> TypeGuard[str]:
    return isinstance(value, str) and bool(value) and UNKNOWN not in value
