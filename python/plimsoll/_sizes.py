"""Sizes as numbers and as text."""

import operator
from typing import SupportsIndex

from . import _core
from ._errors import InvalidArgument

Size = SupportsIndex | str


def unsigned(value: SupportsIndex, what: str) -> int:
    number = operator.index(value)
    if not 0 <= number < 1 << 64:
        raise InvalidArgument(f"{what} must be from 0 to 2**64 - 1, not {number}")
    return number


def parse_size(size: Size) -> int:
    """The bytes of a number, or of text such as "512MiB", "8g" (both binary) or "1.5 GB" (decimal)."""
    return _core.parse_size(size) if isinstance(size, str) else unsigned(size, "a size")


def format_size(size_bytes: SupportsIndex) -> str:
    """A size for people to read, such as "1.50 GiB"."""
    return _core.format_size(unsigned(size_bytes, "a size"))


def budget_text(budget: Size) -> str:
    return budget if isinstance(budget, str) else str(unsigned(budget, "a budget"))


def nanoseconds(seconds: float, what: str) -> int:
    if not seconds >= 0:
        raise InvalidArgument(f"{what} must be zero or more seconds, not {seconds}")
    # Thirty years stand in for infinity, and leave room in a 64-bit clock.
    return round(min(seconds, 1e9) * 1e9)
