"""The local backend: each server is a process, with no Docker, no root and no set-up."""

import hashlib
import json
import os
import pwd
import re
import socket
import stat
import sys
import zlib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

from filelock import FileLock

from dagrig.backends.process import Command, ProcessServer
from dagrig.backends.programs import Installation, on_machine
from dagrig.backends.server import LOOPBACK, Server, SshServer
from dagrig.cache import cache_folder
from dagrig.errors import DagrigError
from dagrig.hooks import landlock
from dagrig.workspace import SHARED_TEMP, remove

_AS_OURSELVES = {"user": None, "group": None, "extra_groups": None}
_INITDB = (
    "--username=postgres",
    "--encoding=UTF8",
    "--locale=C",
    f"--lc-ctype={'en_US.UTF-8' if sys.platform == 'darwin' else 'C.UTF-8'}",
    "--wal-segsize=4",
    "--no-sync",
)
_POSTGRES = {
    "listen_addresses": LOOPBACK,
    "unix_socket_directories": "",
    "password_encryption": "scram-sha-256",
    "timezone": "UTC",
    "max_prepared_transactions": "10",
    # The data is thrown away, so nothing need survive a crash.
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "jit": "off",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",  # in the data folder, so that it goes with it
}
_MONGOD = (
    "--auth",
    "--quiet",
    "--nounixsocket",
    f"--bind_ip={LOOPBACK}",
    "--wiredTigerCacheSizeGB=0.5",
    "--wiredTigerEngineConfigString=log=(prealloc=false,file_max=10MB),checkpoint_sync=false",
    "--setParameter=diagnosticDataCollectionEnabled=false",
    "--setParameter=scramIterationCount=5000",
    "--setParameter=scramSHA256IterationCount=5000",
)


def server(name: str, kind: str, version: str) -> Server:
    servers: dict[str, type[ProcessServer]] = {"postgres": Postgres, "mongo": Mongo, "sftp": Sftp}
    return servers[kind](kind, version)


class _Database(ProcessServer):
    program: Path

    def __init__(self, kind: str, version: str, parent: Path | None = None) -> None:
        self._installation = Installation(kind, version, cache_folder())
        # Here rather than in the starting thread, which would queue for the interpreter after each of many files.
        self._installed = self._installation.intact()
        super().__init__(kind, version, parent)
        self.data = self.folder / "data"

    def _usable(self, program: Path) -> bool:
        return True

    def _boot(self) -> None:
        raise NotImplementedError

    def _start(self) -> None:
        own = on_machine(self.kind, self.version, self._environ)
        self.program = own if own and self._usable(own) else self._installation.program
        if self.program != own and not self._installed:
            self._install()
        try:
            self._boot()
        except DagrigError:
            if self._stopping.is_set() or self.program == own or self._installation.intact(thorough=True):
                raise
            self._install()
            self._boot()

    def _install(self) -> None:
        cache = str(self._installation.cache)
        command = [sys.executable, "-m", "dagrig.backends.conda", self.kind, self.version, cache]
        with ExitStack() as stack:
            progress = 2
            with suppress(OSError):  # pytest captures standard error, but not the terminal
                progress = stack.enter_context(Path("/dev/tty").open("wb")).fileno()
            if self._spawn(command, env=self._environ, stderr=progress, **_AS_OURSELVES).wait():
                self._go_on()
                raise DagrigError(self.log())


