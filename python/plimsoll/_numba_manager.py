"""Numba's interface for external memory managers. Importing this imports Numba."""

import ctypes
import functools
import gc
import weakref
from typing import Any

from numba import cuda
from numba.cuda.cudadrv import driver

from . import _core, _frameworks
from ._errors import OutOfMemory

_CUDA_ERROR_OUT_OF_MEMORY = 2


class MemoryManager(cuda.GetIpcHandleMixin, cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba makes one for each context. Pinned and managed arrays stay with the base class.

    Numba names no stream, so any may still use a dropped array. Numba's own manager queues its frees, and
    each flush of that queue waits for the device. This one waits at the same moments, and at a shortage.

    Arrays are in plain allocations, as Numba gives CUDA's own IPC handles to its users.
    """

    interface_version = 1
    overflow = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._live: dict[object, int] = {}

    @functools.cached_property
    def _device(self) -> _core.Device:
        return _frameworks.device(int(self.context.device.id))

    @functools.cached_property
    def _caches(self) -> tuple[_core.BlockCache, _core.BlockCache]:
        """One for requests and one for frees. The first has no frees, so its memory suits every stream."""
        return _core.shareable_cache(self._device, "numba"), _core.shareable_cache(self._device, "numba")

    def initialize(self) -> None:
        """The device is opened at the first array."""
        if not self.deallocations.memory_capacity:
            self.deallocations.memory_capacity = driver.driver.cuMemGetInfo()[1]

    def memalloc(self, size: int) -> Any:
        try:
            address = self._caches[0].allocate(max(int(size), 1), self.overflow)
        except OutOfMemory:
            gc.collect()  # Arrays in cycles hold memory too.
            try:
                address = self._caches[0].allocate(max(int(size), 1), self.overflow)
            except OutOfMemory as error:
                raise driver.CudaAPIError(
                    _CUDA_ERROR_OUT_OF_MEMORY, f"CUDA_ERROR_OUT_OF_MEMORY: Plimsoll is {error}"
                ) from None
        # After a reset, a later array may have the address of one whose finalizer is still to run.
        key = object()
        self._live[key] = address
        finalizer = functools.partial(self._free, key, size)
        return cuda.MemoryPointer(
            weakref.proxy(self.context), ctypes.c_void_p(address), size, finalizer=finalizer
        )

    def _free(self, key: object, size: int) -> None:
        if address := self._live.pop(key, 0):
            self._caches[1].deallocate(address)
            self.deallocations.add_item(self._release, address, size)

    def _release(self, _address: int) -> None:
        self._caches[1].release()

    def reset(self) -> None:
        for key in list(self._live):
            self._free(key, 0)
        super().reset()

    def get_memory_info(self) -> Any:
        """The budget, and about the most that one more array could have."""
        now = self._device.statistics()
        limit_bytes = min(now["budget_bytes"], self._device.info()["total_bytes"] - now["outside_bytes"])
        used_bytes = now["held_bytes"] - now["cached_bytes"] - now["waiting_bytes"]
        return cuda.MemoryInfo(free=max(limit_bytes - used_bytes, 0), total=now["budget_bytes"])
