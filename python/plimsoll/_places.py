"""Where memory is and which stream uses it, in DLPack's numbers."""

import operator

from . import _core, _dpctl
from ._device import Device, Stream, known_stream
from ._errors import InvalidArgument
from ._records import MemoryKind

Place = tuple[int, int]
CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED, ONE_API = 1, 2, 3, 10, 11, 13, 14
HOST: Place = (CPU, 0)
ON_HOST = (CPU, CUDA_HOST, ROCM_HOST, CUDA_MANAGED)
ON_GPU = {CUDA: "cuda", CUDA_MANAGED: "cuda", ROCM: "hip"}
_NO_ORDERING = -1


def place_of(device: Device, kind: MemoryKind = "device") -> Place | None:
    """None where other libraries could not use the memory, and for SYCL's, whose place needs dpctl."""
    if kind not in device._places:
        device._places[kind] = _find_place(device, kind)
    return device._places[kind]


def _find_place(device: Device, kind: MemoryKind) -> Place | None:
    driver, _, index = device.name.partition(":")
    if driver == "cuda":
        return (
            (CUDA_HOST, 0) if kind == "pinned" else (CUDA_MANAGED if kind == "managed" else CUDA, int(index))
        )
    if driver == "hip":
        return (ROCM_HOST, 0) if kind == "pinned" else (ROCM, int(index))
    is_on_host = device.info.host_accessible or kind in ("pinned", "managed")
    return HOST if is_on_host and device.info.has_pointers else None


def is_sycl(stream: Stream) -> bool:
    return stream._device._info.name.startswith("sycl:")


def sycl_place_of(stream: Stream) -> Place:
    try:
        index = _dpctl.dlpack_index(stream.sycl_queue)
    except ImportError as error:
        raise BufferError(f"other libraries need dpctl to use the memory of {stream.device.name}") from error
    if index is None:
        raise BufferError(
            "DLPack can name only a whole SYCL device in its default context: use dpnp.asarray, or copy_to"
        )
    return ONE_API, index


def hand_over_on_sycl(memory: _core.Memory, stream: Stream, consumer: object) -> None:
    """Does what `hand_over` does, for a consumer whose stream is a dpctl.SyclQueue."""
    if consumer is None or consumer == _NO_ORDERING:
        if consumer is None:
            stream.synchronize()
        # dpctl and dpnp name no queue, but keep an array alive until their work on it has finished.
        index = _dpctl.dlpack_index(stream.sycl_queue)
        if index is not None:
            memory.add_user(stream.device.wrap_stream(_dpctl.default_queue(index))._core)
    elif _dpctl.is_queue(consumer):
        theirs = stream.device.wrap_stream(consumer)
        theirs.wait_for(stream)
        memory.add_user(theirs._core)
    else:
        raise InvalidArgument(f"a stream on {stream.device.name} is a dpctl.SyclQueue, not {consumer!r}")
    memory.add_host_user()


def number_of(stream: Stream) -> int:
    """How a consumer names its stream to a producer."""
    return stream.native or (1 if stream.device.name.startswith("cuda:") else 0)


def hand_over(memory: _core.Memory, stream: Stream, consumer: int | None) -> None:
    """Orders a consumer's stream after `stream`, and the memory's release after the consumer's work."""
    device = stream.device
    is_cuda = device.name.startswith("cuda:")
    default = 1 if is_cuda else 0
    number = default if consumer is None else operator.index(consumer)
    if number < _NO_ORDERING or number in ((0,) if is_cuda else (1, 2)):
        raise InvalidArgument(f"DLPack has no stream {number} on {device.name}")
    if number == _NO_ORDERING:
        memory.add_user(None)
        return
    # Any other handle may be gone, or be another stream's, by the time of the release.
    known = device.default_stream() if number == default else known_stream(device, number)
    (known or device.raw_stream(number)).wait_for(stream)
    memory.add_user(known._core if known else None)
