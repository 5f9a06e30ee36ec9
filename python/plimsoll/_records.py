"""What a device reports. The fields are those of the C++ structs of the same names."""

from dataclasses import dataclass
from typing import Any, Literal

from ._errors import InvalidArgument

MemoryKind = Literal["device", "pinned", "managed", "shareable"]
_KINDS = {"device": 0, "pinned": 1, "managed": 2, "shareable": 3}


def kind_number(kind: MemoryKind) -> int:
    if kind not in _KINDS:
        raise InvalidArgument(f"the kind {kind!r} is none of {', '.join(_KINDS)}")
    return _KINDS[kind]


@dataclass(frozen=True, slots=True)
class DeviceInfo:
    """What a device is and can do."""

    name: str
    """What Device.open takes, such as "cuda:0"."""
    vendor: str
    product: str
    total_bytes: int
    page_bytes: int
    """The smallest amount of physical memory that Plimsoll takes or gives back."""
    maps_pages: bool
    """Free pages can be moved, so fragmentation cannot make a request fail."""
    has_pointers: bool
    host_accessible: bool
    captures_graphs: bool
    is_gpu: bool
    shares_host_memory: bool
    uses_host_pointers: bool
    largest_block_bytes: int
    """The driver's cap on one allocation, or zero for none."""
    memory_model: str
    kinds: tuple[MemoryKind, ...]


def device_info(fields: dict[str, Any]) -> DeviceInfo:
    fields["kinds"] = tuple(kind for kind, number in _KINDS.items() if number in fields["kinds"])
    return DeviceInfo(**fields)


@dataclass(frozen=True, slots=True)
class DeviceList:
    """The devices of this machine."""

    devices: tuple[DeviceInfo, ...]
    unavailable: dict[str, str]
    """The drivers, platforms and devices that cannot be used, each with the reason."""


@dataclass(frozen=True, slots=True)
class Statistics:
    """All that draws on a budget: held = live + cached + waiting + stranded + graph + reserved."""

    budget_bytes: int
    held_bytes: int
    """Physical memory that Plimsoll holds."""
    live_bytes: int
    """Asked for and not yet freed."""
    cached_bytes: int
    """Whole free pages, which Device.trim gives back."""
    waiting_bytes: int
    """Free, but queued work may still touch them."""
    stranded_bytes: int
    """Free parts of part-used pages, rounding and debug guards."""
    graph_bytes: int
    """Freed, and kept for a captured graph that still exists."""
    reserved_bytes: int
    outside_bytes: int
    """Beside the budget: the driver's context, other libraries and other processes."""
    peak_live_bytes: int
    peak_held_bytes: int
    live_blocks: int
    metadata_bytes: int
    pages_moved: int
    mapping_calls: int
    overflow_bytes: int
    """Beside the budget: live blocks that overflowed to host memory."""
    overflows: int
    spills: int
    spilled_bytes: int
    sleeping_bytes: int
    """The blocks that sleep, which do not count as live."""


@dataclass(frozen=True, slots=True)
class Holder:
    """The live blocks that carry one label."""

    label: str
    live_bytes: int
    live_blocks: int
