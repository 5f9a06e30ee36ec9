"""Fill a GPU to a budget, and know that it fits.

The heaps and budgets are those of libplimsoll.so, which every library in the process shares.
"""

from . import _core
from . import cupy as cupy
from . import numba as numba
from . import ranks as ranks
from . import torch as torch
from ._array import Array, View, from_dlpack
from ._buffer import Buffer, BufferStatistics
from ._device import Device, Stream
from ._errors import Error, ErrorCode, InvalidArgument, OutOfMemory, Shortage
from ._options import AllocateOptions, Arena
from ._paths import include_dir, library_dir
from ._planner import Plan, PlanBuffer, PlanProgress, check_plan, make_plan
from ._records import DeviceInfo, DeviceList, Holder, MemoryKind, Statistics
from ._sizes import format_size, parse_size
from ._traces import Finding, Replay, Report, record, replay, report

__version__: str = _core.version()

__all__ = [
    "AllocateOptions",
    "Arena",
    "Array",
    "Buffer",
    "BufferStatistics",
    "Device",
    "DeviceInfo",
    "DeviceList",
    "Error",
    "ErrorCode",
    "Finding",
    "Holder",
    "InvalidArgument",
    "MemoryKind",
    "OutOfMemory",
    "Plan",
    "PlanBuffer",
    "PlanProgress",
    "Replay",
    "Report",
    "Shortage",
    "Statistics",
    "Stream",
    "View",
    "check_plan",
    "format_size",
    "from_dlpack",
    "include_dir",
    "library_dir",
    "make_plan",
    "parse_size",
    "record",
    "replay",
    "report",
]
