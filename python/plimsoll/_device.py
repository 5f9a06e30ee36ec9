"""Devices and their streams."""

import atexit
import math
import os
import weakref
from collections.abc import Callable
from typing import Any, Protocol, SupportsIndex, Unpack

from . import _core, _dpctl
from ._errors import InvalidArgument, Shortage, shortage
from ._options import DEFAULT_OPTIONS, AllocateOptions, Arena, allocate_options
from ._records import DeviceInfo, DeviceList, Holder, Statistics, device_info
from ._sizes import Size, budget_text, parse_size, unsigned

_PER_THREAD_STREAM = 2

_pressure_callbacks: dict[str, Callable[[Shortage], object]] = {}
# The streams that are known to be alive, by device and handle.
_lasting_streams: "weakref.WeakValueDictionary[tuple[str, int], Stream]" = weakref.WeakValueDictionary()
atexit.register(_core.end_callbacks)
os.register_at_fork(after_in_child=_pressure_callbacks.clear)
os.register_at_fork(after_in_child=_lasting_streams.clear)


class SyclQueue(Protocol):
    """A dpctl.SyclQueue."""

    def addressof_ref(self) -> int: ...


def _on_pressure(name: str, *figures: int) -> bool:
    callback = _pressure_callbacks.get(name)
    return callback is not None and bool(callback(shortage(*figures)))


def _range_of(memory: Any, size: Size | None) -> tuple[int, int]:
    """The address and the bytes that a prefetch names."""
    if isinstance(memory, int):
        if size is None:
            raise InvalidArgument("an address needs a size")
        return unsigned(memory, "an address"), parse_size(size)
    if hasattr(type(memory), "pointer"):
        start, size_bytes = memory.pointer, memory.nbytes
    elif (interface := getattr(memory, "__cuda_array_interface__", None)) is not None:
        start, shape = interface["data"][0], interface["shape"]
        element_bytes = int(interface["typestr"][2:].partition("[")[0])
        size_bytes = element_bytes * math.prod(shape)
        if interface.get("strides") is not None and size_bytes != 0:
            reaches = [
                (count - 1) * stride for count, stride in zip(shape, interface["strides"], strict=True)
            ]
            start += sum(reach for reach in reaches if reach < 0)
            size_bytes = element_bytes + sum(map(abs, reaches))
    else:
        raise TypeError(f"{type(memory).__name__} is not an address, an Array or a CUDA array")
    if size is not None and parse_size(size) > size_bytes:
        raise InvalidArgument(f"the array has only {size_bytes} bytes, not {parse_size(size)}")
    return start, size_bytes if size is None else parse_size(size)


class Stream:
    """A queue of work on one device. Device makes them, and any thread may use one."""

    __slots__ = ("__weakref__", "_core", "_device", "_is_raw", "_sycl_queue")

    def __init__(self, device: "Device", core: _core.Stream, *, is_raw: bool = False) -> None:
        if not isinstance(core, _core.Stream):
            raise TypeError("streams are made by a Device")
        self._device = device
        self._core = core
        self._is_raw = is_raw
        self._sycl_queue: Any = None

    @property
    def device(self) -> "Device":
        """The device that made it."""
        return self._device

    @property
    def native(self) -> int:
        """The driver's own handle, such as a cudaStream_t. It is valid while this object lives."""
        return self._core.native()

    @property
    def sycl_queue(self) -> Any:
        """On a SYCL device, the queue as a dpctl.SyclQueue."""
        if not self._device.name.startswith("sycl:"):
            raise AttributeError(f"a stream of {self._device.name} has no SYCL queue")
        if self._sycl_queue is None:
            self._sycl_queue = _dpctl.queue_at(self.native)
        return self._sycl_queue

    def synchronize(self) -> None:
        """Blocks until the work queued so far has finished."""
        self._core.synchronize()

    def wait_for(self, other: "Stream") -> None:
        """Makes later work wait for what `other`, of any device, has queued so far. It does not block."""
        self._core.wait_for(core_of(other))

    def prefetch(self, memory: object, size: Size | None = None) -> None:
        """Brings paged or managed memory to the device ahead of its use. Other device memory stays as it is.

        `memory` is an Array, an object with the CUDA array interface, or an address. With `size`, which an
        address needs, only so many bytes move. To move pages it waits for all queued work.
        """
        self._core.prefetch(*_range_of(memory, size), False)

    def evict(self, memory: object, size: Size | None = None) -> None:
        """The reverse of `prefetch`. Work can still reach the memory on the host."""
        self._core.prefetch(*_range_of(memory, size), True)

    def __cuda_stream__(self) -> tuple[int, int]:
        """NVIDIA's protocol for passing a stream between libraries."""
        if not self._device.name.startswith("cuda:"):
            raise TypeError(f"a stream of {self._device.name} is not a CUDA stream")
        return 0, self.native

    def __repr__(self) -> str:
        return f"<plimsoll.Stream {self.native:#x} on {self._device.name}>"


