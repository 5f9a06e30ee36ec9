"""Other libraries' arrays, taken without a copy."""

from typing import Any

from . import _core, _dpctl
from ._device import Device, Stream, lasting_core_of
from ._errors import InvalidArgument
from ._layout import Layout, element_of_typestr, layout_of_buffer, layout_of_dlpack
from ._places import CPU, CUDA, CUDA_HOST, HOST, ON_GPU, ONE_API, ROCM_HOST, Place, number_of

READ_ONLY, IS_COPIED = 1, 2

Imported = tuple[_core.Memory, Layout, Stream | None, Place | None, bool]
"""The last member says whether the memory is read-only."""


def _device_name(place: Any) -> str | None:
    """None for the host."""
    kind, index = map(int, place)
    if kind in ON_GPU:
        return f"{ON_GPU[kind]}:{index}"
    if kind not in (CPU, CUDA_HOST, ROCM_HOST):
        raise BufferError(f"the DLPack device type {kind} is none of the host, CUDA, ROCm and oneAPI")
    return None


def _queue_of(source: Any) -> Any:
    """The dpctl.SyclQueue on which a producer works, or None if it is not on SYCL."""
    if hasattr(source, "__sycl_usm_array_interface__"):
        return _dpctl.queue_of_memory(source)
    kind, index = map(int, source.__dlpack_device__()) if hasattr(source, "__dlpack_device__") else HOST
    return _dpctl.default_queue(index) if kind == ONE_API else None


def _consume(source: Any, stream: Stream | None, their_stream: object) -> Imported:
    try:
        capsule = source.__dlpack__(stream=their_stream, max_version=(1, 1))
    except TypeError:
        capsule = source.__dlpack__(stream=their_stream)
    memory, shape, strides, element, place, flags = _core.consume_capsule(
        capsule, None if stream is None else stream._core
    )
    layout = layout_of_dlpack(shape, strides, element)
    return memory, layout, stream, HOST if stream is None else place, flags & READ_ONLY != 0


def _import_usm(source: Any, queue: Any, stream: Stream | None) -> Imported:
    device = Device.open(queue)
    stream = stream or device.default_stream()
    core = lasting_core_of(stream)
    if stream.device != device:
        raise InvalidArgument(
            f"the array is on {device.name}, and the stream is of another device or context: "
            "open the device from the array's queue"
        )
    # DLPack would have dpctl queue a barrier, which can block with the GIL held behind a task that needs it.
    if (interface := getattr(source, "__sycl_usm_array_interface__", None)) is not None:
        layout = Layout.of(interface["shape"], element_of_typestr(interface["typestr"]))
        layout.require_strides(interface.get("strides"), are_bytes=False)
        pointer = interface["data"][0] + interface.get("offset", 0) * layout.element.size_bytes
        is_read_only = _dpctl.is_read_only(source)
        memory = _core.memory_at(core, pointer, layout.size_bytes, source)
    else:
        memory, layout, _, _, is_read_only = _consume(source, stream, queue)
    theirs = device.wrap_stream(queue)
    stream.wait_for(theirs)
    memory.add_user(theirs._core)
    return memory, layout, stream, None, is_read_only


def import_dlpack(source: Any, stream: Stream | None) -> Imported:
    if not hasattr(source, "__dlpack__") or not hasattr(source, "__dlpack_device__"):
        raise TypeError(f"{type(source).__name__} does not support DLPack")
    place = source.__dlpack_device__()
    if place[0] == ONE_API:
        return _import_usm(source, _queue_of(source), stream)
    if place == HOST or (name := _device_name(place)) is None:
        return _consume(source, None, None)
    if stream is None:
        stream = Device.open(name).default_stream()
    lasting_core_of(stream)
    if stream.device.name != name:
        raise InvalidArgument(f"the array is on {name}, and the stream on {stream.device.name}")
    return _consume(source, stream, number_of(stream))


def _import_cuda_interface(source: Any, stream: Stream | None) -> Imported:
    interface = source.__cuda_array_interface__
    if stream is None or not stream.device.name.startswith("cuda:"):
        raise BufferError("the CUDA array interface names no device, so the other end must be on CUDA")
    if interface.get("mask") is not None:
        raise BufferError("an array with a mask cannot be copied")
    layout = Layout.of(interface["shape"], element_of_typestr(interface["typestr"]))
    layout.require_strides(interface.get("strides"), are_bytes=True)
    if interface.get("stream") is not None:
        stream.wait_for(stream.device.raw_stream(interface["stream"]))
    pointer, is_read_only = interface["data"]
    memory = _core.memory_at(lasting_core_of(stream), pointer, layout.size_bytes, source)
    return memory, layout, stream, (CUDA, int(stream.device.name.removeprefix("cuda:"))), is_read_only


def import_any(source: Any, stream: Stream | None, is_target: bool = False) -> Imported:
    if source is not None and (lent := _core.borrow_buffer(source)):
        memory, shape, struct_format, element_bytes, is_read_only = lent
        layout = layout_of_buffer(shape, struct_format, element_bytes)
        if memory is None:
            if is_target:
                raise BufferError("the target of the copy is not in C order")
            memory = import_any(memoryview(source).tobytes(), None)[0]
        return memory, layout, None, HOST, is_read_only
    if (queue := _queue_of(source)) is not None:
        is_there = stream is not None and stream.device == Device.open(queue)
        return _import_usm(source, queue, stream if is_there else None)
    if hasattr(source, "__dlpack__"):
        is_there = stream is not None and stream.device.name == _device_name(source.__dlpack_device__())
        return import_dlpack(source, stream if is_there else None)
    if hasattr(source, "__cuda_array_interface__"):
        return _import_cuda_interface(source, stream)
    raise TypeError(
        f"{type(source).__name__} has neither the buffer protocol, DLPack nor a CUDA or SYCL array interface"
    )
