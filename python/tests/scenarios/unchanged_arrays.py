"""Programs that know nothing of Plimsoll. They run under `plimsoll run --heap --budget 2GiB`."""

import sys

import pytest

MIB = 1 << 20


def cupy_counts_its_arrays_and_shares_them() -> None:
    import cupy

    pool = cupy.get_default_memory_pool()
    array = cupy.ones(MIB, "uint8")
    assert isinstance(array.data.mem, cupy.cuda.UnownedMemory)
    assert pool.used_bytes() == pool.total_bytes() == MIB
    assert len(cupy.cuda.runtime.ipcGetMemHandle(array.data.ptr)) == 64
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(2048 * MIB, "uint8")
    assert array.get().min() == 1
    assert "plimsoll" in sys.modules


def cupy_with_a_limit_or_a_hook_keeps_its_own_allocator() -> None:
    import cupy

    with cupy.cuda.memory_hooks.LineProfileHook() as hook:
        cupy.empty(MIB, "uint8")
    assert hook._root.used_bytes == MIB
    cupy.get_default_memory_pool().set_limit(8 * MIB)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(9 * MIB, "uint8")


def numba_has_the_budget_and_can_reset_the_device() -> None:
    import numpy
    from numba import cuda

    assert cuda.to_device(numpy.ones(MIB)).copy_to_host().min() == 1
    assert cuda.current_context().get_memory_info().total == 2048 * MIB
    cuda.close()
