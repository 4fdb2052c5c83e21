"""Programs that would go their own way. Each has a stand-in first on the PATH, which asks here what to run."""

import re
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from dagrig.sandbox import psql
from dagrig.sandbox.dated_programs import DatedPrograms
from dagrig.sandbox.gateway import Gateway
from dagrig.sandbox.proxy import Proxy
from dagrig.sandbox.sleepers import Sleepers, seconds_in

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard

_UNHELD = (
    "ssh scp sftp nc ncat netcat socat telnet ftp lftp ping dig nslookup mysql mariadb mysqldump mongo mongosh "
    "mongoimport mongoexport mongodump mongorestore redis-cli sqlcmd sqlplus kcat docker podman kubectl helm aws az "
    "gcloud gsutil bq sendmail mail mailx"
)
NETWORK_PROGRAMS = (*psql.PROGRAMS, *_UNHELD.split())
_TELL_TIME = ("date", "touch", "find", "ls", "stat")
_NAMES = (*NETWORK_PROGRAMS, *_TELL_TIME, "curl", "wget", "sleep")
_CODE = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); from hooks.stand_in import main; main()"
_BY_WHOLE_PATH = re.compile(rf"(?<![\w./$}}-])(?:/[\w@+-][\w.@+-]*)*/s?bin/({'|'.join(_NAMES)})(?![\w./-])")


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
            (self.folder / name).symlink_to(self._script)

    def replace_whole_paths(self, text: str) -> str:
        """The stand-in for /usr/bin/psql lies at usr/bin/psql in the folder."""

        def stand_in(program: re.Match[str]) -> str:
            link = self.folder / program[0].removeprefix(str(self.folder)).lstrip("/")
            if not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self._script)
            return str(link)

        return _BY_WHOLE_PATH.sub(stand_in, text)

    def program(
        self, path: str, arguments: list[str], env: dict[str, str], pid: int
    ) -> tuple[list[str], dict[str, str]]:
        """What the stand-in at `path` is to become."""
        name = Path(path).name
        if name in psql.PROGRAMS:
            arguments, env = psql.steer(arguments, env, self._gateway.resolve, self._guard.disk.written)
        elif name in NETWORK_PROGRAMS:
            self._guard.check("program", name)
        elif name in ("curl", "wget"):
            arguments = self._through_proxy(name, arguments, env)
        elif name == "sleep" and (seconds := seconds_in(arguments)):
            self._sleepers.sleep(pid, seconds)
            arguments = ["0"]
        elif name in _TELL_TIME:
            arguments = self._on_the_clock(name, arguments, env)
        return [self._real_program(path, env), *arguments], env

    def _on_the_clock(self, name: str, arguments: list[str], env: dict[str, str]) -> list[str]:
        if name not in ("date", "touch") or any(re.match("-u?r|--ref", word) for word in arguments):
            self._guard.clock.file_times.show(Path(self._guard.disk.root).rglob("*"))
        dated = DatedPrograms(self._guard.folder, env)
        return {"date": dated.date, "touch": dated.touch, "find": dated.find}.get(name, list)(arguments)

    def _through_proxy(self, name: str, arguments: list[str], env: dict[str, str]) -> list[str]:
        """The last option wins. Round the proxy, the fence would stop them, but nothing would report it."""
        if name == "wget":  # it would go on trying a refused address for minutes
            options = ["-e", "use_proxy=on", "-e", "no_proxy=", "--waitretry=0"]
            options += [f"--execute={scheme}_proxy={self._proxy.url}" for scheme in ("http", "https", "ftp")]
            options += [f"--ca-certificate={env['SSL_CERT_FILE']}"] if "SSL_CERT_FILE" in env else []
        else:
            options = ["--noproxy", "", "--proxy", self._proxy.url]
            for option, path in pairwise(arguments):
                if option == "--unix-socket":
                    self._guard.resolve(path, None)
                    return arguments
        ends = [index for index, word in enumerate(arguments) if word in ("--", "--next", "-:")] + [len(arguments)]
        return [word for start, end in pairwise([0, *ends]) for word in (*arguments[start:end], *options)]

    def _real_program(self, path: str, env: dict[str, str]) -> str:
        whole, name = Path(path.removeprefix(str(self.folder))), Path(path).name
        folders = [self._guard.disk.readable(str(whole.parent)), *env.get("PATH", "").split(":")]
        search = ":".join(folder for folder in folders if folder not in ("", "/", str(self.folder)))
        return shutil.which(name, path=search) or ""
