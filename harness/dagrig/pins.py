"""Versions that install together, and then do not work."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

_SFTP, _SSH = "apache-airflow-providers-sftp", "apache-airflow-providers-ssh"


class BadPin(NamedTuple):
    when: Mapping[str, str]  # a specifier for each package
    harm: str
    install: str  # the requirements that mend it, with spaces between

    @property
    def remedy(self) -> str:
        return f"Run: pip install {shlex.join(self.install.split())}"


BAD_PINS = (
    BadPin({"apache-airflow": "<3.2", "cryptography": ">=51"}, "connections cannot be decrypted", "cryptography<51"),
    BadPin({"apache-airflow": "==3.0.*", "fastapi": ">=0.118"}, "tasks cannot run", "fastapi<0.118"),
    BadPin({"apache-airflow": "==3.2.*", "fastapi": ">=0.170"}, "tasks cannot run", "fastapi<0.137 cadwyn<7.1"),
    BadPin({_SSH: "<=4.0.0", "paramiko": ">=4"}, "SSHHook and SFTPHook cannot be imported", "paramiko<4"),
    BadPin({_SFTP: ">=5.1.2,<5.3"}, "SFTPSensor succeeds on a missing file", f"{_SFTP}>=5.3"),
)


def has(versions: Mapping[str, str], name: str, specifier: str) -> bool:
    """`versions` are by canonical name."""
    return name in versions and SpecifierSet(specifier).contains(versions[name], prereleases=True)


def bad_pins(versions: Mapping[str, str]) -> list[BadPin]:
    return [pin for pin in BAD_PINS if all(has(versions, *condition) for condition in pin.when.items())]
