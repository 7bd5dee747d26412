import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import framering


class KillableDaemon:
    """A daemon that has the test plugin's kernel `misbehave`, and that a test may stop or restart."""

    def __init__(self, folder):
        program = shutil.which("frameringd")
        assert program, "put the build's bin folder on PATH"
        self.socket = folder / "control.sock"
        config = folder / "framering.toml"
        config.write_text(f'[daemon]\nplugins = ["{Path(program).with_name("libfault_plugin.so")}"]\n')
        self.command = [program, "--config", str(config), "--socket", str(self.socket)]
        if os.environ.get("FRAMERING_REQUIRE_GPU") == "1":
            self.command += ["--backend", "cuda"]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command)
        framering.open("copy", shape=(1,), dtype="uint8", socket=self.socket, connect_timeout=60).close()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    running = KillableDaemon(tmp_path_factory.mktemp("daemon"))
    yield running
    running.kill()


@pytest.fixture
def daemon(shared_daemon, monkeypatch):
    monkeypatch.setenv("FRAMERING_SOCKET", str(shared_daemon.socket))
    yield shared_daemon
    shared_daemon.resume()
    if shared_daemon.process.poll() is not None:
        shared_daemon.start()


@pytest.fixture
def channel(daemon):
    with framering.open("misbehave", shape=(2, 3), dtype="int16", slots=4) as opened:
        yield opened


@pytest.fixture
def script(tmp_path):
    """Starts Python code in a process of its own, outside the source tree."""
    children = []

    def start(code, *arguments):
        source = ["-c", "import framering, numpy as np\n" + textwrap.dedent(code)] if isinstance(code, str) else [code]
        pipe = subprocess.PIPE
        children.append(
            subprocess.Popen(
                [sys.executable, "-u", *source, *arguments], cwd=tmp_path, stdout=pipe, stderr=pipe, text=True
            )
        )
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


@pytest.fixture
def eventually():
    def wait(condition):
        end = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < end, "gave up waiting"
            time.sleep(0.005)

    return wait
