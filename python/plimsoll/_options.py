"""The options of a request for memory, and the reservations that they can name."""

from typing import Literal, TypedDict

from . import _core
from ._errors import InvalidArgument
from ._records import MemoryKind, Statistics, kind_number
from ._sizes import nanoseconds, unsigned

Affinity = Literal["device", "host"]


class Arena:
    """Memory that serves only the requests that name it. Device.reserve makes one.

    It goes back to the device once this object and its blocks are gone, and their queued work has finished.
    """

    __slots__ = ("__weakref__", "_core")

    def __init__(self, core: _core.Arena) -> None:
        if not isinstance(core, _core.Arena):
            raise TypeError("arenas are made by Device.reserve")
        self._core = core

    @property
    def capacity_bytes(self) -> int:
        """What was reserved, in whole pages."""
        return self._core.capacity_bytes()

    def statistics(self) -> Statistics:
        """Where each of its bytes is."""
        return Statistics(**self._core.statistics())

    def __repr__(self) -> str:
        return f"<plimsoll.Arena of {_core.format_size(self.capacity_bytes)}>"


class AllocateOptions(TypedDict, total=False):
    """The keywords of Device.allocate, Device.would_fit and Array.

    alignment: A power of two, up to 1 GiB. Every block has 256 at least.
    label: Shown in errors, holders and traces.
    arena: A reservation to allocate from, instead of the device's heap.
    timeout: The seconds to wait for other threads to free memory before failing.
    avoid_stream_waits: At the budget, wait on the host, and never make the stream wait for another's work.
    kind: "device", "pinned", "managed" or "shareable".
    affinity: Where managed memory prefers to live, "device" or "host".
    read_mostly: For managed memory: let each reader keep a copy.
    overflow: For device memory: past the budget, give pinned memory in place of failing.
    """

    alignment: int
    label: str
    arena: Arena | None
    timeout: float
    avoid_stream_waits: bool
    kind: MemoryKind
    affinity: Affinity
    read_mostly: bool
    overflow: bool


def allocate_options(
    *,
    alignment: int = 256,
    label: str = "",
    arena: Arena | None = None,
    timeout: float = 0,
    avoid_stream_waits: bool = False,
    kind: MemoryKind = "device",
    affinity: Affinity = "device",
    read_mostly: bool = False,
    overflow: bool = False,
) -> "_core._Options":
    """As the extension takes them."""
    if arena is not None and not isinstance(arena, Arena):
        raise TypeError(f"expected a plimsoll.Arena, not {type(arena).__name__}: see Device.reserve")
    if affinity not in ("device", "host"):
        raise InvalidArgument(f"the affinity {affinity!r} is neither device nor host")
    return (
        unsigned(alignment, "an alignment"),
        label,
        None if arena is None else arena._core,
        nanoseconds(timeout, "a timeout") if timeout else 0,
        avoid_stream_waits,
        kind_number(kind),
        affinity == "host",
        read_mostly,
        overflow,
    )


DEFAULT_OPTIONS = allocate_options()
