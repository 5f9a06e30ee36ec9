"""Arrays, and their exchange with other libraries."""

import importlib
import sys
from typing import Any, NoReturn, Protocol, Self, TypeVar, Unpack

from . import _core, _dpctl
from ._device import Stream, lasting_core_of
from ._errors import Error, ErrorCode, InvalidArgument, OutOfMemory
from ._imports import IS_COPIED, READ_ONLY, Imported, import_any, import_dlpack
from ._layout import Layout, Shape, Shaped, layout_named, layout_of_buffer
from ._options import DEFAULT_OPTIONS, AllocateOptions, allocate_options
from ._places import (
    CPU,
    CUDA,
    CUDA_MANAGED,
    HOST,
    ON_HOST,
    ONE_API,
    Place,
    hand_over,
    hand_over_on_sycl,
    is_sycl,
    number_of,
    place_of,
    sycl_place_of,
)
from ._records import MemoryKind

_Target = TypeVar("_Target")


class SupportsDLPack(Protocol):
    def __dlpack__(self, /, *arguments: Any, **options: Any) -> Any: ...
    def __dlpack_device__(self, /) -> Any: ...


class Array(Shaped):
    """Elements in C order on a device, which other libraries can use in place.

    The memory lasts as long as this or anything that was made from it, and then until their work is done.
    """

    __slots__ = ("__weakref__", "_is_read_only", "_memory", "_place", "_stream", "_usm")
    _memory: _core.Memory
    _stream: Stream | None
    _place: Place | None
    _is_read_only: bool
    _usm: Any

    def __init__(
        self, shape: Shape, dtype: object, stream: Stream, **options: Unpack[AllocateOptions]
    ) -> None:
        """Uninitialised elements. `dtype` is a name such as "float32", or a type of NumPy or PyTorch.

        AllocateOptions has the keywords, such as `label`, `kind` and `arena`.
        """
        self._layout = layout = layout_named(shape, dtype)
        core = lasting_core_of(stream)
        row = allocate_options(**options) if options else DEFAULT_OPTIONS
        try:
            self._memory = _core.allocate_memory(core, layout.size_bytes, row)
        except OutOfMemory:
            if not _wait_for_dpnp(stream):
                raise
            self._memory = _core.allocate_memory(core, layout.size_bytes, row)
        self._stream = stream
        self._place = place_of(stream._device, options.get("kind", "device"))
        self._is_read_only = False

    @classmethod
    def copy_of(cls, source: object, stream: Stream, **options: Unpack[AllocateOptions]) -> Self:
        """A new array with the shape, type and elements of `source`: see `copy_from`."""
        # A buffer on the host is the usual source, and one call of the extension copies it.
        if cls is Array and source is not None and type(stream) is Stream and not stream._is_raw:
            row = allocate_options(**options) if options else DEFAULT_OPTIONS
            try:
                copied = _core.copy_of_buffer(source, stream._core, row)
            except OutOfMemory:
                if not _wait_for_dpnp(stream):
                    raise
                copied = None
            if copied is not None:
                array = object.__new__(cls)
                array._memory, shape, struct_format, element_bytes, _ = copied
                array._layout = layout_of_buffer(shape, struct_format, element_bytes)
                array._stream = stream
                kind = options.get("kind", "device") if options else "device"
                array._place = stream._device._places.get(kind) or place_of(stream._device, kind)
                array._is_read_only = False
                return array
        found = make_array(*end_of_copy(source, stream))
        array = cls(found.shape, found.dtype, stream, **options)
        array.copy_from(found)
        return array

    @property
    def stream(self) -> Stream | None:
        """The stream in whose order the elements are ready. None for ordinary host memory."""
        return self._stream

    @property
    def pointer(self) -> int:
        """The address, for work on `stream`. Unlike the protocols, it keeps nothing alive."""
        if self._stream is not None and not self._stream.device.info.has_pointers:
            raise Error(f"{self._stream.device.name} has no pointers", ErrorCode.UNSUPPORTED)
        return self._memory.pointer()

    def declare_use(self, stream: Stream) -> None:
        """Says that `stream` uses the array too, so that copies and the release follow its work."""
        if self._stream is None:
            raise InvalidArgument("ordinary host memory has no order of streams")
        self._memory.add_user(lasting_core_of(stream))

    def copy_from(self, source: object) -> None:
        """Copies from an object of the same shape and type, on the host or any device.

        It may have the buffer protocol, DLPack, or the array interface of CUDA or SYCL. The call blocks until
        the copy is done, unless both are Arrays that no other library or declared stream uses.
        """
        memory, layout, _, _, _ = end_of_copy(source, self._stream)
        _copy_between(self._memory, self._layout, self._is_read_only, memory, layout)

    def copy_to(self, target: _Target) -> _Target:
        """The reverse of `copy_from`. Returns `target`."""
        memory, layout, _, _, is_read_only = end_of_copy(target, self._stream, True)
        _copy_between(memory, layout, is_read_only, self._memory, self._layout)
        return target

    def __dlpack_device__(self) -> Place:
        if self._place is not None:
            return self._place
        if self._stream is None or not is_sycl(self._stream):
            raise BufferError(f"other libraries cannot use {self!r} in place: use copy_to")
        return sycl_place_of(self._stream)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Place | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule. The consumer's `stream` is made to wait for this array's work, or the host waits."""
        place = self.__dlpack_device__() if dl_device is None else (int(dl_device[0]), dl_device[1])
        is_reachable = place == self._place or (place == HOST and self._is_on(ON_HOST))
        if place[0] == ONE_API and self._stream is not None and is_sycl(self._stream):
            is_reachable = place == sycl_place_of(self._stream)
        if not is_reachable and (place != HOST or copy is False):
            raise BufferError(f"{self!r} is not on the DLPack device {place}, and is copied only to the host")
        if place[0] == CPU and stream not in (None, -1):
            raise InvalidArgument(f"memory on the host takes no stream, not {stream}")
        array = self._copy(place) if copy or not is_reachable else self
        is_versioned = max_version is not None and max_version[0] >= 1
        if array._is_read_only and not is_versioned:
            raise BufferError("the array is read-only, which only DLPack 1.0 and later can say")

        if array._stream is not None and place[0] in ON_HOST and stream != -1:
            array._stream.synchronize()
        array._memory.add_host_user()
        if array._stream is not None and place[0] == ONE_API:
            hand_over_on_sycl(array._memory, array._stream, stream)
        # Pinned memory may go to a kernel too.
        elif array._stream is not None and place[0] != CPU:
            hand_over(array._memory, array._stream, stream)
        layout = self._layout
        dtype = (layout.element.dlpack_code, 8 * layout.element.size_bytes)
        flags = READ_ONLY * array._is_read_only | IS_COPIED * (array is not self)
        capsule = _core.versioned_capsule if is_versioned else _core.legacy_capsule
        memory = array._memory_for_dpctl() if place[0] == ONE_API else array._memory
        return capsule(memory, place, dtype, layout.shape, layout.strides, flags)

    def _copy(self, place: Place) -> "Array":
        if place == HOST or self._stream is None:
            memory = import_any(bytearray(self.nbytes), None)[0]
            array = make_array(memory, self._layout, None, HOST, False)
            array.copy_from(self)
            return array
        kind: MemoryKind = (
            "managed" if place[0] == CUDA_MANAGED else "pinned" if place[0] in ON_HOST else "device"
        )
        return Array.copy_of(self, self._stream, kind=kind)

    def _is_on(self, types: tuple[int, ...]) -> bool:
        return self._place is not None and self._place[0] in types

    def _interface(self) -> dict[str, Any]:
        data = (self._memory.pointer(), self._is_read_only)
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self._layout.typestr,
            "data": data,
            "strides": None,
        }

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """For memory that the host can reach. It waits for the stream."""
        if not self._is_on(ON_HOST):
            raise AttributeError(f"the host cannot reach {self!r}")
        interface = self._interface()
        self._memory.add_host_user()
        if self._stream is not None:
            self._stream.synchronize()
        return interface

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        # NumPy comes here only for want of the interface, and would otherwise make an array of one object.
        if not self._is_on(ON_HOST):
            raise TypeError(f"the host cannot reach {self!r}: use copy_to, or from_dlpack with device='cpu'")
        array = importlib.import_module("numpy").asarray(self, dtype)
        return array.copy() if copy else array

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """For memory on a CUDA device. It names the stream, with which the consumer must synchronise."""
        if self._stream is None or not self._is_on((CUDA, CUDA_MANAGED)) or not self._layout.element.letter:
            raise AttributeError(f"{self!r} has no CUDA array interface")
        self._memory.add_user(None)
        return self._interface() | {"stream": number_of(self._stream)}

    def _memory_for_dpctl(self) -> _core.Memory:
        """dpctl takes no null pointer, even for no elements."""
        if self.nbytes != 0 or self._stream is None:
            return self._memory
        return Array(1, "uint8", self._stream)._memory

    @property
    def sycl_queue(self) -> Any:
        """On a SYCL device, the queue of `stream` as a dpctl.SyclQueue."""
        if self._stream is None:
            raise AttributeError("ordinary host memory has no SYCL queue")
        # dpnp.asarray makes a copy unless this is the very object that the memory of __usm_ndarray__ has.
        if not hasattr(self, "_usm"):
            queue = self._stream.sycl_queue
            self._usm = _dpctl.wrap_memory(self._memory_for_dpctl(), max(self.nbytes, 1), queue)
        return self._usm.sycl_queue

    @property
    def __usm_ndarray__(self) -> Any:
        """dpnp's own protocol. It waits for the stream."""
        if "dpnp" not in sys.modules or not hasattr(self, "__sycl_usm_array_interface__"):
            raise AttributeError(f"{self!r} is not for dpnp")
        array = sys.modules["dpnp"].ndarray(self.shape, self.dtype, buffer=self._usm).get_array()
        array.flags["W"] = not self._is_read_only
        return array

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        """For memory of a SYCL device, in any context. It waits for the stream."""
        if self._stream is None or not is_sycl(self._stream) or not self._layout.element.letter:
            raise AttributeError(f"{self!r} has no SYCL USM array interface")
        hand_over_on_sycl(self._memory, self._stream, None)
        return self._interface() | {"version": 1, "offset": 0, "syclobj": self.sycl_queue}

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Array cannot be pickled or copied so: use copy_of or copy_to")

    def __repr__(self) -> str:
        where = "the host" if self._stream is None else self._stream.device.name
        return f"<plimsoll.Array {self._layout} on {where}>"


