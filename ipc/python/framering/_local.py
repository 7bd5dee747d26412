"""A daemon for one script."""

import atexit
import os
import pathlib
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from typing import Literal

from . import _native
from ._open import Path, query
from .errors import UnavailableError

_SOCKET_VARIABLE = "FRAMERING_SOCKET"
# A socket's path holds 107 bytes, which leaves this much for the folder that its own folder is made in.
_LONGEST_TEMPORARY_FOLDER = 70
# A driver that has to compile PTX for a new card takes its time.
_START_SECONDS = 300
_STOP_SECONDS = 10


class Daemon:
    """What `framering.local` returns. A private one runs until `close`, or until the script ends."""

    def __init__(self, socket: str, cleanup: ExitStack | None = None) -> None:
        self.socket = socket
        self.private = cleanup is not None
        self._cleanup = cleanup
        self._owner = os.getpid()
        if self.private:
            atexit.register(self.close)

    def close(self) -> None:
        """Stops a private daemon, and restores the default socket. A forked child's call does nothing."""
        if self._cleanup is not None and os.getpid() == self._owner:
            atexit.unregister(self.close)
            self._cleanup.close()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def local(*, config: Path | None = None, backend: Literal["auto", "cuda", "cpu"] | None = None) -> Daemon:
    """Makes sure that there is a daemon: the running one, or else a private one, which becomes the default.

    With `config` or `backend` it is always a private one. Without `config` it offers the installed ready pipelines.
    """
    running = _native.default_socket()
    if config is None and backend is None and _is_served(running):
        return Daemon(running)
    command = _command(config, backend)
    with ExitStack() as cleanup:
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
        folder = tempfile.mkdtemp(prefix="framering-", dir=None if short else "/tmp")
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        socket = os.path.join(folder, "control.sock")
        log = pathlib.Path(folder, "log")
        # What systemd tells a service that is written in Python is not meant for its daemon.
        inherited = ("NOTIFY_SOCKET", "JOURNAL_STREAM", "STATE_DIRECTORY", "WATCHDOG_USEC")
        environment = {key: value for key, value in os.environ.items() if key not in inherited}
        with log.open("wb") as output:
            # A session of its own keeps a terminal's Ctrl-C away from it.
            process = subprocess.Popen(
                [*command, "--socket", socket, "--parent-pid", str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        cleanup.callback(_stop, process)
        _await_start(process, socket, log)
        cleanup.callback(_restore_default, socket, os.environ.get(_SOCKET_VARIABLE))
        os.environ[_SOCKET_VARIABLE] = socket
        return Daemon(socket, cleanup.pop_all())


def _is_served(socket: str) -> bool:
    """A socket that was named or exists has to answer: quietly starting another daemon would hide its fault."""
    if not os.environ.get(_SOCKET_VARIABLE) and not os.path.exists(socket):
        return False
    query("describe", socket=socket)
    return True


def _command(config: Path | None, backend: str | None) -> list[str]:
    program = shutil.which("frameringd")
    if program is None:
        raise UnavailableError("frameringd is not on PATH; install framering-daemon, or add a build's bin folder")
    ready_pipelines = pathlib.Path(program).resolve().parent.parent / "share/framering/framering.toml"
    if config is None and ready_pipelines.exists():
        config = ready_pipelines
    options = {"--config": config, "--backend": backend}
    return [program, *(f"{option}={os.fspath(value)}" for option, value in options.items() if value is not None)]


def _await_start(process: subprocess.Popen[bytes], socket: str, log: pathlib.Path) -> None:
    end = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < end:
        try:
            query("describe", socket=socket, timeout=_START_SECONDS)
            return
        except UnavailableError:
            time.sleep(0.005)
    raise UnavailableError(f"frameringd did not start: {log.read_text(errors='replace').strip()}")


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _restore_default(ours: str, earlier: str | None) -> None:
    if os.environ.get(_SOCKET_VARIABLE) == ours:
        del os.environ[_SOCKET_VARIABLE]
        if earlier is not None:
            os.environ[_SOCKET_VARIABLE] = earlier