class Postgres(_Database):
    """Postgres refuses to run as root, so for root it runs as `nobody`, from folders that `nobody` can reach."""

    ready_text = "ready to accept connections"

    def __init__(self, kind: str, version: str) -> None:
        super().__init__(kind, version, None if self._usable(Path(gettempdir())) else SHARED_TEMP)
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            self.folder.chmod(0o711)

    def _usable(self, program: Path) -> bool:
        return _within_reach(program)

    def _boot(self) -> None:
        self._stop()
        remove(self.data)
        self.data.mkdir(0o700)
        try:
            os.chown(self.data, self._as_user.get("user", -1), self._as_user.get("group", -1))
        except OSError:
            raise DagrigError(
                "Postgres refuses to run as root, and this root cannot act as `nobody`. Run the tests as another user."
            ) from None
        self._runnable = self.program if _within_reach(self.program) else self._mirror()
        self._fill()
        (self.data / "pg_hba.conf").write_text(f"host all all {LOOPBACK}/32 scram-sha-256\n")
        with TemporaryFile(dir=self.folder) as statement:
            statement.write(f"ALTER ROLE postgres PASSWORD '{self.password}'\n".encode())
            statement.seek(0)
            self._run([self._runnable, "--single", *self._options(), "--exit_on_error=on", "postgres"], stdin=statement)
        self._get_fake_time()
        # COPY ... TO '/tmp/out.csv' is written by the server, which must not reach the user's files.
        landlock.behind(
            {"writable": [str(self.folder), "/dev/shm", "/dev/null"], "hidden": [], "ports": None}, self._serve
        )

    def _mirror(self) -> Path:
        """Link the installation into the server's folder: root's cache is closed to other users."""
        prefix, mirror = self._installation.prefix, self.folder / "programs"
        remove(mirror)
        same_disk = prefix.stat().st_dev == self.folder.stat().st_dev
        try:
            self._run(["cp", "-al" if same_disk else "-a", prefix, mirror], **_AS_OURSELVES)
        except DagrigError:  # one disk, mounted twice
            remove(mirror)
            self._run(["cp", "-a", prefix, mirror], **_AS_OURSELVES)
        # The programs have their folder written into them, each time with room to spare after it.
        old, new = bytes(prefix), bytes(mirror)
        for name in "bin/initdb", "bin/postgres":
            content = re.sub(
                re.escape(old) + b"[^\\0]*\\0+",
                lambda text: text[0].rstrip(b"\0").replace(old, new).ljust(len(text[0]), b"\0"),
                (prefix / name).read_bytes(),
            )
            (mirror / name).unlink()
            (mirror / name).write_bytes(content)
            (mirror / name).chmod(0o755)
        return mirror / "bin/postgres"

    def _fill(self) -> None:
        """Unpack the cached result of initdb: a tar file, followed by its checksum."""
        built = self.program.stat()
        key = hashlib.sha256(repr((self.program, built.st_size, built.st_mtime_ns, _INITDB)).encode()).hexdigest()
        template = self._installation.cache / f"templates/postgres-{self.version}-{key[:16]}.tar"
        with suppress(FileNotFoundError), template.open("rb", buffering=0) as archive:
            content = memoryview(archive.read())
            if len(content) > 4 and zlib.crc32(content[:-4]).to_bytes(4) == content[-4:]:
                archive.seek(0)
                self._run(["tar", "-xf", "-", "-C", self.data], stdin=archive)
                return
        self._run([self._runnable.with_name("initdb"), "--pgdata", self.data, *_INITDB])
        template.parent.mkdir(exist_ok=True)
        part = template.with_suffix(".part")
        with FileLock(template.with_suffix(".lock")), part.open("w+b", buffering=0) as archive:
            self._run(["tar", "-cf", "-", "-C", self.data, "."], stdout=archive)
            archive.write(zlib.crc32(part.read_bytes()).to_bytes(4))
            part.replace(template)

    def _command(self, port: int) -> Command:
        return [self._runnable, *self._options(), "-p", str(port)]

    def _options(self) -> Command:
        return ["-D", self.data, *(f"--{name}={value}" for name, value in _POSTGRES.items())]


class Mongo(_Database):
    ready_text = "Waiting for connections"

    def __init__(self, kind: str, version: str) -> None:
        from dagrig.backends.mongo_wire import command

        self._send = command
        super().__init__(kind, version)

    def _boot(self) -> None:
        self._stop()
        remove(self.data)
        self.data.mkdir()
        self._serve()
        with socket.create_connection(self.address, timeout=60) as connection:
            self._send(connection, createUser=self.login, pwd=self.password, roles=["root"])

    def _command(self, port: int) -> Command:
        return [self.program, f"--dbpath={self.data}", f"--port={port}", *_MONGOD]


class Sftp(ProcessServer, SshServer):
    ready_text = "Listening"

    def __init__(self, kind: str, version: str) -> None:
        if not find_spec("asyncssh"):
            raise ModuleNotFoundError(name="asyncssh")
        super().__init__(kind, version)
        self._make_root_and_keys()

    def _start(self) -> None:
        self.set_logins({})
        self._serve()

    def _command(self, port: int) -> Command:
        return [sys.executable, "-m", "dagrig.backends.sftp_server", self.folder, str(port)]

    def _environment(self) -> Mapping[str, str]:
        return {
            name: value for name, value in self._environ.items() if name.startswith(("PYTHON", "LD_", "DYLD_", "HOME"))
        }

    def set_logins(self, passwords: Mapping[str, str]) -> None:
        part = self.folder / "logins.part"
        part.write_text(json.dumps({**passwords, self.login: self.password}))
        part.replace(self.folder / "logins")


def _within_reach(path: Path) -> bool:
    """Whether the user that Postgres runs as can get to it."""
    path = path.resolve()
    return os.geteuid() != 0 or all(step.stat().st_mode & stat.S_IXOTH for step in (path, *path.parents))
