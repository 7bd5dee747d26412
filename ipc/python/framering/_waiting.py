"""Waits that leave room for Ctrl-C, or for an event loop."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def interruptibly(call: Callable[[], T]) -> T:
    """Runs a call that no signal ends in a thread of its own. After Ctrl-C, what it returns is dropped."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    values: list[T] = []
    errors: list[Exception] = []

    def work() -> None:
        try:
            values.append(call())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=work, name="framering-request", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    if errors:
        raise errors.pop()
    return values.pop()


class Turns:
    """Lets an event loop's tasks take turns at one descriptor."""

    def __init__(self) -> None:
        self._lock: asyncio.Lock | None = None
        self._loop: asyncio.AbstractEventLoop | None = None

    def lock(self) -> asyncio.Lock:
        loop = asyncio.get_running_loop()
        if self._lock is None or self._loop is not loop:
            self._lock, self._loop = asyncio.Lock(), loop
        return self._lock


async def when_ready(fd: int, attempt: Callable[[], T | None]) -> T:
    """Repeats the attempt whenever the descriptor is readable, until it returns something."""
    loop = asyncio.get_running_loop()
    while (outcome := attempt()) is None:
        readable = asyncio.Event()
        loop.add_reader(fd, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(fd)
    return outcome
