"""Other libraries' arrays, taken without a copy."""

from typing import Any, NamedTuple

from . import _core, _dpctl
from ._device import Device, Stream, lasting_core_of
from ._errors import InvalidArgument
from ._layout import Layout, element_of_dlpack, element_of_memoryview, element_of_typestr
from ._places import CPU, CUDA, CUDA_HOST, HOST, ON_GPU, ONE_API, ROCM_HOST, Place, number_of

READ_ONLY, IS_COPIED = 1, 2


class Imported(NamedTuple):
    memory: _core.Memory
    layout: Layout
    stream: Stream | None
    place: Place | None
    is_read_only: bool


def _device_name(source: Any) -> str | None:
    """None for the host."""
    kind, index = map(int, source.__dlpack_device__())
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


def _consume(source: Any, their_stream: object) -> tuple[dict[str, Any], Layout]:
    try:
        capsule = source.__dlpack__(stream=their_stream, max_version=(1, 1))
    except TypeError:
        capsule = source.__dlpack__(stream=their_stream)
    tensor = _core.consume_capsule(capsule)
    layout = Layout.of(tensor["shape"], element_of_dlpack(tensor["type"]))
    layout.require_strides(tensor["strides"], are_bytes=False)
    return tensor, layout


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
        owner, is_read_only = source, _dpctl.is_read_only(source)
    else:
        tensor, layout = _consume(source, queue)
        pointer, owner, is_read_only = tensor["pointer"], tensor["owner"], bool(tensor["flags"] & READ_ONLY)
    memory = _core.memory_at(core, pointer, layout.size_bytes, owner)
    theirs = device.wrap_stream(queue)
    stream.wait_for(theirs)
    memory.add_user(theirs._core)
    return Imported(memory, layout, stream, None, is_read_only)


def import_dlpack(source: Any, stream: Stream | None) -> Imported:
    if not hasattr(source, "__dlpack__") or not hasattr(source, "__dlpack_device__"):
        raise TypeError(f"{type(source).__name__} does not support DLPack")
    if source.__dlpack_device__()[0] == ONE_API:
        return _import_usm(source, _queue_of(source), stream)
    name = _device_name(source)
    if name is None:
        stream = None
    elif stream is None:
        stream = Device.open(name).default_stream()
    core = None if stream is None else lasting_core_of(stream)
    if stream is not None and stream.device.name != name:
        raise InvalidArgument(f"the array is on {name}, and the stream on {stream.device.name}")

    tensor, layout = _consume(source, None if stream is None else number_of(stream))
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
    # Shared USM has the buffer protocol too, but that knows nothing of queued work.
    if not hasattr(source, "__sycl_usm_array_interface__"):
        try:
            view = memoryview(source)
        except (TypeError, BufferError):
            pass
        else:
            return _import_host(view, is_target)
    if (queue := _queue_of(source)) is not None:
        is_there = stream is not None and stream.device == Device.open(queue)
        return _import_usm(source, queue, stream if is_there else None)
    if hasattr(source, "__dlpack__"):
        is_there = stream is not None and stream.device.name == _device_name(source)
        return import_dlpack(source, stream if is_there else None)
    if hasattr(source, "__cuda_array_interface__"):
        return _import_cuda_interface(source, stream)
    raise TypeError(
        f"{type(source).__name__} has neither the buffer protocol, DLPack nor a CUDA or SYCL array interface"
    )
