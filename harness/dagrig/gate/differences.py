"""One thing that differs between the sides."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Literal

from dagrig.gate.installed import Move

Kind = Literal["import", "task", "xcom", "data", "run", "test", "warning"]


@dataclass(frozen=True)
class Difference:
    """Its texts are masked, and fit to show."""

    id: str  # the same for the same difference, in any test and on any machine
    kind: Kind
    test: str
    dag: str
    task: str
    subject: str
    before: str
    after: str
    details: list[str] = field(default_factory=list)

    @property
    def place(self) -> str:
        where = ", ".join(f"{word} {name}" for word, name in (("DAG", self.dag), ("task", self.task)) if name)
        return ": ".join(filter(None, (where, self.subject)))


@dataclass(frozen=True)
class Release:
    """Where bisecting first saw a difference."""

    package: str
    version: str
    moves: list[Move]  # what else moved with it
    untested: list[str]  # the releases just before it that could not be tried, each with the reason


@dataclass
class Cause:
    """Differences that have one explanation, and those that came with them."""

    title: str
    silent: bool  # nothing turned red
    differences: list[Difference] = field(default_factory=list)
    effects: list[Difference] = field(default_factory=list)

    @property
    def everything(self) -> list[Difference]:
        return self.differences + self.effects

    @property
    def kind(self) -> Kind:
        return self.everything[0].kind

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(each.test for each in self.everything))


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
