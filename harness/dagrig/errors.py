"""The error that users see, and the phrases that its messages share."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dagrig.results import Run


class DagrigError(Exception):
    """Something the user can fix. The message names the cause and the remedy, and is shown with no traceback."""


class Hang(AssertionError):
    """A run was stopped because it would never have ended."""

    ended: Sequence["Run"] = ()  # among many runs, those that had ended by then


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence naming the near matches, with a leading space, or nothing."""
    matches = get_close_matches(word, list(known), n=3)
    return f" Did you mean {' or '.join(map(repr, matches))}?" if matches else ""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports of an optional dependency: turn its absence into the line that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DagrigError(f"{error.name} is not installed. Run: pip install 'pytest-dagrig[{extra}]'") from None


def toml_key(key: str) -> str:
    """For a line that a remedy tells the user to paste."""
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
