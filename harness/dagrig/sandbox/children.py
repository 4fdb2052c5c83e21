"""How a task's programs are started: with real paths, steered connections and a fence."""

import os
import re
import shlex
import ssl
import sys
from contextlib import suppress
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import psutil

from dagrig.errors import DagrigError
from dagrig.hooks import libpq, libraries, native_files
from dagrig.hooks.child import PROGRAM_FOLDERS, TICKET
from dagrig.hooks.disk import DEVICES, WRITABLE
from dagrig.hooks.sockets import LOOPBACK
from dagrig.sandbox import layout
from dagrig.sandbox.commands import SHELLS, Commands
from dagrig.sandbox.gateway import Gateway
from dagrig.sandbox.shell_writes import plain_writes

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard

_BOOT = Path(__file__).with_name("boot")
_UNHELD = (
    "ssh scp sftp nc ncat netcat socat telnet ftp lftp ping dig nslookup mysql mariadb mysqldump mongo mongosh "
    "mongoimport mongoexport mongodump mongorestore redis-cli sqlcmd sqlplus kcat docker podman kubectl helm aws az "
    "gcloud gsutil bq sendmail mail mailx"
)
_NETWORK_PROGRAMS = (*libpq.PROGRAMS, *_UNHELD.split())
_NOT_HOSTS = {
    name.lower().partition(".")[0] for name in (*_NETWORK_PROGRAMS, *libraries.UNHELD, *native_files.FETCH_URLS)
}
_BY_WHOLE_PATH = re.compile(rf"(?<![\w./$}}-])((?:/[\w.@+-]+)*/s?bin)/({'|'.join(_NETWORK_PROGRAMS)})(?![\w./-])")
_BASH_SOCKET = re.compile(r"/dev/(tcp|udp)/([\w.-]+)/(\d+)")
_PSQL_COMMAND, _EVERYTHING = re.compile(r"^[ \t]*\\[a-z].*", re.MULTILINE), re.compile(r".+", re.DOTALL)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
_TRUST_VARIABLES = ("CURL_CA_BUNDLE", "SSL_CERT_FILE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_WGET_SETTINGS = "waitretry = 0\n"  # or it would go on trying a refused address for minutes
_DNS_PORT = 53


class Children:
    def __init__(self, guard: "Guard") -> None:
        if not re.fullmatch(r"[\w./@+-]+", str(guard.folder)):
            raise DagrigError(f"A shell would misread {guard.folder}. Set TMPDIR to a folder with a plainer name.")
        self._guard, self._disk = guard, guard.disk
        self._gateway = Gateway(guard)
        self._lock = RLock()
        self._wgetrc = guard.folder / "wgetrc"
        self._wgetrc.write_text(_WGET_SETTINGS)
        self._stand_ins = guard.folder / "bin"
        self._stand_ins.mkdir()
        script = guard.folder / "stand-in"
        command = shlex.join([sys.executable, "-I", "-S", str(_BOOT / "sitecustomize.py")])
        script.write_text(f'#!/bin/sh\nexec {command} "$0" "$@"\n')
        script.chmod(0o755)
        for name in _NETWORK_PROGRAMS:
            (self._stand_ins / name).symlink_to(script)

    def ticket(self) -> dict[str, str]:
        with self._lock:
            self._disk.copy_sources()  # nothing tells what a child will write
            self._gateway.ports()
        return {TICKET: self._gateway.ticket, "PYTHONPATH": _prepend(_BOOT, os.environ.get("PYTHONPATH", ""))}

    def launch(self, argv: list[str], env: dict[str, str], cwd: str) -> dict[str, Any]:
        """`argv` has the program to run before the arguments that it gets."""
        with self._lock:
            self._disk.copy_sources()
            ports = self._gateway.ports()
            commands, folder = Commands(self._disk), self._disk.readable(cwd)
            homes: list[str] = []  # of the network programs that are named by their whole path
            argv = [self._rewrite(word, commands, homes) for word in argv]
            env = {name: commands.real(value) for name, value in env.items()}
            self._rewrite_scripts(" ".join(argv), [folder], commands, homes, set())
            self._check_writes(argv, folder)
            for alias in self._guard.addresses.aliases_with_port(" ".join([*argv, *env.values()])):
                argv = [word.replace(alias, LOOPBACK) for word in argv]  # only our own hooks know the name
                env = {name: value.replace(alias, LOOPBACK) for name, value in env.items()}
            return {"argv": argv, "env": self._environment(env, homes), "cwd": folder, "fence": self._fence(ports)}

    def close(self) -> None:
        """End what the tasks left running in the background: it would write to a folder that is about to go."""
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get(TICKET) == self._gateway.ticket:
                    process.kill()
        self._gateway.close()

    def _check_writes(self, argv: list[str], folder: str) -> None:
        """The fence would stop these too, but it could not name the setting, and not every system has one."""
        command = shlex.join(argv[1:])
        if Path(argv[0]).name in SHELLS and len(argv) > 2:
            if len(argv) > 3 and re.fullmatch("-[a-z]*c", argv[2]):
                command = argv[3]
            elif os.path.isfile(script := os.path.join(folder, argv[2])):
                command = os.fsdecode(Path(script).read_bytes())
        for path in plain_writes(command, folder):
            # What still looks private was not rewritten, as in `cd /opt && rm -rf airflow`: it is the real one.
            if self._disk.is_private(path) or self._disk.writable(path, follow=False) is None:
                self._guard.check("path", path)

    def _rewrite(self, text: str, commands: Commands, homes: list[str]) -> str:
        def stand_in(program: re.Match[str]) -> str:
            if program[1] != str(self._stand_ins):
                homes.append(program[1])
            return f"{self._stand_ins}/{program[2]}"

        def bash_socket(address: re.Match[str]) -> str:
            return "/dev/{}/{}/{}".format(address[1], *self._gateway.resolve(address[2], int(address[3])))

        return _BASH_SOCKET.sub(
            bash_socket, commands.real(commands.with_copied_scripts(_BY_WHOLE_PATH.sub(stand_in, text)))
        )

    def _rewrite_scripts(
        self, text: str, folders: list[str], commands: Commands, homes: list[str], seen: set[str]
    ) -> None:
        """Rewrite, in the test's own copy, each script that the text names, and those that they name."""
        for script in map(Path, set(commands.scripts(text, folders)) - seen):
            seen.add(str(script))
            status, before = script.stat(), os.fsdecode(script.read_bytes())
            runnable = _PSQL_COMMAND if script.suffix == ".sql" else _EVERYTHING
            after = runnable.sub(lambda part: self._rewrite(part[0], commands, homes), before)
            if after != before:
                script.chmod(status.st_mode | 0o200)
                script.write_bytes(os.fsencode(after))
                os.utime(script, ns=(status.st_atime_ns, status.st_mtime_ns))
            self._rewrite_scripts(
                "\n".join(runnable.findall(after)), [*folders, str(script.parent)], commands, homes, seen
            )

    def _environment(self, env: dict[str, str], homes: list[str]) -> dict[str, str]:
        root = self._disk.root
        env = {"HOME": root + layout.HOME, "TMPDIR": f"{root}/tmp"} | env | {TICKET: self._gateway.ticket}
        env["PATH"] = _prepend(self._stand_ins, env.get("PATH", f"/usr/local/bin:{os.defpath}"))
        env[PROGRAM_FOLDERS] = os.pathsep.join(homes)
        env["PYTHONPATH"] = _prepend(_BOOT, env.get("PYTHONPATH", ""))
        env |= dict.fromkeys(_PROXY_VARIABLES, self._gateway.proxy) | {"no_proxy": "", "NO_PROXY": ""}
        env["WGETRC"] = str(self._wgetrc)
        if site := next(iter(self._guard.addresses.sites.values()), None):
            trusted = self._guard.folder / "trusted.pem"
            if not trusted.exists():
                usual = self._guard.addresses.allowed and ssl.get_default_verify_paths().cafile
                trusted.write_bytes(site.authority.encode() + (Path(usual).read_bytes() if usual else b""))
                self._wgetrc.write_text(f"{_WGET_SETTINGS}ca_certificate = {trusted}\n")
            env |= dict.fromkeys(_TRUST_VARIABLES, str(trusted))
        return env

    def _fence(self, ports: set[int]) -> dict[str, Any]:
        """Landlock tells ports apart, but not hosts: a host that is allowed on every port opens them all."""
        allowed = {port for host, port in self._guard.addresses.allowed if port or host not in _NOT_HOSTS}
        return {
            "writable": [*DEVICES, *(path for path, kind in self._disk.prefixes.items() if kind == WRITABLE)],
            "hidden": [os.path.realpath(path) for path in layout.credentials() if self._disk.is_private(path)],
            "ports": None if None in allowed else [*ports, *allowed, *([_DNS_PORT] if allowed else [])],
        }


def _prepend(first: Path, search_path: str) -> str:
    return os.pathsep.join(dict.fromkeys(filter(None, [str(first), *search_path.split(os.pathsep)])))
