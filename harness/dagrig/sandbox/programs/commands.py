"""Shell commands and arguments: a program that is not Python is given the real places of private paths."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from dagrig.hooks.disk import Disk, lies_in
from dagrig.sandbox.programs.shell_writes import SHELLS

# A path starts a word, or follows one of these. After anything else, as in $DIR/tmp or https://host/tmp, it does not.
_PATH_START = r"""(?:^|(?<=[\s=:,;|&<>(\[{`@#^])|(?<=:-)|(?<=^-\w)|(?<=\s-\w)|(?<=file://)|(?<=sqlite:///))[\\"']*"""
_SHEBANG = re.compile(rf"#!.*\b({'|'.join(SHELLS)})\b".encode())
_WORD = re.compile(r"[\w./@+-]+")
_RUN_BY_A_SHELL = re.compile(  # whatever its name; not after -c, which takes a command
    rf"""(?:(?<![\w.-])(?:{"|".join(SHELLS)}|source)|(?:^|[;&|]) *\.)(?: +-[abd-z]+)* +["']?(?=([\w./][\w./@+-]*))""",
    re.M,
)
_PSQL_COMMAND, _EVERYTHING = re.compile(r"^[ \t]*\\[a-z].*", re.MULTILINE), re.compile(r".+", re.DOTALL)
_LONGEST_SCRIPT = 10_000_000  # bytes; anything longer is an installer with a payload


class Commands:
    """For one program's start. `steer` makes the changes to a command that are not about paths."""

    def __init__(self, disk: Disk, steer: Callable[[str], str]) -> None:
        self._disk, self._steer = disk, steer
        self._scripts_seen: set[str] = set()
        prefixes = "|".join(map(re.escape, sorted(disk.prefixes, key=len, reverse=True)))
        self._paths = re.compile(rf"({_PATH_START})({prefixes})(?![\w.-])", re.MULTILINE)

    def real(self, text: str) -> str:
        return self._paths.sub(self._real_prefix, text)

    def rewritten(self, argv: list[str], folder: str) -> list[str]:
        """The scripts that it names are rewritten too, in the test's own copy, and those that they name."""
        argv = list(map(self._rewrite, argv))
        self._rewrite_scripts(" ".join(argv), [folder])
        return argv

    def _rewrite(self, text: str) -> str:
        return self.real(self._with_copied_scripts(self._steer(text)))

    def _rewrite_scripts(self, text: str, folders: list[str]) -> None:
        for script in map(Path, set(self._scripts(text, folders)) - self._scripts_seen):
            self._scripts_seen.add(str(script))
            status, before = script.stat(), os.fsdecode(script.read_bytes())
            runnable = _PSQL_COMMAND if script.suffix == ".sql" else _EVERYTHING
            after = runnable.sub(lambda part: self._rewrite(part[0]), before)
            if after != before:
                script.chmod(status.st_mode | 0o200)
                script.write_bytes(os.fsencode(after))
                os.utime(script, ns=(status.st_atime_ns, status.st_mtime_ns))
            self._rewrite_scripts("\n".join(runnable.findall(after)), [*folders, str(script.parent)])

    def _with_copied_scripts(self, text: str) -> str:
        """A script of the project's that names private paths has to be rewritten, so the test's copy runs instead."""

        def copy(word: re.Match[str]) -> str:
            for prefix, source in self._disk.origins.items():
                if lies_in(word[0], source) and os.path.isfile(word[0]) and _is_script(Path(word[0])):
                    script = os.fsdecode(Path(word[0]).read_bytes())
                    return prefix + word[0][len(source) :] if self.real(self._steer(script)) != script else word[0]
            return word[0]

        return _WORD.sub(copy, text)

    def _scripts(self, text: str, folders: list[str]) -> Iterator[str]:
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
