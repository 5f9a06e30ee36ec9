"""What the package needs of dpctl, whose queues are SYCL's. Nothing else imports it."""

import importlib
import sys
from types import SimpleNamespace
from typing import Any

from . import _core


def is_loaded() -> bool:
    return "dpctl" in sys.modules


def is_queue(value: object) -> bool:
    return is_loaded() and isinstance(value, sys.modules["dpctl"].SyclQueue)


def handle_of(queue: Any) -> int:
    """The address of its sycl::queue, which is valid while `queue` lives."""
    return int(queue.addressof_ref())


def device_of(handle: int) -> _core.Device:
    """Also makes sure that dpctl and Plimsoll use one SYCL runtime, so that they can pass queues."""
    return _core.open_device("sycl", handle, None, 0, None, None)


def queue_at(handle: int) -> Any:
    """A dpctl.SyclQueue with its own reference to a stream's queue."""
    dpctl = importlib.import_module("dpctl")
    device_of(handle)
    return dpctl.SyclQueue(_core.sycl_queue_capsule(handle))


def queue_of_memory(source: Any) -> Any:
    """The queue of an object with the SYCL USM array interface, which may name only a context."""
    named = source.__sycl_usm_array_interface__["syclobj"]
    return (
        named if is_queue(named) else importlib.import_module("dpctl.memory").as_usm_memory(source).sycl_queue
    )


def wrap_memory(memory: _core.Memory, size_bytes: int, queue: Any) -> Any:
    """A memory object of dpctl's, which keeps `memory` alive."""
    interface = {
        "version": 1,
        "data": (memory.pointer(), False),
        "shape": (size_bytes,),
        "typestr": "|u1",
        "syclobj": queue,
    }
    owner = SimpleNamespace(memory=memory, __sycl_usm_array_interface__=interface)
    return importlib.import_module("dpctl.memory").as_usm_memory(owner)


def is_read_only(source: Any) -> bool:
    """Reads the flag of the SYCL USM array interface, which dpctl's writable memory objects set too."""
    memory = importlib.import_module("dpctl.memory")
    kinds = memory.MemoryUSMDevice, memory.MemoryUSMShared, memory.MemoryUSMHost
    return bool(source.__sycl_usm_array_interface__["data"][1]) and not isinstance(source, kinds)


def dlpack_index(queue: Any) -> int | None:
    """None unless the queue is of a whole device in its default context, as DLPack can name no other."""
    device = queue.sycl_device
    if device.parent_device is not None or queue.sycl_context != device.sycl_platform.default_context:
        return None
    return int(device.get_device_id())


def default_queue(dlpack_index: int) -> Any:
    """The queue that dpctl and dpnp give to arrays which arrive through DLPack."""
    dpctl = importlib.import_module("dpctl")
    return dpctl.get_device_cached_queue(dpctl.SyclDevice(str(dlpack_index)))
