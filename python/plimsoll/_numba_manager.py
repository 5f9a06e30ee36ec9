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

_open_blocks: set[_core.ImportedBlock | None] = set()


def _pointer(context: Any, address: int, size: int, finalizer: Any = None) -> Any:
    return cuda.MemoryPointer(weakref.proxy(context), ctypes.c_void_p(address), size, finalizer=finalizer)


class IpcHandle(driver.IpcHandle):  # type: ignore[misc]
    """Names an array in mapped pages to other processes. They import this module when they unpickle it."""

    _block: _core.ImportedBlock | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return IpcHandle, (None, self.handle, self.size, self.source_info)

    def _import(self, device: Any) -> int:
        if self.base is not None:
            raise ValueError("opening IpcHandle from original process")
        if self._block is not None:
            raise ValueError("IpcHandle is already opened")
        self._block = _core.import_block(_frameworks.device_as_it_is(int(device.id)), self.handle)
        return self._block.address()

    def open_direct(self, context: Any) -> Any:
        address = self._import(context.device)
        # The memory stays until `close`, as with Numba's own handle, even if the array outlives this.
        _open_blocks.add(self._block)
        return _pointer(context, address, self.size)

    def open_staged(self, context: Any) -> Any:
        source = driver.Device.from_identity(self.source_info)
        address = driver.binding.CUdeviceptr(self._import(source))
        copy = context.memalloc(self.size)
        owner = source.get_primary_context()
        driver.driver.cuMemcpyPeer(copy.device_pointer, context.handle, address, owner.handle, self.size)
        return copy

    def close(self) -> None:
        if self._block is None:
            raise ValueError("IpcHandle not opened")
        self._block.close()
        _open_blocks.discard(self._block)
        self._block = None


class MemoryManager(cuda.GetIpcHandleMixin, cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba makes one for each context. Pinned and managed arrays stay with the base class.

    Numba names no stream, so any may still use a dropped array. Numba's own manager queues its frees, and
    each flush of that queue waits for the device. This one waits at the same moments, and at a shortage.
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

        def can_reach(*pair: int) -> object:
            return driver.driver.cuDeviceCanAccessPeer(*map(driver.binding.CUdevice, pair))

        options = (
            self._device,
            "numba",
            _frameworks.have_strangers(driver.driver.get_device_count(), can_reach),
        )
        return _core.block_cache(*options), _core.block_cache(*options)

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
        return _pointer(self.context, address, size, functools.partial(self._free, key, size))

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

    def get_ipc_handle(self, memory: Any) -> Any:
        address = int(memory.device_pointer_value or 0)
        if not _core.is_in_mapped_pages(address):
            return super().get_ipc_handle(memory)
        exported = _core.export_block(self._device, address)
        return IpcHandle(memory, exported, memory.size, self.context.device.get_device_identity())
