"""The exceptions. Each carries the daemon's or the library's own message."""

import builtins


class Error(RuntimeError):
    """The base of all of framering's exceptions."""

    tag: int | None = None
    """The tag of the job that failed, if one did."""


class TimeoutError(Error, builtins.TimeoutError):
    """Nothing came in the time allowed."""


class CancelledError(Error):
    """Another thread called `cancel`."""


class InvalidError(Error, ValueError):
    """A wrong argument, parameter or name."""


class ShapeError(InvalidError):
    """An array's shape does not fit."""


class DTypeError(InvalidError, TypeError):
    """An array's element type does not fit."""


class LimitError(Error):
    """A quota or a limit of the device would be exceeded."""


class UnavailableError(Error, ConnectionError):
    """No daemon answers."""


class DeniedError(Error, PermissionError):
    """This user may not do that."""


class VersionError(Error):
    """The daemon lacks something that this client needs."""


class DeviceError(Error):
    """The device or a kernel failed."""


class SkippedError(Error):
    """A newer job replaced this one, so it has no outputs."""


class MisuseError(Error):
    """The call is not allowed in this state."""


# By their framering_status.
_CLASSES: dict[int, type[Error]] = {
    1: TimeoutError,
    2: CancelledError,
    4: InvalidError,
    5: ShapeError,
    6: DTypeError,
    7: LimitError,
    8: UnavailableError,
    9: DeniedError,
    10: VersionError,
    12: DeviceError,
    14: SkippedError,
    15: MisuseError,
}


def _make(status: int, message: bytes, tag: int | None) -> Error:
    error = _CLASSES.get(status, Error)(message.decode(errors="replace"))
    error.tag = tag
    return error
