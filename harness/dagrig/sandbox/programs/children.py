"""How a task's programs are started: with real paths, steered connections and a fence."""

import os
import re
from contextlib import suppress
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

import psutil

from dagrig.errors import DagrigError
from dagrig.hooks.disk import DEVICES, WRITABLE
from dagrig.hooks.native_files import FETCH_URLS
from dagrig.hooks.native_sockets import UNHELD
from dagrig.hooks.questions import TICKET
from dagrig.hooks.sockets import LOOPBACK
from dagrig.hooks.state import process
from dagrig.sandbox import layout
from dagrig.sandbox.programs.commands import Commands
from dagrig.sandbox.programs.gateway import Gateway
from dagrig.sandbox.programs.proxy import Proxy
from dagrig.sandbox.programs.shell_writes import plain_writes, shell_command
from dagrig.sandbox.programs.sleepers import Sleepers
from dagrig.sandbox.programs.stand_ins import NETWORK_PROGRAMS, StandIns

if TYPE_CHECKING:
    from dagrig.sandbox.guard import Guard

_BOOT = Path(__file__).parents[1] / "boot"
_NOT_HOSTS = {name.lower().partition(".")[0] for name in (*NETWORK_PROGRAMS, *UNHELD, *FETCH_URLS)}
_BASH_SOCKET = re.compile(r"/dev/(tcp|udp)/([\w.-]+)/(\d+)")
_DNS_PORT = 53


class Children:
    def __init__(self, guard: "Guard") -> None:
        if not re.fullmatch(r"[\w./@+-]+", str(guard.folder)):
            raise DagrigError(f"A shell would misread {guard.folder}. Set TMPDIR to a folder with a plainer name.")
        self._guard, self._disk = guard, guard.disk
        self._lock = RLock()
        self.sleepers = Sleepers(guard.clock)
        self._gateway, self._proxy = Gateway(guard), Proxy(guard)
        self._stand_ins = StandIns(guard, self._gateway, self._proxy, self.sleepers)
        self._gateway.answers |= {
            "layout": lambda: [self._disk.root, self._disk.prefixes, {}],
            "program": self._stand_ins.program,
            "sleep": self.sleepers.sleep,
            "clock": self.sleepers.clock_reading,
        }

    def ticket(self) -> dict[str, str]:
        with self._lock:
            self._prepare()
        return self._python_variables(os.environ.get("PYTHONPATH", ""))

    def launch(self, argv: list[str], env: dict[str, str], cwd: str) -> dict[str, Any]:
        """`argv` has the program to run before the arguments that it gets."""
        with self._lock:
            ports, folder = self._prepare(), self._disk.readable(cwd)
            commands = Commands(self._disk, self._steer)
            argv = commands.rewritten(argv, folder)
            env = {name: commands.real(value) for name, value in env.items()}
            self._check_writes(argv, folder)
            for alias in self._guard.addresses.aliases_with_port(" ".join([*argv, *env.values()])):
                argv = [word.replace(alias, LOOPBACK) for word in argv]  # only our own hooks know the name
                env = {name: value.replace(alias, LOOPBACK) for name, value in env.items()}
            return {"argv": argv, "env": self._environment(env), "cwd": folder, "fence": self._fence(ports)}

    def close(self) -> None:
        """End what the tasks left running in the background: it would write to a folder that is about to go."""
        for child in psutil.process_iter():
            with suppress(psutil.Error):
                if child.pid != os.getpid() and child.environ().get(TICKET) == self._gateway.ticket:
                    child.kill()
        for part in self.sleepers, self._gateway, self._proxy:
            part.close()

    def _prepare(self) -> set[int]:
        """Nothing tells what a child will write or dial. Returns the ports that are open to it."""
        self._disk.copy_sources()
        process.wrote = True
        return self._gateway.ports()

    def _steer(self, text: str) -> str:
        def bash_socket(address: re.Match[str]) -> str:
            return "/dev/{}/{}/{}".format(address[1], *self._gateway.resolve(address[2], int(address[3])))

        self._stand_ins.count_sleeps_for(text)
        return _BASH_SOCKET.sub(bash_socket, self._stand_ins.keep_first(text))

    def _check_writes(self, argv: list[str], folder: str) -> None:
        """The fence would stop these too, but it could not name the setting, and not every system has one."""
        for path in plain_writes(shell_command(argv, folder), folder):
            # What still looks private was not rewritten, as in `cd /opt && rm -rf airflow`: it is the real one.
            if self._disk.is_private(path) or self._disk.writable(path, follow=False) is None:
                self._guard.check("path", path)

    def _python_variables(self, python_path: str) -> dict[str, str]:
        return {TICKET: self._gateway.ticket, "PYTHONPATH": _prepend(_BOOT, python_path)}

    def _environment(self, env: dict[str, str]) -> dict[str, str]:
        env = layout.home_variables(self._disk.root) | env | self._proxy.variables()
        env |= self._python_variables(env.get("PYTHONPATH", ""))
        env["PATH"] = _prepend(self._stand_ins.folder, env.get("PATH", f"/usr/local/bin:{os.defpath}"))
        return {"BASH_ENV": str(self._stand_ins.bash_start)} | env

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
