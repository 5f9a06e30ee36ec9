"""CUDA tensors between processes. Importing this lets PyTorch receive those that Plimsoll's allocator sends.

The receiver may never have heard of Plimsoll. So a handle is sent as a class of this module, which the
receiver imports when it unpickles one.
"""

import os
import weakref
from typing import Any

from . import _core, _frameworks

_MARK = b"plimsoll"
"""integrations/pytorch/allocator.cpp puts it before the bytes of an exported block."""

torch: Any = _frameworks.load("torch", "torch")
_send = torch.UntypedStorage._share_cuda_
_receive_from_pytorch = torch.UntypedStorage._new_shared_cuda


class Handle(bytes):
    """Names a tensor's block to other processes."""


class _Received:
    """Another process's block. PyTorch keeps it for as long as the storage that is made from it."""

    def __init__(self, device: int, handle: bytes, size_bytes: int, counter: tuple[bytes, int]) -> None:
        block = _core.import_block(_frameworks.device_as_it_is(device), handle.removeprefix(_MARK))
        self.__cuda_array_interface__ = {
            "shape": (size_bytes,),
            "typestr": "|u1",
            "data": (block.address(), False),
            "version": 2,
        }
        weakref.finalize(self, _close, block, counter, os.getpid())


def _close(block: _core.ImportedBlock, counter: tuple[bytes, int], process: int) -> None:
    if process == os.getpid():
        block.close()  # This waits for the work on it. Only then may the sender use the memory again.
        torch.UntypedStorage._release_ipc_counter_cuda(*counter)


def _receive(device: int, handle: bytes, size_bytes: int, *rest: Any) -> Any:
    if not handle.startswith(_MARK):
        return _receive_from_pytorch(device, handle, size_bytes, *rest)
    _, counter_file, counter_offset, event, has_event = rest
    with torch.cuda.device(device):
        if has_event:
            torch.cuda.current_stream().wait_event(torch.cuda.Event.from_ipc_handle(device, event))
        received = _Received(device, handle, size_bytes, (counter_file, counter_offset))
        # Under a default device, as_tensor would make a copy there.
        with torch._C.DisableTorchFunction():
            return torch.as_tensor(received).untyped_storage()


def mark_sent_handles() -> None:
    def send(storage: Any) -> tuple[Any, ...]:
        device, handle, *rest = _send(storage)
        return (device, handle and Handle(handle), *rest)

    torch.UntypedStorage._share_cuda_ = send


torch.UntypedStorage._new_shared_cuda = staticmethod(_receive)
