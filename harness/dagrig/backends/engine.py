"""The Docker command line, and the compose file."""

import hashlib
import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from dagrig.errors import DagrigError

PROJECT_FILE = "compose-project"  # in a workspace that has a Compose project of the same name
_HERE = Path(__file__).resolve().parent
COMPOSE_FOLDER = _HERE / "compose" if (_HERE / "compose").is_dir() else _HERE.parents[2] / "docker"  # wheel, checkout
_OR_LOCAL = "or use the local backend, which needs no Docker"


class Engine:
    def __init__(self) -> None:
        self.environ = dict(os.environ)

    def docker(self, *arguments: str, input: str = "", limit: float = 120) -> str:
        return self._run(["docker", *arguments], input, limit)

    def check(self) -> list[str]:
        """The Compose command, if Docker can be used."""
        host = urlsplit(self.environ.get("DOCKER_HOST", ""))
        if host.scheme in ("tcp", "ssh") and host.hostname not in ("localhost", "127.0.0.1"):
            raise DagrigError(f"DOCKER_HOST is another machine, whose loopback is out of reach. Unset it, {_OR_LOCAL}.")
        try:
            self.docker("version", "--format", "{{.Server.Version}}", limit=20)
        except DagrigError as error:
            raise DagrigError(f"No Docker engine answers. Install or start one, {_OR_LOCAL}.\n{error}") from None
        if chosen := self.environ.get("DAGRIG_COMPOSE"):
            return shlex.split(chosen)
        try:
            self.docker("compose", "version")
            return ["docker", "compose"]
        except DagrigError:
            if shutil.which("docker-compose", path=self.environ.get("PATH")):
                return ["docker-compose"]
        raise DagrigError(f"Neither `docker compose` nor `docker-compose` is installed. Install one, {_OR_LOCAL}.")

    def image(self, kind: str, version: str) -> str:
        chosen = self.environ.get(f"DAGRIG_{kind.upper()}_IMAGE")
        if kind != "sftp":
            return f"{chosen or kind}:{version}"
        sources = b"".join(file.read_bytes() for file in sorted((COMPOSE_FOLDER / "sftp").iterdir()))
        return chosen or f"dagrig-sftp:{hashlib.sha256(sources).hexdigest()[:12]}"

    def has_image(self, image: str) -> bool:
        return bool(self.docker("images", "--quiet", image))

    def containers(self, project: str, service: str = "") -> list[str]:
        labels = [f"project={project}", *([f"service={service}"] if service else [])]
        filters = (f"--filter=label=com.docker.compose.{label}" for label in labels)
        return self.docker("ps", "--all", "--quiet", *filters).split()

    def remove_containers(self, project: str, service: str = "") -> None:
        if containers := self.containers(project, service):
            self.docker("rm", "--force", "--volumes", *containers)

    def remove_project(self, project: str) -> None:
        """What `compose down` does, in a fraction of the time, and with no need of the file."""
        self.remove_containers(project)
        networks = self.docker("network", "ls", "--quiet", f"--filter=label=com.docker.compose.project={project}")
        if networks:
            self.docker("network", "rm", *networks.split())

    def _run(self, command: list[str], input: str, limit: float) -> str:
        try:
            done = subprocess.run(
                command,
                input=input,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if command[1] == "logs" else subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                env=self.environ,
                timeout=limit,
                start_new_session=True,  # a second Ctrl-C must not stop the clearing up
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise DagrigError(f"Cannot run docker: {error}") from None
        if done.returncode:
            raise DagrigError(f"`{shlex.join(command[:3])}` failed: {(done.stderr or done.stdout).strip()}")
        return done.stdout.strip()


def why_unavailable(versions: Mapping[str, str], *, pull: bool = False) -> str | None:
    """Why the Docker backend cannot run with no further download, if it cannot. `pull` tries to get missing images."""
    engine = Engine()
    try:
        engine.check()
        for kind, version in versions.items():
            if not engine.has_image(image := engine.image(kind, version)):
                if not pull:
                    return f"The image {image} is not on this machine. Run: docker pull {image}"
                engine.docker("pull", image, limit=900)
    except DagrigError as error:
        return str(error)
    return None