def _wait_for_dpnp(stream: Stream) -> bool:
    """dpnp keeps a deleted array until the work on it has finished. Tells if a wait may have freed any."""
    if not is_sycl(stream) or not _dpctl.is_loaded():
        return False
    stream.device.synchronize()
    return True


def make_array(
    memory: _core.Memory, layout: Layout, stream: Stream | None, place: Place | None, is_read_only: bool
) -> Array:
    array = object.__new__(Array)
    array._memory, array._layout, array._stream = memory, layout, stream
    array._place, array._is_read_only = place, is_read_only
    return array


def from_dlpack(source: SupportsDLPack, stream: Stream | None = None) -> Array:
    """Another library's array, without a copy. It must be in C order, on the host, CUDA, HIP or SYCL.

    The producer orders `stream`, by default the device's default stream, after its own work. It gets its
    memory back when nothing uses that any more.
    """
    return make_array(*import_dlpack(source, stream))


def end_of_copy(source: Any, stream: Stream | None, is_target: bool = False) -> Imported:
    """It is ordered on `stream` if that is of its device."""
    if not isinstance(source, _OURS):
        return import_any(source, stream, is_target)
    array = source.array if isinstance(source, View) else source
    return array._memory, array._layout, array._stream, array._place, array._is_read_only


def _copy_between(
    target: _core.Memory, layout: Layout, is_read_only: bool, source: _core.Memory, its_layout: Layout
) -> None:
    if its_layout != layout:
        raise InvalidArgument(f"{its_layout} cannot be copied to {layout}")
    if is_read_only:
        raise InvalidArgument("the target of the copy is read-only")
    target.copy_from(source)


class View:
    """One use of a Buffer, for a `with` block. It ends once this is closed and all its arrays are gone."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array: Array | None = array

    @property
    def array(self) -> Array:
        """The elements, with every protocol of an Array."""
        array = self._array
        if array is None:
            raise InvalidArgument("the view is closed")
        return array

    def close(self) -> None:
        """Marks the end of the use."""
        self._array = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __dlpack__(self, **options: Any) -> Any:
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self) -> Place:
        return self.array.__dlpack_device__()

    @property
    def sycl_queue(self) -> Any:
        """See Array.sycl_queue."""
        return self.array.sycl_queue

    @property
    def __usm_ndarray__(self) -> Any:
        return self.array.__usm_ndarray__

    @property
    def __sycl_usm_array_interface__(self) -> dict[str, Any]:
        return self.array.__sycl_usm_array_interface__

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        return self.array.__array__(dtype, copy)

    def __repr__(self) -> str:
        return f"<plimsoll.View of {self._array!r}>" if self._array else "<plimsoll.View, closed>"


_OURS = (Array, View)
