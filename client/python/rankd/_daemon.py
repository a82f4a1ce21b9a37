"""A daemon that runs as a child of this process, and ends with it."""

from __future__ import annotations

import errno
import functools
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import _rankd_programs

from ._closer import Closer
from ._errors import Error, Status, invalid

_EXIT_USAGE = 2
_PATIENCE_S = 10  # for a daemon that has been told to stop
_LONGEST_SOCKET_PATH = 107


class Daemon:
    """A private daemon. Other processes of this user can connect to its `address`."""

    def __init__(self, options: Mapping[str, object]) -> None:
        path = _new_socket_path()
        self.address = f"unix:{path}"
        # Of two flags the later one wins, except that each --listen adds an address.
        defaults = {"listen": self.address, "socket_mode": "0600", "drain_timeout": 0}
        command = [_find_program(), *_flags(defaults), *_flags(options), f"--parent={os.getpid()}"]
        environment = _rankd_programs.daemon_environment()
        environment.pop("NOTIFY_SOCKET", None)  # or it would speak for this process to systemd
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is meant for one call, and not for the daemon
        )
        self.pid = process.pid
        self._stop = Closer(self, functools.partial(_stop, process, path, os.getpid()))
        try:
            _wait_until_started(process)
        except BaseException:
            process.kill()
            self.stop()
            raise

    def stop(self) -> None:
        """Cancels the daemon's requests, and waits for it to exit."""
        self._stop()


def with_advice_to_start(error: Error) -> Error:
    """Adds how to start a daemon to an error which says that none listens on a unix socket."""
    absent = (os.strerror(errno.ENOENT), os.strerror(errno.ECONNREFUSED))
    if not (error.cause.startswith("cannot connect to unix:") and error.cause.endswith(absent)):
        return error
    advice = "call rankd.start() for a private daemon, or run one with: rankd --listen ADDRESS"
    return Error(error.status, f"{error.cause}; {advice}", error.retryable)


def _find_program() -> str:
    program = shutil.which("rankd", path=_rankd_programs.FOLDER) or shutil.which("rankd")
    if not program:
        raise Error(Status.NOT_FOUND, "rankd is not on PATH; install this package with pip")
    return program


def _new_socket_path() -> Path:
    """It has no folder of its own, which would stay behind after this process was killed."""
    name = f"rankd-{os.urandom(8).hex()}.sock"
    path = Path(tempfile.gettempdir(), name)
    return path if len(bytes(path)) <= _LONGEST_SOCKET_PATH else Path("/tmp", name)


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is True:
                yield flag
            elif value is None or value is False:
                continue
            elif name == "socket_mode" and not isinstance(value, str):  # 0o660, or 660?
                raise invalid(f"socket_mode is {value!r}; give a string such as '0660'")
            elif "\0" in str(value):
                raise invalid(f"{name} is {value!r}, which holds a NUL")
            else:
                yield f"{flag}={value}"


def _wait_until_started(process: subprocess.Popen[bytes]) -> None:
    """Passes on the log's warnings and errors until then. The daemon drops its later lines."""
    assert process.stderr
    cause = ""
    with process.stderr as log:
        for raw in log:
            line = raw.decode(errors="replace").removeprefix("rankd: ").rstrip()
            if line.startswith("warning: "):
                warnings.warn(f"rankd: {line.removeprefix('warning: ')}", stacklevel=4)
            if line == "ready" or line.startswith("warning: not ready"):
                return
            if line.startswith("error: ") or not raw.startswith(b"rankd: "):
                cause = line.removeprefix("error: ")
    code = process.wait()
    status = Status.INVALID_ARGUMENT if code == _EXIT_USAGE else Status.UNAVAILABLE
    raise Error(status, f"the daemon did not start: {cause or f'it exited with status {code}'}")


def _stop(process: subprocess.Popen[bytes], socket: Path, owner: int) -> None:
    if os.getpid() != owner:  # a forked child leaves its parent's daemon alone
        return
    process.terminate()
    try:
        process.wait(_PATIENCE_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    socket.unlink(missing_ok=True)  # a daemon that was killed has left it
