import os
import signal
import sys
from textwrap import dedent

import pytest

# A shell's background job ignores Ctrl-C, and so would the children that tests send it to.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Project:
    """A throw-away Airflow project, used from outside as its owner would."""

    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.write({"pyproject.toml": "[tool.dagrig]\n"})

    def write(self, files):
        for name, text in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(dedent(text), encoding="utf-8")

    def pytest(self, *args):
        return self.pytester.runpytest_subprocess(*args, timeout=600)

    def dagrig(self, *args):
        return self.pytester.run(sys.executable, "-m", "dagrig", *args, timeout=600)


@pytest.fixture
def project(request, monkeypatch):
    # pytester moves HOME, and with it the cache of servers and the migrated database.
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")))  # noqa: PTH111
    return Project(request.getfixturevalue("pytester"))
