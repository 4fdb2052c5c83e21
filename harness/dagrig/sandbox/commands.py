"""Shell commands and arguments: a program that is not Python is given the real places of private paths."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dagrig.hooks.disk import Disk, lies_in

SHELLS = ("sh", "bash", "dash", "zsh", "ksh")

# A path starts a word, or follows one of these. After anything else, as in $DIR/tmp or https://host/tmp, it does not.
_PATH_START = r"""(?:^|(?<=[\s=:,;|&<>(\[{`@])|(?<=:-)|(?<=^-\w)|(?<=\s-\w)|(?<=file://)|(?<=sqlite:///))[\\"']*"""
_SHEBANG = re.compile(rf"#!.*\b({'|'.join(SHELLS)})\b".encode())
_WORD = re.compile(r"[\w./@+-]+")
_RUN_BY_A_SHELL = re.compile(  # whatever its name; not after -c, which takes a command
    rf"""(?:(?<![\w.-])(?:{"|".join(SHELLS)}|source)|(?:^|[;&|]) *\.)(?: +-[abd-z]+)* +["']?(?=([\w./][\w./@+-]*))""",
    re.M,
)
_LONGEST_SCRIPT = 10_000_000  # bytes; anything longer is an installer with a payload


class Commands:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        prefixes = "|".join(map(re.escape, sorted(disk.prefixes, key=len, reverse=True)))
        self._paths = re.compile(rf"({_PATH_START})({prefixes})(?![\w.-])", re.MULTILINE)

    def real(self, text: str) -> str:
        return self._paths.sub(self._real_prefix, text)

    def with_copied_scripts(self, text: str) -> str:
        """A script of the project's that names private paths has to be rewritten, so the test's copy runs instead."""

        def copy(word: re.Match[str]) -> str:
            for prefix, source in self._disk.origins.items():
                if lies_in(word[0], source) and os.path.isfile(word[0]) and _is_script(Path(word[0])):
                    script = os.fsdecode(Path(word[0]).read_bytes())
                    return prefix + word[0][len(source) :] if self.real(script) != script else word[0]
            return word[0]

        return _WORD.sub(copy, text)

    def scripts(self, text: str, folders: list[str]) -> Iterator[str]:
        """The private shell scripts that a command may run: its words, tried in each folder that it may be in."""
        words = set(_WORD.findall(text))
        named = [word for word in words if word.startswith(self._disk.root)]
        folders = [*folders, *filter(os.path.isdir, named)]
        folders += [os.path.join(folder, word) for word in re.findall(r"\bcd\s+([\w./-]+)", text) for folder in folders]
        places = {f"{folder}/{word}" for folder in set(folders) for word in words if "." in word or "/" in word}
        run = {os.path.join(folder, word) for folder in set(folders) for word in _RUN_BY_A_SHELL.findall(text)}
        for place in sorted({*named, *places, *run}):
            is_private = os.path.isfile(place) and lies_in(os.path.realpath(place), self._disk.root)
            if is_private and (place in run or _is_script(Path(place))):
                yield os.path.realpath(place)

    def _real_prefix(self, found: re.Match[str]) -> str:
        return found[1] + self._disk.root * self._disk.is_private(found[2]) + found[2]


def _is_script(file: Path) -> bool:
    if file.stat().st_size > _LONGEST_SCRIPT or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as content:
        return file.suffix in (".sh", ".bash", ".env", ".sql") or bool(_SHEBANG.match(content.readline(200)))
