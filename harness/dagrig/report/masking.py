"""Keeps passwords and keys out of what is written down."""

import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

T = TypeVar("T")
MASK = "***"

# Passwords like these are also the names of tables, folders and packages, so they are masked only where they stand as
# a password: in a URL, or after a word such as `password=`.
_SHORTEST = 5
_ORDINARY_WORDS = frozenset({"airflow", "postgres", "mongo", "mongodb", "password", "secret", "admin"})

_SENSITIVE = r"(?:password|passwd|passphrase|secret|secret_key|access_key|private_key|api_?key|token)"
_SENSITIVE_NAME = re.compile(rf"{_SENSITIVE}$", re.IGNORECASE)
_STANDING_AS_SECRET = re.compile(
    rf"""(?P<before>://[^\s/:@]{{0,200}}:)[^\s/]{{1,500}}(?=@)
    | (?P<named>{_SENSITIVE}(?:\\?["'])?(?:[ ]?=[ ]?|:[ ]?)(?=\\?["']))
      (?P<quote>\\?["'])(?:(?!(?P=quote))(?:\\.|[^\\\n])){{1,4000}}(?=(?P=quote))
    | (?P<bare>{_SENSITIVE}=)[^\s"'&;,)]+
    | -----BEGIN[A-Z ]{{1,20}}PRIVATE[ ]KEY-----(?:[\w\s+/=\\:,]|-(?!-))*
      (?:-----END[A-Z ]{{1,20}}PRIVATE[ ]KEY-----)?""",
    re.IGNORECASE | re.VERBOSE,
)


class Masker:
    """Called with text, or lists and dicts of it, returns the same with the secrets replaced."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in secrets
            if len(secret) >= _SHORTEST and secret.lower() not in _ORDINARY_WORDS
            for spelling in _spellings(secret)
        }
        self._known = sorted(spellings, key=len, reverse=True)

    def __call__(self, value: T) -> T:
        masked: T = self._mask(value)
        return masked

    def known(self, text: str) -> str:
        """Masks only the secrets that it was given, and nothing for the way it looks."""
        for secret in self._known:
            text = text.replace(secret, MASK)
        return text

    def _mask(self, value: Any) -> Any:
        if isinstance(value, str):
            return _STANDING_AS_SECRET.sub(_keep_context, self.known(value))
        if isinstance(value, dict):
            return {
                self._mask(key): MASK if item and is_sensitive(str(key)) else self._mask(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._mask(item) for item in value]
        return value


def is_sensitive(name: str) -> bool:
    """Whether a Variable, field or setting of this name holds a secret."""
    return bool(_SENSITIVE_NAME.search(name))


def _spellings(secret: str) -> set[str]:
    """The secret as it is, and as a URL, JSON and repr write it."""
    return {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1], repr(secret)[1:-1]}


def _keep_context(match: re.Match[str]) -> str:
    return "".join(part or "" for part in match.group("before", "named", "quote", "bare")) + MASK
