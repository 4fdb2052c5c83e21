"""The patches that put a process's paths, sockets and programs under a `Guard`.

Python children load this package too, under another name and perhaps in another virtual environment. So it uses the
standard library and relative imports only, and runs on Python 3.9.
"""

from functools import cache

from . import libraries, native_files, paths, processes, sockets, state
from .patching import rebind_early_imports


@cache
def install() -> None:
    """Patch the process, once. The patches do nothing to a thread that is not inside a sandbox."""
    for module in state, paths, sockets, processes, libraries, native_files:
        module.install()
    rebind_early_imports()
