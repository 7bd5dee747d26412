"""Following the results that another process publishes."""

import os
import threading
from collections.abc import Iterator

from . import _native
from ._native import Result
from ._open import Path
from ._waiting import Turns, when_ready
from .errors import CancelledError, MisuseError, TimeoutError


class Subscription:
    """What `framering.subscribe` returns. Its results own their arrays, so they may be kept."""

    def __init__(self, subscriber: _native.Subscriber) -> None:
        self._subscriber: _native.Subscriber | None = subscriber
        self._waiting = threading.Lock()
        self._turns = Turns()

    def wait(self, timeout: float | None = None) -> Result:
        """The newest result not yet seen; its `missed` counts those in between."""
        result = self._wait(timeout)
        if result is None:
            raise TimeoutError("nothing was published in time")
        return result

    def try_wait(self) -> Result | None:
        return self._wait(0)

    async def wait_async(self) -> Result:
        subscriber = self._open()
        async with self._turns.lock():
            return await when_ready(subscriber.fileno(), self.try_wait)

    def __iter__(self) -> Iterator[Result]:
        """Yields results until another thread calls `cancel` or `close`."""
        try:
            while self._subscriber is not None:
                yield self.wait()
        except CancelledError:
            return

    def fileno(self) -> int:
        """For select or an event loop: when it is readable, call `try_wait` until that returns None."""
        return self._open().fileno()

    def cancel(self) -> None:
        """From any thread: ends the wait in progress, or else the next one, with `CancelledError`."""
        self._open().cancel()

    def close(self) -> None:
        subscriber, self._subscriber = self._subscriber, None
        if subscriber is not None:
            subscriber.cancel()

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _wait(self, timeout: float | None) -> Result | None:
        if not self._waiting.acquire(blocking=False):
            raise MisuseError("another thread is waiting on this subscription; give each thread its own")
        try:
            return self._open().wait(timeout)
        finally:
            self._waiting.release()

    def _open(self) -> _native.Subscriber:
        subscriber = self._subscriber
        if subscriber is None:
            raise MisuseError("the subscription is closed")
        return subscriber


def subscribe(name: str, *, socket: Path | None = None) -> Subscription:
    """Follows the channel that was opened with `publish=name`. Neither it nor the daemon need be there yet."""
    return Subscription(_native.subscribe(name, os.fspath(socket or "")))
