"""libfaketime, which makes a server's clock read the real time plus an offset that a file holds."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from threading import Event

from dagrig.backends.programs import Installation
from dagrig.hooks.state import placed

LIBRARY, OFFSET = "libfaketime.so.1", "offset"
_SYSTEMS = ("usr/lib/*/faketime", "usr/lib*/faketime", "usr/local/lib/faketime")
_REAL_TIME = 5  # Linux's CLOCK_REALTIME_COARSE, which a run's clock leaves alone
_TRY_AGAIN_AFTER = 3600  # seconds. With no network, every start would wait for the attempt.


class FakeTime:
    """`prepare` fills a folder, which the server must see under the name that `variables` is given."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self.folder = folder
        self._installation = Installation("faketime", "0.9", cache)

    def prepare(self, environ: Mapping[str, str], stopping: Event) -> bool:
        """Returns whether the library could be had."""
        if sys.platform != "linux" or not (library := self._installed(environ, stopping) or _the_systems()):
            return False
        self.folder.mkdir(exist_ok=True)
        shutil.copyfile(library, self.folder / LIBRARY)
        (self.folder / OFFSET).touch()
        self.set_offset(0)
        for path in self.folder, *self.folder.iterdir():  # the server runs as another user
            path.chmod(0o755)
        return True

    @staticmethod
    def variables(folder: str | Path) -> dict[str, str]:
        return {
            "LD_PRELOAD": f"{folder}/{LIBRARY}",
            "FAKETIME_TIMESTAMP_FILE": f"{folder}/{OFFSET}",
            "FAKETIME_NO_CACHE": "1",
            "DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    @placed(inside=False)
    def set_offset(self, seconds: float) -> None:
        """In place and always as long, so that the server never finds the file empty."""
        descriptor = os.open(self.folder / OFFSET, os.O_WRONLY)
        try:
            os.write(descriptor, f"{seconds:+022.6f}\n".encode())
        finally:
            os.close(descriptor)

    def _installed(self, environ: Mapping[str, str], stopping: Event) -> Path | None:
        installation = self._installation
        failed = installation.prefix.with_name(f"{installation.prefix.name}.failed")
        has_just_failed = (
            failed.exists() and 0 <= time.clock_gettime(_REAL_TIME) - failed.stat().st_mtime < _TRY_AGAIN_AFTER
        )
        if not (installation.intact(thorough=True) or has_just_failed):
            command = [sys.executable, "-m", "dagrig.backends.conda", "faketime", "0.9", str(installation.cache)]
            quiet = subprocess.DEVNULL
            with subprocess.Popen(command, env=environ, stdin=quiet, stdout=quiet, stderr=quiet) as installer:
                while installer.poll() is None:
                    if stopping.wait(0.05):
                        installer.kill()
            if installer.returncode > 0 and failed.parent.is_dir():
                failed.touch()
        return installation.prefix / "lib/faketime" / LIBRARY if installation.intact() else None


def _the_systems() -> Path | None:
    return next((file for folder in _SYSTEMS for file in Path("/").glob(f"{folder}/{LIBRARY}")), None)
