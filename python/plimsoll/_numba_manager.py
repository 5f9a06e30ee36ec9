"""Numba's interface for external memory managers. Importing this imports Numba."""

import contextlib
import ctypes
import functools
import gc
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NoReturn

from numba import cuda
from numba.cuda.cudadrv import driver

from . import _core, _frameworks
from ._errors import OutOfMemory

_CUDA_ERROR_OUT_OF_MEMORY = 2


class MemoryManager(cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba makes one for each context. Pinned and managed arrays stay with the base class."""

    interface_version = 1
    overflow = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._live: set[_core.UnorderedBlock] = set()
        self._deferred: list[_core.UnorderedBlock] = []
        self._deferrals = 0
        # A collection can run a finalizer, and so `_free`, on a thread that holds it.
        self._lock = threading.RLock()

    @functools.cached_property
    def _device(self) -> _core.Device:
        return _frameworks.device(int(self.context.device.id))

    @functools.cached_property
    def _waiter(self) -> _core.Stream:
        return _core.make_stream(self._device)

    def initialize(self) -> None:
        """The device is opened at the first array."""

    def memalloc(self, size: int) -> Any:
        try:
            block = self._allocate(size)
        except OutOfMemory:
            gc.collect()  # Arrays in cycles hold memory too.
            try:
                block = self._allocate(size)
            except OutOfMemory as error:
                raise driver.CudaAPIError(
                    _CUDA_ERROR_OUT_OF_MEMORY, f"CUDA_ERROR_OUT_OF_MEMORY: Plimsoll is {error}"
                ) from None
        self._live.add(block)
        return cuda.MemoryPointer(
            weakref.proxy(self.context),
            ctypes.c_void_p(block.address()),
            size,
            finalizer=functools.partial(self._free, block),
        )

    def _allocate(self, size: int) -> _core.UnorderedBlock:
        return _core.unordered_block(self._device, self._waiter, max(int(size), 1), "numba", self.overflow)

    def _free(self, block: _core.UnorderedBlock) -> None:
        with self._lock:
            self._live.discard(block)
            if self._deferrals:
                self._deferred.append(block)
                return
        block.free()

    @contextlib.contextmanager
    def defer_cleanup(self) -> Iterator[None]:
        with self._lock:
            self._deferrals += 1
        try:
            with super().defer_cleanup():
                yield
        finally:
            with self._lock:
                self._deferrals -= 1
                while self._deferred and not self._deferrals:
                    self._deferred.pop().free()

    def reset(self) -> None:
        super().reset()
        with self._lock:
            while self._live:
                self._live.pop().free()

    def get_memory_info(self) -> Any:
        """The budget, and about the most that one more array could have."""
        now = self._device.statistics()
        limit_bytes = min(now["budget_bytes"], self._device.info()["total_bytes"] - now["outside_bytes"])
        used_bytes = now["held_bytes"] - now["cached_bytes"] - now["waiting_bytes"]
        return cuda.MemoryInfo(free=max(limit_bytes - used_bytes, 0), total=now["budget_bytes"])

    def get_ipc_handle(self, memory: Any) -> NoReturn:
        raise NotImplementedError(
            "Plimsoll's allocator does not support sending a device array to another process. Send "
            "array.copy_to_host(), or do not call plimsoll.numba.install() in this process"
        )
