"""Offsets in one arena for buffers whose sizes and lifetimes are known. No device is involved."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from . import _core
from ._errors import InvalidArgument
from ._sizes import Size, nanoseconds, parse_size, unsigned

TimeSpan = tuple[int, int]


@dataclass(frozen=True, slots=True)
class PlanBuffer:
    """One buffer to be placed."""

    lifetime: TimeSpan
    """From the first moment up to, but not including, the second."""
    bytes: Size
    alignment: int = 1
    pinned_offset: int | None = None
    gaps: Sequence[TimeSpan] = ()
    """Parts of the lifetime in which others may use its place."""


@dataclass(frozen=True, slots=True)
class PlanProgress:
    """The best plan so far, and how much of the nearer limit is used, from 0 to 1."""

    peak_bytes: int
    lower_bound_bytes: int
    fraction: float


@dataclass(frozen=True, slots=True)
class Plan:
    """An offset for each buffer. They are valid even if the plan exceeds the capacity."""

    offsets: tuple[int, ...]
    peak_bytes: int
    lower_bound_bytes: int
    """It is proved that no plan needs less."""
    fits: bool | None
    """False only if it is proved that no plan fits, and None if a limit came first."""
    tightest_moment: int
    tightest_buffers: tuple[int, ...]
    """The indices of those that take space at the fullest moment, largest first."""
    work_done: int

    @property
    def is_optimal(self) -> bool:
        """No plan needs less."""
        return self.peak_bytes == self.lower_bound_bytes


def _span(span: TimeSpan) -> TimeSpan:
    lower, upper = map(operator.index, span)
    if not all(-(1 << 63) <= moment < 1 << 63 for moment in (lower, upper)):
        raise InvalidArgument(f"the moments {span} do not fit 64 bits")
    return lower, upper


def _rows(buffers: Iterable[PlanBuffer]) -> list[tuple[TimeSpan, int, int, int | None, list[TimeSpan]]]:
    rows = []
    for index, buffer in enumerate(buffers):
        try:
            pin = None if buffer.pinned_offset is None else unsigned(buffer.pinned_offset, "an offset")
            sizes = parse_size(buffer.bytes), unsigned(buffer.alignment, "an alignment")
            rows.append((_span(buffer.lifetime), *sizes, pin, [_span(gap) for gap in buffer.gaps]))
        except ValueError as error:
            raise InvalidArgument(f"buffer {index}: {error}") from None
    return rows


def make_plan(
    buffers: Iterable[PlanBuffer],
    *,
    capacity_bytes: Size | None = None,
    time_limit: float | None = None,
    work_limit: int | None = None,
    seed: int = 0,
    thread_count: int = 0,
    progress: Callable[[PlanProgress], bool | None] | None = None,
) -> Plan:
    """Searches until a plan fits the capacity or, without one, for the lowest peak.

    It ends when the answer is proved, after `time_limit` seconds (10 with neither limit), or when `progress`
    returns False. With only a `work_limit`, in microseconds of one core or so, the result is repeatable.
    """
    offsets, peak_bytes, bound_bytes, fits, moment, tightest, work_done = _core.make_plan(
        _rows(buffers),
        None if capacity_bytes is None else parse_size(capacity_bytes),
        None if time_limit is None else nanoseconds(time_limit, "the time limit"),
        None if work_limit is None else unsigned(work_limit, "the work limit"),
        unsigned(seed, "the seed"),
        unsigned(thread_count, "the number of threads"),
        lambda *figures: progress is None or progress(PlanProgress(*figures)) in (None, True),
    )
    return Plan(tuple(offsets), peak_bytes, bound_bytes, fits, moment, tuple(tightest), work_done)


def check_plan(
    buffers: Iterable[PlanBuffer], offsets: Iterable[int], *, capacity_bytes: Size | None = None
) -> str | None:
    """What is wrong with these offsets, or None. It shares no code with the solver."""
    return _core.check_plan(
        _rows(buffers),
        [unsigned(offset, "an offset") for offset in offsets],
        None if capacity_bytes is None else parse_size(capacity_bytes),
    )
