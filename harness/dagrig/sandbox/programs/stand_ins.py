"""Programs that would go their own way. Each has a stand-in first on the PATH, which asks here what to run."""

import re
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from dagrig.sandbox.programs import archivers, psql
from dagrig.sandbox.programs.dated import DatedPrograms, whose_times_it_reads
from dagrig.sandbox.programs.gateway import Gateway
from dagrig.sandbox.programs.proxy import Proxy
from dagrig.sandbox.programs.sleepers import Sleepers, seconds_in

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard

_UNHELD = (
    "ssh scp sftp nc ncat netcat socat telnet ftp lftp ping dig nslookup mysql mariadb mysqldump mongo mongosh "
    "mongoimport mongoexport mongodump mongorestore redis-cli sqlcmd sqlplus kcat docker podman kubectl helm aws az "
    "gcloud gsutil bq sendmail mail mailx"
)
NETWORK_PROGRAMS = (*psql.PROGRAMS, *_UNHELD.split())
_NAMES = (*NETWORK_PROGRAMS, "curl", "wget", "sleep", "date", "touch", "find", "ls", "stat", "tar", "zip")
_CODE = f"import sys; sys.path.append({str(Path(__file__).parents[2])!r}); from hooks.stand_in import main; main()"
_BY_WHOLE_PATH = re.compile(rf"(?<![\w./$}}-])(?:/[\w@+-][\w.@+-]*)*/s?bin/({'|'.join(_NAMES)})(?![\w./-])")
_NEW_SEARCH_PATH = re.compile(r"""(?<![\w$])PATH=["']?(?=[^\s"':]*/s?bin(?![\w./-]))""")

_COUNTED_SLEEP = """sleep() {
    local ahead=$((SECONDS - $(date +%s))) status=0
    command sleep "$@" || status=$?
    SECONDS=$((ahead + $(date +%s)))
    return $status
}
"""


class StandIns:
    def __init__(self, guard: "Guard", gateway: Gateway, proxy: Proxy, sleepers: Sleepers) -> None:
        self._guard, self._gateway, self._proxy, self._sleepers = guard, gateway, proxy, sleepers
        self.folder = guard.folder / "bin"
        self._script = self.folder / ".stand-in"
        command = shlex.join([sys.executable, "-I", "-S", "-c", _CODE, gateway.ticket])
        self.folder.mkdir()
        self._script.write_text(f'#!/bin/sh\nexec {command} "$0" "$@"\n')
        self._script.chmod(0o755)
        for name in _NAMES:
            if name in NETWORK_PROGRAMS or shutil.which(name):
                (self.folder / name).symlink_to(self._script)
        self.bash_start = self.folder / ".bash-start"  # a login shell reads it after its profile has set a PATH
        self.bash_start.write_text(f"PATH={self.folder}:${{PATH#{self.folder}:}}\n")

    def keep_first(self, command: str) -> str:
        """Even in a command that names a program by its whole path, or sets a PATH of its own."""

        def stand_in(program: re.Match[str]) -> str:  # that of /usr/bin/psql lies at usr/bin/psql in the folder
            link = self.folder / program[0].removeprefix(str(self.folder)).lstrip("/")
            if not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._script)
            return str(link)

        first = f"{self.folder}:"
        command = _NEW_SEARCH_PATH.sub(rf"\g<0>{first}", command).replace(first * 2, first)  # a script may run again
        return _BY_WHOLE_PATH.sub(stand_in, command)

    def count_sleeps_for(self, command: str) -> None:
        """From the first command that reads Bash's own clock, since it makes each sleep dearer."""
        if re.search(r"\bSECONDS\b", command) and _COUNTED_SLEEP not in self.bash_start.read_text():
            with self.bash_start.open("a") as start:
                start.write(_COUNTED_SLEEP)

    def program(
        self, path: str, arguments: list[str], env: dict[str, str], pid: int
    ) -> tuple[list[str], dict[str, str]]:
        """What the stand-in at `path` is to become."""
        name, program, disk = Path(path).name, self._real_program(path, env), self._guard.disk
        cwd, root = Path(env.get("PWD", "/")), Path(disk.root)  # the stand-in's shell has just set PWD
        show = self._guard.clock.file_times.show
        if show(whose_times_it_reads(name, arguments, cwd, root)):
            show(root.rglob("*"))  # or Bash's -nt would compare a virtual time with an older file's real one
        match name:
            case _ if name in psql.PROGRAMS:
                return psql.steer(program, arguments, env, self._gateway.resolve, disk)
            case _ if name in NETWORK_PROGRAMS:
                self._guard.check("program", name)
            case "curl" | "wget":
                arguments = self._proxy.steer(name, arguments, env)
            case "sleep" if seconds := seconds_in(arguments):
                self._sleepers.sleep(pid, seconds)
                arguments = ["0"]
            case "date" | "touch" | "find":
                arguments = getattr(DatedPrograms(self._guard.folder, env), name)(arguments)
            case "tar":
                arguments = DatedPrograms(self._guard.folder, env).tar(arguments)
                return archivers.renaming_tar([program, *arguments], disk.root), env
            case "zip":
                return archivers.zip_from_the_top([program, *arguments], disk.root), env
        return [program, *arguments], env

    def _real_program(self, path: str, env: dict[str, str]) -> str:
        """The one that was named, or else the first on the PATH; "" if there is none."""
        named = self._guard.disk.readable(path.removeprefix(str(self.folder)))
        places = [named, *(f"{folder}/{Path(path).name}" for folder in env.get("PATH", "").split(":"))]
        return next((file for file in places if shutil.which(file) and not self._script.samefile(file)), "")
