"""A server that is a child process."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from dagrig.backends.managed import LOG_LINES, ManagedServer
from dagrig.backends.server import LOOPBACK
from dagrig.errors import DagrigError

PID_FILE = "pid"
Command = Sequence[str | Path]


class ProcessServer(ManagedServer):
    ready_text: str  # in the log, once it listens
    _as_user: dict[str, Any] = {}  # noqa: RUF012 - replaced, never changed
    _child: subprocess.Popen[bytes] | None = None

    def running(self) -> bool:
        try:  # asks the system, since a forked process cannot wait for its parent's child
            return self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def log(self) -> str:
        with (self.folder / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 20_000))
            return "\n".join(log.read().decode(errors="replace").splitlines()[-LOG_LINES:]) or "(nothing)"

    def whole_log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def _command(self, port: int) -> Command:
        raise NotImplementedError

    def _environment(self) -> Mapping[str, str]:
        return {"PATH": self._environ.get("PATH", os.defpath), "LC_ALL": "C", "TZ": "UTC"}

    def _serve(self) -> None:
        clock = self.fake_time.variables(self.fake_time.folder) if self.fake_time else {}
        while True:
            with socket.create_server((LOOPBACK, 0)) as probe:
                self.address = probe.getsockname()
            self._spawn(self._command(self.address[1]), env={**self._environment(), **clock})
            try:
                return self._await(lambda: self.ready_text.encode() in (self.folder / "log").read_bytes(), 0.01)
            except DagrigError:
                if self._stopping.is_set() or "address already in use" not in self.log().lower():
                    raise  # else another process took the port in between

    def _run(self, command: Command, **options: Any) -> None:
        """One step of setting up."""
        if self._spawn(command, **options).wait():
            self._go_on()
            raise DagrigError(f"The {self.kind} server could not be set up: {command[0]} failed.\n{self.log()}")

    def _spawn(self, command: Command, **options: Any) -> subprocess.Popen[bytes]:
        self._stop()
        environment = self._environment()
        with (self.folder / "log").open("wb") as log:
            defaults: dict[str, Any] = {
                "cwd": self.folder,
                "stdin": subprocess.DEVNULL,
                "stdout": log,
                "stderr": log,
                "env": environment,
                "umask": 0o022,
            }
            try:
                # In a session of its own, Ctrl-C does not reach it: under --pdb the data is still wanted.
                self._child = child = subprocess.Popen(
                    command, start_new_session=True, **(defaults | self._as_user | options)
                )
            except OSError as error:
                raise DagrigError(f"Cannot run {command[0]} for the {self.kind} server: {error.strerror}.") from None
        (self.folder / PID_FILE).write_text(str(child.pid))
        self._process = psutil.Process(child.pid)
        self._go_on()
        return child

    def _interrupt(self) -> None:
        if self._child and self._child.returncode is None:
            with suppress(AttributeError):  # not known yet: `_spawn` is about to see that we are stopping
                end(self._process, wait=False)

    def _stop(self) -> None:
        if self._child and self._child.poll() is None:
            end(self._process)
            self._child.wait()


def end(process: psutil.Process, *, wait: bool = True) -> None:
    """End a server at once, with its children. psutil never signals another process that has taken over the id."""
    with suppress(psutil.NoSuchProcess, ProcessLookupError):
        if process.name() == "postgres":
            process.send_signal(signal.SIGQUIT)  # it ends its backends and gives back its shared memory
            if not wait or _ended(process, within=3):
                return
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        if wait:
            _ended(process, within=3)


def _ended(process: psutil.Process, within: float) -> bool:
    deadline = time.monotonic() + within
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
    return True
