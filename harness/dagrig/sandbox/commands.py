"""Shell commands and arguments: a program that is not Python is given the real places of private paths."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from dagrig.sandbox.hooks.disk import Disk, lies_in

SHELLS = ("sh", "bash", "dash", "zsh", "ksh")

# A path starts a word, or follows one of these. After anything else, as in $DIR/tmp or https://host/tmp, it does not.
_PATH_START = r"""(?:^|(?<=[\s=:,;|&<>(\[{`@])|(?<=:-)|(?<=^-\w)|(?<=\s-\w)|(?<=file://)|(?<=sqlite:///))[\\"']*"""
_SHEBANG = re.compile(rf"#!.*\b({'|'.join(SHELLS)})\b".encode())
_WORD = re.compile(r"[\w./@+-]+")
_LONGEST_SCRIPT = 10_000_000  # bytes; anything longer is an installer with a payload
_CHANGE_EVERY_OPERAND = ("rm", "rmdir", "mkdir", "touch", "tee", "mv", "truncate", "unlink", "shred")
_CHANGE_LAST_OPERAND = ("cp", "install", "rsync", "ln", "chmod", "chown")
_LEAD_INS = ("sudo", "exec", "command", "time", "nohup", "!", "{")


class Commands:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        prefixes = "|".join(map(re.escape, sorted(disk.prefixes, key=len, reverse=True)))
        self._paths = re.compile(rf"({_PATH_START})({prefixes})(?![\w.-])", re.MULTILINE)

    def real(self, text: str) -> str:
        return self._paths.sub(self._real_prefix, text)

    def scripts(self, text: str, folders: list[str]) -> Iterator[str]:
        """The private shell scripts that a command may run: its words, tried in each folder that it may be in."""
        words = set(_WORD.findall(text))
        named = [word for word in words if word.startswith(self._disk.root)]
        folders = [*folders, *filter(os.path.isdir, named)]
        folders += [os.path.join(folder, word) for word in re.findall(r"\bcd\s+([\w./-]+)", text) for folder in folders]
        places = {f"{folder}/{word}" for folder in set(folders) for word in words if "." in word or "/" in word}
        for place in sorted({*named, *places}):
            if os.path.isfile(place) and lies_in(os.path.realpath(place), self._disk.root) and _is_script(Path(place)):
                yield os.path.realpath(place)

    def _real_prefix(self, found: re.Match[str]) -> str:
        return found[1] + self._disk.root * self._disk.is_private(found[2]) + found[2]


def plain_writes(command: str, folder: str) -> Iterator[str]:
    """The paths that a shell command is sure to change, read up to its first condition, loop or here-document."""
    lexer = shlex.shlex(command.replace("\\\n", " ").replace("\n", "\n;"), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    try:
        tokens = [*lexer, ";"]
    except ValueError:
        return
    for token in tokens:
        if not token or token.strip(";&|()<"):
            words.append(token)
            continue
        if words[:1] and words[0] in ("if", "for", "while", "until", "case", "function", "[", "[[", "test", "exit"):
            return
        yield from (os.path.normpath(os.path.join(folder, path)) for path in _targets(words) if _is_literal(path))
        if words[:1] in (["cd"], ["pushd"]):
            if len(words) != 2 or not _is_literal(words[1]):
                return
            folder = os.path.join(folder, words[1])
        if token not in (";", "&&", "|", "&"):
            return
        words = []


def _targets(words: list[str]) -> Iterator[str]:
    operands: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if before in (">", ">>", "&>", "&>>", ">|"):
            yield word
        elif ">" in word and not word.strip("&>|"):
            if before.isdigit() and operands[-1:] == [before]:
                operands.pop()
        elif before != ">&" and not word.startswith("-") and (operands or word not in _LEAD_INS):
            operands.append(word)
    program = os.path.basename(operands[0]) if operands else ""
    if {"-t", "-r", "--reference"} & set(words) and program in ("cp", "touch", "install", "ln", "truncate"):
        operands = operands if program == "cp" and "-t" not in words else []
    if program == "mkdir":
        yield from (path for path in operands[1:] if not os.path.isdir(path))
    elif program in _CHANGE_EVERY_OPERAND:
        yield from operands[1:]
    elif program in _CHANGE_LAST_OPERAND:
        yield from operands[2:][-1:]


def _is_literal(word: str) -> bool:
    return bool(word) and not re.search(r"[$`~{:]|^-$", word)


def _is_script(file: Path) -> bool:
    if file.stat().st_size > _LONGEST_SCRIPT or not os.access(file, os.R_OK):
        return False
    with file.open("rb") as content:
        return file.suffix in (".sh", ".bash", ".env", ".psql") or bool(_SHEBANG.match(content.readline(200)))
