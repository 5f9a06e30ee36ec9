"""Arrays that move to where they are used."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, TypeVarTuple

from . import _core, _dpctl
from ._array import View, end_of_copy, make_array
from ._device import Device, Stream, lasting_core_of
from ._errors import Error, ErrorCode, InvalidArgument, OutOfMemory
from ._layout import Layout, Shape, Shaped, layout_named
from ._places import HOST, is_sycl, place_of

_READ, _WRITE, _READ_WRITE = 1, 2, 3
_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


def _caller(depth: int = 2) -> tuple[str, int]:
    """The line that is so many calls above this one, for errors and advice."""
    try:
        frame = sys._getframe(depth)
    except ValueError:  # No Python code made the call.
        frame = sys._getframe(depth - 1)
    name = frame.f_code.co_filename
    return name if name.isascii() else name.encode(errors="replace").decode(), frame.f_lineno or 0


@dataclass(frozen=True, slots=True)
class BufferStatistics:
    """What a buffer has cost."""

    moves: int
    moved_bytes: int
    spills: int


class Buffer(Shaped):
    """An array that is wherever it is needed. A view sees the newest data, and only stale parts move.

    Two open views may overlap only if both read; otherwise opening is an Error with ErrorCode.VIEW_CONFLICT.
    A `part` is a slice of the first axis, without a step.
    """

    __slots__ = ("__weakref__", "_core", "_sycl_devices")

    def __init__(self, core: _core.Buffer, layout: Layout | None = None) -> None:
        if not isinstance(core, _core.Buffer) or layout is None:
            raise TypeError("buffers are made by Buffer.copy_of and Buffer.uninitialized")
        self._core = core
        self._layout = layout
        self._sycl_devices: set[Device] = set()

    @staticmethod
    def copy_of(source: object, *, label: str = "", strict: bool | None = None) -> "Buffer":
        """Starts on the host, with a copy of any array. If `strict`, a view that needs a move is an Error."""
        memory, layout, _, _, _ = end_of_copy(source, None)
        return Buffer(_core.buffer_copy_of(memory, layout.element.size_bytes, label, strict), layout)

    @staticmethod
    def uninitialized(
        shape: Shape, dtype: object, stream: Stream, *, label: str = "", strict: bool | None = None
    ) -> "Buffer":
        """Starts on the stream's device, and has no host memory until it needs some."""
        layout = layout_named(shape, dtype)
        sizes = layout.size, layout.element.size_bytes
        return Buffer(
            _core.uninitialized_buffer(lasting_core_of(stream), *sizes, label, strict, _caller()), layout
        )

    def read(self, stream: Stream, part: slice | None = None) -> View:
        """The data is there in stream order."""
        return self._open(_on(stream), _READ, part)

    def write(self, stream: Stream, part: slice | None = None) -> View:
        """Moves nothing in. What the work does not write is undefined afterwards."""
        return self._open(_on(stream), _WRITE, part)

    def read_write(self, stream: Stream, part: slice | None = None) -> View:
        """The data is there in stream order, and all other copies become stale."""
        return self._open(_on(stream), _READ_WRITE, part)

    def read_host(self, part: slice | None = None) -> View:
        """Waits until the data is on the host."""
        return self._open(None, _READ, part)

    def write_host(self, part: slice | None = None) -> View:
        """Waits for earlier uses, and moves nothing in."""
        return self._open(None, _WRITE, part)

    def read_write_host(self, part: slice | None = None) -> View:
        """Waits until the data is on the host, and all other copies become stale."""
        return self._open(None, _READ_WRITE, part)

    def prefetch(self, stream: Stream, part: slice | None = None) -> None:
        """Starts the move to the stream's device now."""
        self._use(self._core.prefetch, lasting_core_of(stream), self._select(part)[1], _caller())

    def prefetch_host(self, part: slice | None = None) -> None:
        """Starts the move to the host now."""
        self._use(self._core.prefetch, None, self._select(part)[1], _caller())

    def evict(self, device: Device) -> None:
        """Frees its memory on a device, after saving what is only there. No view may be open there."""
        self._use(self._core.evict, device._core)

    def pin(self) -> None:
        """Keeps it from being spilled."""
        self._core.set_pinned(True)

    def unpin(self) -> None:
        """Lets it be spilled again."""
        self._core.set_pinned(False)

    def set_priority(self, priority: int) -> None:
        """Buffers with a lower priority are spilled first. It is zero at first."""
        self._core.set_priority(priority)

    def statistics(self) -> BufferStatistics:
        """Its moves and spills so far."""
        return BufferStatistics(*self._core.statistics())

    def _select(self, part: slice | None) -> tuple[Layout, tuple[int, int]]:
        """The part's layout, its first element and their count."""
        if part is None:
            return self._layout, (0, self._layout.size)
        if not isinstance(part, slice):
            raise TypeError(f"a part is a slice, not {type(part).__name__}")
        if not self.shape or part.step not in (None, 1):
            raise InvalidArgument(f"{part} is not a part of {self._layout}")
        rows = range(self.shape[0])[part]
        layout = Layout.of((len(rows), *self.shape[1:]), self._layout.element)
        return layout, (rows.start * math.prod(self.shape[1:]), layout.size)

    def _use(self, call: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        try:
            return call(*arguments)
        except (Error, OutOfMemory) as error:
            may_pass = isinstance(error, OutOfMemory) or error.code == ErrorCode.VIEW_CONFLICT
            if not may_pass or not self._sycl_devices or not _dpctl.is_loaded():
                raise
        # dpnp keeps a deleted array, and so its view, until the work on it has finished.
        for device in tuple(self._sycl_devices):
            device.synchronize()
        return call(*arguments)

    def _open(self, stream: Stream | None, intent: int, part: slice | None) -> View:
        layout, elements = self._select(part)
        core = None if stream is None else stream._core
        if stream is not None and is_sycl(stream):
            self._sycl_devices.add(stream.device)
        memory = self._use(self._core.open, core, intent, elements, _caller(3))
        place = HOST if stream is None else place_of(stream._device)
        return View(make_array(memory, layout, stream, place, intent == _READ))

    def __repr__(self) -> str:
        return f"<plimsoll.Buffer {self._layout}>"


def _on(stream: Stream) -> Stream:
    lasting_core_of(stream)
    return stream