def core_of(stream: Stream) -> _core.Stream:
    if not isinstance(stream, Stream):
        raise TypeError(f"expected a plimsoll.Stream, not {type(stream).__name__}: see Device.wrap_stream")
    return stream._core


def lasting_core_of(stream: Stream) -> _core.Stream:
    """For what is released later, on any thread."""
    if isinstance(stream, Stream) and not stream._is_raw:
        return stream._core
    core_of(stream)
    raise InvalidArgument("arrays and views cannot use a raw or per-thread stream: make or wrap one")


def known_stream(device: "Device", handle: int) -> Stream | None:
    return _lasting_streams.get((device.name, handle))


def _handle_of(stream: object) -> int:
    if isinstance(stream, SupportsIndex):
        return unsigned(stream, "a stream's handle")
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    for name in ("cuda_stream", "ptr", "int_ptr"):
        if hasattr(stream, name):
            return int(getattr(stream, name))
    raise TypeError(f"{type(stream).__name__} is neither a handle nor a stream of a library that is known")


class Device:
    """One device's heap and budget, which the whole process shares. Every method is thread-safe."""

    __slots__ = ("_core", "_info", "_places")

    def __init__(self, core: _core.Device) -> None:
        if not isinstance(core, _core.Device):
            raise TypeError("devices are made by Device.open")
        self._core = core
        self._info = device_info(core.info())
        self._places: dict[str, tuple[int, int] | None] = {}

    @staticmethod
    def open(
        name: "str | SyclQueue" = "auto",
        *,
        budget: Size | None = None,
        initial_bytes: Size = 0,
        debug: bool | None = None,
        map_pages: bool | None = None,
    ) -> "Device":
        """Opens "auto", "host", "cuda:0", "sycl:0", "opencl:1", "hip:0", or part of a product's name.

        A dpctl.SyclQueue opens its device, in its context.

        `budget` is bytes, or text such as "8GiB", "80%" or "free". Options that are left out come from the
        PLIMSOLL_* variables, or join the device as it is. Those that differ from a device in use are an Error
        with ErrorCode.BUDGET_CONFLICT.
        """
        text = None if budget is None else budget_text(budget)
        options = text, parse_size(initial_bytes), debug, map_pages
        if isinstance(name, str):
            return Device(_core.open_device(name, None, *options))
        if not _dpctl.is_queue(name):
            raise TypeError(
                f"a device is opened by its name or a dpctl.SyclQueue, not by {type(name).__name__}"
            )
        return Device(_core.open_device("sycl", _dpctl.handle_of(name), *options))

    @staticmethod
    def list() -> DeviceList:
        """What can be opened. This opens nothing and creates no context."""
        devices, unavailable = _core.list_devices()
        return DeviceList(tuple(map(device_info, devices)), unavailable)

    @property
    def info(self) -> DeviceInfo:
        """What the device is and can do."""
        return self._info

    @property
    def name(self) -> str:
        """Such as "cuda:0"."""
        return self._info.name

    def make_stream(self) -> Stream:
        """A new stream. On CUDA it does not synchronise with the legacy stream."""
        return self._lasting(_core.make_stream(self._core))

    def default_stream(self) -> Stream:
        """On CUDA, the legacy stream."""
        return Stream(self, _core.default_stream(self._core))

    def wrap_stream(self, stream: object) -> Stream:
        """Another library's stream, which is kept alive: one of PyTorch, CuPy, Numba, PyOpenCL or dpctl.

        It may also be a bare handle, which must then outlive the result and all that is made with it.
        """
        if isinstance(stream, Stream):
            if stream.device != self:
                raise InvalidArgument(f"the stream belongs to {stream.device.name}, not to {self.name}")
            return stream
        handle = self._foreign_handle(stream)
        if handle == _PER_THREAD_STREAM:
            return self.raw_stream(handle)
        return self._lasting(_core.wrap_stream(self._core, handle, stream))

    def raw_stream(self, handle: int) -> Stream:
        """A bare handle that need only be valid during each call. Every free on it records an event."""
        return Stream(self, _core.raw_stream(self._core, self._foreign_handle(handle)), is_raw=True)

    def _lasting(self, core: _core.Stream) -> Stream:
        stream = Stream(self, core)
        _lasting_streams.setdefault((self.name, stream.native), stream)
        return stream

    def _foreign_handle(self, stream: object) -> int:
        is_sycl = self.name.startswith("sycl:")
        if _dpctl.is_queue(stream):
            handle = _dpctl.handle_of(stream)
            if not is_sycl:
                raise InvalidArgument(f"{self.name} cannot use a SYCL queue: open the device from the queue")
            _dpctl.device_of(handle)
            return handle
        handle = _handle_of(stream)
        if is_sycl and not isinstance(stream, SupportsIndex):
            raise InvalidArgument(f"{self.name} can use a dpctl.SyclQueue, not {type(stream).__name__}")
        if handle != 0 and self.name.partition(":")[0] in ("host", "system"):
            raise InvalidArgument(f"{self.name} cannot use the stream of another device")
        return handle

    def allocate(self, size: Size, stream: Stream, **options: Unpack[AllocateOptions]) -> int:
        """The address of memory for work queued on `stream` from now on. Zero bytes give 0.

        Near the budget it may wait for queued work, and then raises OutOfMemory. Nothing frees the block but
        `deallocate`: an Array frees itself. AllocateOptions has the keywords.
        """
        row = allocate_options(**options) if options else DEFAULT_OPTIONS
        return self._core.allocate(parse_size(size), core_of(stream), row)

    def deallocate(self, pointer: int, stream: Stream) -> None:
        """Returns at once. The memory is reused after the work queued so far on this and declared streams.

        A pointer that is not a live block is an Error.
        """
        self._core.deallocate(pointer, core_of(stream))

    def deallocate_after_all(self, pointer: int) -> None:
        """Frees in the order of all the work that the device has been given so far, for which it may wait."""
        self._core.deallocate_after_all(pointer)

    def declare_use(self, pointer: int, stream: Stream) -> None:
        """Says that `stream` uses the block too: until it is freed or, on a raw stream, so far."""
        self._core.declare_use(pointer, core_of(stream))

    def synchronize(self) -> None:
        """Blocks until the work of all streams has finished."""
        self._core.synchronize()

    def would_fit(self, size: Size, **options: Unpack[AllocateOptions]) -> bool:
        """Whether such a request would be granted now, perhaps after a wait, but without spilling."""
        return self._core.would_fit(parse_size(size), allocate_options(**options))

    def reserve(self, size: Size) -> Arena:
        """Takes whole pages now, and keeps them for the requests that name the result as their `arena`."""
        return Arena(self._core.reserve(parse_size(size)))

    def enable_peer_access(self, peer: "Device") -> bool:
        """Lets the kernels and copies of each device reach the other's memory. False if they cannot."""
        if not isinstance(peer, Device):
            raise TypeError(f"expected a plimsoll.Device, not {type(peer).__name__}")
        return self._core.enable_peer_access(peer._core)

    @property
    def budget_bytes(self) -> int:
        """The most that may be held. Without a budget, the device's total."""
        return self._core.budget_bytes()

    def set_budget(self, budget: Size) -> None:
        """Below what cannot be released this raises OutOfMemory, and the old budget stays."""
        self._core.set_budget(budget_text(budget))

    def trim(self, *, keep_bytes: Size = 0, wait: bool = False) -> int:
        """Gives free pages back to the driver, with `wait` also those that work holds up. Returns bytes."""
        return self._core.trim(parse_size(keep_bytes), wait)

    def sleep(self, label: str | None = None, *, discard: bool = False) -> int:
        """Waits for queued work, and gives back the memory of the blocks with this label, or of all blocks.

        It returns the bytes that went. The blocks keep their addresses, but nothing may touch them until they
        wake. Their contents wait in host memory, or with `discard` are lost.
        """
        return self._core.sleep("" if label is None else label, discard)

    def wake(self, label: str | None = None) -> None:
        """Brings sleeping blocks back. If they do not fit, it raises OutOfMemory and they stay asleep."""
        self._core.wake("" if label is None else label)

    def set_spilling(self, is_on: bool, *, pinned_bytes: Size | None = None, notice: bool = True) -> None:
        """Lets idle buffers leave for the host when a request would fail.

        They go to pinned memory up to `pinned_bytes`, by default a quarter of the machine's memory, and then
        to ordinary memory. With `notice`, the first spill is mentioned on standard error.
        """
        self._core.set_spilling(is_on, None if pinned_bytes is None else parse_size(pinned_bytes), notice)

    def set_pressure_callback(self, callback: Callable[[Shortage], object] | None) -> None:
        """Replaces the function that is called, on the requesting thread, before a request fails.

        It may free, trim or raise the budget. If it returns a true value, the request is tried again. What it
        raises goes to sys.unraisablehook.
        """
        if callback is None:
            self._core.report_pressure(None)
            _pressure_callbacks.pop(self.name, None)
        elif callable(callback):
            self._core.report_pressure(_on_pressure)
            _pressure_callbacks[self.name] = callback
        else:
            raise TypeError(f"{type(callback).__name__} is not callable")

    def statistics(self) -> Statistics:
        """Where every byte is."""
        return Statistics(**self._core.statistics())

    def holders(self) -> tuple[Holder, ...]:
        """Live blocks by label, largest first."""
        return tuple(Holder(*holder) for holder in self._core.holders())

    def reset_peaks(self) -> None:
        """Starts the peaks again from the present values."""
        self._core.reset_peaks()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and self._core.is_same(other._core)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<plimsoll.Device {self.name} ({self._info.product})>"
