"""The exceptions. The extension makes them through `error` and `out_of_memory`."""

import enum
from dataclasses import dataclass


class ErrorCode(enum.IntEnum):
    """Why a call failed. The values are those of C and C++."""

    INVALID_ARGUMENT = 2
    NO_DEVICE = 3
    UNSUPPORTED = 4
    BUDGET_CONFLICT = 5
    DRIVER_FAILURE = 6
    FORKED = 7
    DOUBLE_FREE = 8
    FOREIGN_POINTER = 9
    INTERIOR_POINTER = 10
    CORRUPTION = 11
    BAD_FILE = 12
    VIEW_CONFLICT = 13
    IMPLICIT_MOVE = 14
    SINGULAR = 15


class Error(RuntimeError):
    """Every failure other than running out of memory. Live blocks and their contents are unchanged."""

    __module__ = "plimsoll"

    def __init__(self, message: str, code: ErrorCode = ErrorCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


class InvalidArgument(Error, ValueError):
    """The Error with ErrorCode.INVALID_ARGUMENT, which is also a ValueError."""

    __module__ = "plimsoll"


@dataclass(frozen=True, slots=True)
class Shortage:
    """The figures of a request that does not fit."""

    requested_bytes: int
    budget_bytes: int
    needed_budget_bytes: int | None
    """The smallest budget that would have granted it. None past the device's cap on one allocation."""


class OutOfMemory(MemoryError):
    """A request that does not fit. The message also names the largest holders."""

    __module__ = "plimsoll"

    def __init__(self, message: str, shortage: Shortage) -> None:
        super().__init__(message)
        self.shortage = shortage

    def __reduce__(self) -> tuple[type["OutOfMemory"], tuple[str, Shortage]]:
        return type(self), (str(self), self.shortage)


def error(message: str, code: int) -> Error:
    return InvalidArgument(message) if code == ErrorCode.INVALID_ARGUMENT else Error(message, ErrorCode(code))


def shortage(requested_bytes: int, budget_bytes: int, needed_bytes: int) -> Shortage:
    return Shortage(requested_bytes, budget_bytes, None if needed_bytes == (1 << 64) - 1 else needed_bytes)


def out_of_memory(message: str, *figures: int) -> OutOfMemory:
    return OutOfMemory(message, shortage(*figures))
