"""Fill a GPU to a budget, and know that it fits.

The heaps and budgets are those of libplimsoll.so, which every library in the process shares.
"""

from . import _core
from ._device import Device, Stream
from ._errors import Error, ErrorCode, InvalidArgument, OutOfMemory, Shortage
from ._paths import include_dir, library_dir
from ._records import DeviceInfo, DeviceList, Holder, MemoryKind, Statistics
from ._sizes import format_size, parse_size

__version__: str = _core.version()

__all__ = [
    "Device",
    "DeviceInfo",
    "DeviceList",
    "Error",
    "ErrorCode",
    "Holder",
    "InvalidArgument",
    "MemoryKind",
    "OutOfMemory",
    "Shortage",
    "Statistics",
    "Stream",
    "format_size",
    "include_dir",
    "library_dir",
    "parse_size",
]
