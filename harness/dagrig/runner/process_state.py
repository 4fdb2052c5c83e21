"""What DAG code may change for the whole process. Each function returns what puts one part back as it is now."""

import logging
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType

from dagrig.tracebacks import is_library

Restore = Callable[[], None]


def all_of(*restores: Restore) -> Restore:
    def restore() -> None:
        for part in restores:
            part()

    return restore


def of_attributes(owner: object) -> Restore:
    """A module's globals or an operator's fields, and the contents of those that are plain containers."""
    names = vars(owner)
    values = names.copy()
    contents = [(value, value.copy()) for name, value in values.items() if _is_container(name, value)]

    def restore() -> None:
        for name in names.keys() - values.keys():
            if not isinstance(names[name], ModuleType) or "__path__" not in names:  # a package's modules come and go
                del names[name]
        names.update(values)
        for container, content in contents:
            container.clear()
            container.extend(content) if isinstance(container, list) else container.update(content)

    return restore


def of_process() -> Restore:
    """The environment, the working folder, the standard streams and the root logger."""
    environment, folder = os.environ.copy(), "/"
    streams = sys.stdout, sys.stderr
    handlers, level = logging.root.handlers[:], logging.root.level
    with suppress(OSError):  # a task may remove its own working folder
        folder = os.getcwd()  # noqa: PTH109

    def restore() -> None:
        sys.stdout, sys.stderr = streams
        logging.root.handlers = handlers[:]
        if logging.root.level != level:
            logging.root.setLevel(level)
        now = os.environ.copy()
        for name in now.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment.items() - now.items())
        with suppress(OSError):
            os.chdir(folder)

    return restore


def of_interpreter() -> Restore:
    """What the sandbox does not keep apart from the test's own: so it must also be put back when the test ends."""
    path, timeout, zone = sys.path[:], socket.getdefaulttimeout(), time.tzname
    silenced, umask = logging.root.manager.disable, os.umask(0o22)
    os.umask(umask)
    log_files = _log_files()

    def restore() -> None:
        for logger, handler in _log_files() - log_files:
            logger.removeHandler(handler)
        for logger, handler in log_files:
            logger.addHandler(handler)
        if sys.path != path:  # a library that has added its own folder stays loaded, and still needs it
            sys.path[:] = path + [entry for entry in sys.path if entry not in path and is_library(f"{entry}/")]
        socket.setdefaulttimeout(timeout)
        os.umask(umask)
        if time.tzname != zone:
            time.tzset()
        if logging.root.manager.disable != silenced:
            logging.disable(silenced)

    return restore


def _log_files() -> set[tuple[logging.Logger, logging.Handler]]:
    return {
        (logger, handler)
        for logger in list(logging.root.manager.loggerDict.values())
        if isinstance(logger, logging.Logger)
        for handler in logger.handlers
        if isinstance(handler, logging.FileHandler)
    }


def _is_container(name: str, value: object) -> bool:
    return type(value) in (list, dict, set) and not name.startswith("__")
