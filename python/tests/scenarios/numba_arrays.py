import ctypes
import multiprocessing
from typing import Any

import numpy
import pytest
from common import MIB, gpu, held_by
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError, device_memset

import plimsoll

_COUNT = 25 * MIB


def _array() -> Any:
    return cuda.device_array(_COUNT, numpy.float32)


def _pause(stream: Any) -> None:
    handle, microseconds = ctypes.c_void_p(stream.__cuda_stream__()[1]), ctypes.c_void_p(200_000)
    assert ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(handle, ctypes.CDLL(None).usleep, microseconds) == 0


def an_array_waits_for_every_stream_and_its_free_does_not_block() -> None:
    plimsoll.numba.install(budget="256MiB")
    first, second = cuda.stream(), cuda.stream()
    source, target, done = _array(), _array(), cuda.event()
    device_memset(source, 1, source.nbytes, first)
    _pause(first)
    target.copy_to_device(source, stream=first)
    done.record(first)
    del source
    assert not done.query()
    assert held_by("numba") == target.nbytes
    device_memset(_array(), 2, target.nbytes, second)
    cuda.synchronize()
    assert (target.copy_to_host().view(numpy.uint8) == 1).all()


def a_kernel_runs_on_the_heap_and_on_overflow() -> None:
    # numba-cuda's compiler still asks for a name that NumPy 2.5 has dropped.
    vars(numpy).setdefault("row_stack", numpy.vstack)
    plimsoll.numba.install(budget="128MiB", overflow=True)

    def double(target: Any, source: Any) -> None:
        target[cuda.grid(1)] = 2 * source[cuda.grid(1)]

    source, target = cuda.to_device(numpy.ones(_COUNT, numpy.float32)), _array()
    cuda.jit(double)[_COUNT // 256, 256](target, source)
    assert gpu().statistics().overflow_bytes == target.nbytes
    assert (target.copy_to_host() == 2).all()


def running_out_raises_the_error_of_numba() -> None:
    plimsoll.numba.install(budget="150MiB")
    view = _array()[1:]
    with pytest.raises(CudaAPIError, match=r"would have been enough.*numba") as raised:
        _array()
    assert raised.value.code == 2
    assert cuda.current_context().get_memory_info().total == 150 * MIB
    assert cuda.current_context().get_memory_info().free <= 50 * MIB
    del view, raised
    assert (cuda.to_device(numpy.ones(_COUNT, numpy.float32)).copy_to_host() == 1).all()


def cleanup_can_be_deferred_and_a_reset_frees_everything() -> None:
    plimsoll.numba.install()
    with cuda.defer_cleanup():
        for _ in range(12):
            _array()
        assert gpu().statistics().waiting_bytes == 12 * 4 * _COUNT
    assert held_by("numba") == 0
    for _ in range(50):
        _array()
    assert gpu().statistics().peak_held_bytes <= 14 * 4 * _COUNT
    kept = [_array(), cuda.pinned_array(10)]
    cuda.current_context().reset()
    assert held_by("numba") == 0
    kept.clear()


def drops_during_a_capture_ruin_nothing() -> None:
    plimsoll.numba.install()
    arrays, stream = [_array() for _ in range(12)], cuda.stream()
    library, graph = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    handle = ctypes.c_void_p(stream.__cuda_stream__()[1])
    assert library.cuStreamBeginCapture_v2(handle, 0) == 0
    arrays.clear()
    assert library.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
    assert held_by("numba") == 0


def _read_and_clear(handle: Any) -> None:
    with handle as array:
        assert (array.copy_to_host() == numpy.arange(5, _COUNT, dtype=numpy.int32)).all()
        device_memset(array, 0, array.nbytes)
        cuda.synchronize()


def an_ipc_handle_reaches_a_process_without_plimsoll() -> None:
    plimsoll.numba.install()
    array = cuda.to_device(numpy.arange(_COUNT, dtype=numpy.int32))
    child = multiprocessing.get_context("spawn").Process(
        target=_read_and_clear, args=(array[5:].get_ipc_handle(),)
    )
    child.start()
    child.join()
    assert child.exitcode == 0 and array.copy_to_host().sum() == 10


def installing_too_late_leaves_numba_working() -> None:
    array = cuda.to_device(numpy.ones(10))
    with pytest.raises(plimsoll.Error, match="before any use of the GPU"):
        plimsoll.numba.install()
    assert array.copy_to_host().sum() == 10 and _array().size == _COUNT
