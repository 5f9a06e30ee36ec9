"""Other libraries' arrays, taken without a copy."""

from typing import Any, NamedTuple

from . import _core
from ._device import Device, Stream, lasting_core_of
from ._errors import InvalidArgument
from ._layout import Layout, element_of_dlpack, element_of_memoryview, element_of_typestr
from ._places import CPU, CUDA, CUDA_HOST, HOST, ON_GPU, ROCM_HOST, Place, number_of

READ_ONLY, IS_COPIED = 1, 2


class Imported(NamedTuple):
    memory: _core.Memory
    layout: Layout
    stream: Stream | None
    place: Place
    is_read_only: bool


def _device_name(source: Any) -> str | None:
    """None for the host."""
    kind, index = map(int, source.__dlpack_device__())
    if kind in ON_GPU:
        return f"{ON_GPU[kind]}:{index}"
    if kind not in (CPU, CUDA_HOST, ROCM_HOST):
        raise BufferError(f"the DLPack device type {kind} is neither the host, CUDA nor ROCm")
    return None


def import_dlpack(source: Any, stream: Stream | None) -> Imported:
    if not hasattr(source, "__dlpack__") or not hasattr(source, "__dlpack_device__"):
        raise TypeError(f"{type(source).__name__} does not support DLPack")
    name = _device_name(source)
    if name is None:
        stream = None
    elif stream is None:
        stream = Device.open(name).default_stream()
    core = None if stream is None else lasting_core_of(stream)
    if stream is not None and stream.device.name != name:
        raise InvalidArgument(f"the array is on {name}, and the stream on {stream.device.name}")

    number = None if stream is None else number_of(stream)
    try:
        capsule = source.__dlpack__(stream=number, max_version=(1, 1))
    except TypeError:
        capsule = source.__dlpack__(stream=number)
    tensor = _core.consume_capsule(capsule)
    layout = Layout.of(tensor["shape"], element_of_dlpack(tensor["type"]))
    layout.require_strides(tensor["strides"], are_bytes=False)
    memory = _core.memory_at(core, tensor["pointer"], layout.size_bytes, tensor["owner"])
    return Imported(
        memory, layout, stream, HOST if name is None else tensor["place"], bool(tensor["flags"] & READ_ONLY)
    )


def _import_host(view: memoryview, is_target: bool) -> Imported:
    layout = Layout.of(view.shape or (), element_of_memoryview(view))
    if not view.c_contiguous:
        if is_target:
            raise BufferError("the target of the copy is not in C order")
        view = memoryview(view.tobytes())
    return Imported(_core.memory_of_object(view), layout, None, HOST, view.readonly)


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
    return Imported(
        memory, layout, stream, (CUDA, int(stream.device.name.removeprefix("cuda:"))), is_read_only
    )


def import_any(source: Any, stream: Stream | None, *, is_target: bool) -> Imported:
    try:
        view = memoryview(source)
    except (TypeError, BufferError):
        pass
    else:
        return _import_host(view, is_target)
    if hasattr(source, "__dlpack__"):
        is_there = stream is not None and stream.device.name == _device_name(source)
        return import_dlpack(source, stream if is_there else None)
    if hasattr(source, "__cuda_array_interface__"):
        return _import_cuda_interface(source, stream)
    raise TypeError(
        f"{type(source).__name__} has neither the buffer protocol, DLPack nor the CUDA array interface"
    )
