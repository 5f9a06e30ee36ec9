"""Where memory is and which stream uses it, in DLPack's numbers."""

import operator

from . import _core
from ._device import Device, Stream, known_stream
from ._errors import InvalidArgument
from ._records import MemoryKind

Place = tuple[int, int]
CPU, CUDA, CUDA_HOST, ROCM, ROCM_HOST, CUDA_MANAGED = 1, 2, 3, 10, 11, 13
HOST: Place = (CPU, 0)
ON_HOST = (CPU, CUDA_HOST, ROCM_HOST, CUDA_MANAGED)
ON_GPU = {CUDA: "cuda", CUDA_MANAGED: "cuda", ROCM: "hip"}
_NO_ORDERING = -1


def place_of(device: Device, kind: MemoryKind = "device") -> Place | None:
    """None where other libraries could not use the memory."""
    driver, _, index = device.name.partition(":")
    if driver == "cuda":
        return (
            (CUDA_HOST, 0) if kind == "pinned" else (CUDA_MANAGED if kind == "managed" else CUDA, int(index))
        )
    if driver == "hip":
        return (ROCM_HOST, 0) if kind == "pinned" else (ROCM, int(index))
    is_on_host = device.info.host_accessible or kind in ("pinned", "managed")
    return HOST if is_on_host and device.info.has_pointers else None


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
