"""Whatever looks at one of the test's files, on its disk or over SFTP, sees a time by the run's clock."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from .patching import Function, patch, when_imported
from .state import here, process

_TIMES = {name: f"{name}_ns" for name in ("st_atime", "st_mtime", "st_ctime")}
_SFTP_REQUESTS = {3: "open", 7: "lstat", 11: "opendir", 17: "stat"}  # by their numbers in the protocol


def install() -> None:
    patch(os, "fstat")(lambda fstat, fd: dated(fstat(fd), fd, fd) if here.inside else fstat(fd))
    when_imported("paramiko.sftp_client", lambda module: patch(module.SFTPClient, "_request")(_paramiko_request))
    when_imported("asyncssh.sftp", _asyncssh)


def dated(status: os.stat_result, path: Any, real_path: Any) -> os.stat_result:
    """A file has one time, that of its last write: no test can seed any other."""
    disk, mtime = process.guard.disk, status.st_mtime_ns
    whole = "" if isinstance(path, int) else disk.absolute(disk.written(os.fsdecode(_more_telling(path, real_path))))
    if disk.is_read_in_place(whole):
        moment = process.guard.file_time(disk.seeded)  # as its copy will be
    elif not whole or disk.is_private(whole):
        moment = process.guard.file_time(mtime) if mtime <= status.st_ctime_ns else mtime
    else:
        return status
    fields: Any = status.__reduce__()[1]
    named = fields[1]
    for name, name_in_ns in _TIMES.items():
        named[name], named[name_in_ns] = moment / 1e9, moment
    return os.stat_result(fields[0][:7] + (moment // 10**9,) * 3, named)


def _more_telling(path: Any, real_path: Any) -> Any:
    """A relative path may be one in a folder that is held open."""
    return path if os.path.isabs(path) else real_path


def _paramiko_request(send: Function, client: Any, number: int, *args: Any) -> Any:
    if number in _SFTP_REQUESTS:
        return _sftp_request(_SFTP_REQUESTS[number], lambda *_: send(client, number, *args), client, args[0])
    return send(client, number, *args)


def _asyncssh(sftp: Any) -> None:
    for request in _SFTP_REQUESTS.values():
        patch(sftp.SFTPClientHandler, request)(partial(_sftp_request, request))


def _sftp_request(request: str, send: Function, client: Any, path: bytes, *args: Any, **kwargs: Any) -> Any:
    """The protocol has whole seconds, in which the clock may jump for days. So the server's own file is dated."""
    if here.inside:
        process.wrote |= request == "open"
        process.guard.show_sftp_times(os.fsdecode(path), request == "opendir")
    return send(client, path, *args, **kwargs)
