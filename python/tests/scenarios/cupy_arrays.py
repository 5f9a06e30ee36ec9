import threading
from collections.abc import Callable
from typing import Any

import cupy
import pytest
from common import LONG_CYCLES, MIB, gpu, held_by

import plimsoll

_SIZE = 100 * MIB
_spin = cupy.RawKernel(
    'extern "C" __global__ void spin(long long n) { for (long long s = clock64(); clock64() - s < n;) {} }',
    "spin",
)


def _bytes(value: int) -> Any:
    return cupy.full(_SIZE, value, cupy.uint8)


def _copy_late(target: Any, source: Any) -> None:
    _spin((1,), (1,), (cupy.int64(LONG_CYCLES),))
    target.data.copy_from_device_async(source.data, _SIZE)


def _check_order(use_and_drop: Callable[[Any], None]) -> None:
    """The budget has room for two arrays, so the third gets the memory that `use_and_drop` has freed."""
    plimsoll.cupy.install(budget="256MiB")
    # The first round compiles the kernels, which gives the GPU time to finish.
    for _ in range(2):
        target = _bytes(0)
        cupy.cuda.runtime.deviceSynchronize()
        use_and_drop(target)
        assert held_by("cupy") == _SIZE
        with cupy.cuda.Stream(non_blocking=True):
            _bytes(2)
        cupy.cuda.runtime.deviceSynchronize()
        assert target[:MIB].get().max() == 1
        del target


def _in_thread(work: Callable[[], object]) -> None:
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def an_array_dropped_under_another_stream_waits_for_it() -> None:
    def use_and_drop(target: Any) -> None:
        source = _bytes(1)
        cupy.cuda.runtime.deviceSynchronize()
        with cupy.cuda.Stream(non_blocking=True):
            _copy_late(target, source)
            del source

    _check_order(use_and_drop)


def an_array_outlives_its_stream_and_is_dropped_by_another_thread() -> None:
    def use_and_drop(target: Any) -> None:
        with cupy.cuda.Stream(non_blocking=True):
            sources = [_bytes(1)]
            _copy_late(target, sources[0])
        _in_thread(sources.clear)

    _check_order(use_and_drop)


def an_array_outlives_its_external_stream() -> None:
    def use_and_drop(target: Any) -> None:
        handle = cupy.cuda.runtime.streamCreateWithFlags(cupy.cuda.runtime.streamNonBlocking)
        with cupy.cuda.ExternalStream(handle):
            source = _bytes(1)
            _copy_late(target, source)
        cupy.cuda.runtime.streamDestroy(handle)

    _check_order(use_and_drop)


def an_array_of_the_per_thread_stream_is_dropped_by_another_thread() -> None:
    def use_and_drop(target: Any) -> None:
        with cupy.cuda.Stream.ptds:
            sources = [_bytes(1)]
            _copy_late(target, sources[0])
        _in_thread(sources.clear)

    _check_order(use_and_drop)


def running_out_raises_the_error_of_cupy_after_collecting_cycles() -> None:
    earlier = cupy.ones(10)
    plimsoll.cupy.install(budget="150MiB")
    cycle: list[Any] = [_bytes(1)]
    cycle.append(cycle)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError, match=r"would have been enough.*cupy"):
        _bytes(2)
    del cycle
    assert _bytes(3).max() == 3
    assert earlier.sum() == 10 and cupy.empty(0).size == 0


def libraries_and_graphs_work_on_the_heap() -> None:
    plimsoll.cupy.install(budget="512MiB")
    values = cupy.random.default_rng(0).random((256, 256))
    cupy.testing.assert_allclose(cupy.fft.ifft2(cupy.fft.fft2(values)).real, values, atol=1e-12)
    cupy.testing.assert_allclose(values @ cupy.linalg.inv(values), cupy.eye(256), atol=1e-8)
    assert (cupy.diff(cupy.sort(values.ravel())) >= 0).all()
    expected = (values * 2 + 1).get()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        result = values * 2 + 1
        graph = stream.end_capture()
        bystander = cupy.zeros_like(values)
        graph.launch()
        assert (result.get() == expected).all() and not bystander.get().any()
    assert isinstance(values.data.mem, cupy.cuda.UnownedMemory)


def the_default_pool_releases_and_memory_info_knows_the_budget() -> None:
    pool = cupy.get_default_memory_pool()
    plimsoll.cupy.install(budget="256MiB")
    _bytes(1)
    assert cupy.cuda.Device().mem_info == cupy.cuda.runtime.memGetInfo() == (156 * MIB, 256 * MIB)
    pool.free_all_blocks()
    assert cupy.cuda.Device().mem_info == (256 * MIB, 256 * MIB)


def short_lived_streams_share_their_memory() -> None:
    plimsoll.cupy.install()
    for _ in range(100):
        with cupy.cuda.Stream() as stream:
            _bytes(1)
        stream.synchronize()
    # As in CuPy's own pool, each handle that the driver cycles through has a cache.
    assert gpu().statistics().peak_held_bytes <= 25 * _SIZE


def arrays_overflow_to_the_host() -> None:
    plimsoll.cupy.install(budget="128MiB", overflow=True)
    first, second = _bytes(1), _bytes(2)
    second += first
    assert gpu().statistics().overflow_bytes == _SIZE
    assert (second.get() == 3).all()


def a_device_in_use_keeps_its_budget_and_cupy_works() -> None:
    device = plimsoll.Device.open("cuda:0", budget="512MiB")
    with pytest.warns(RuntimeWarning, match="keeps its budget of 512 MiB"):
        plimsoll.cupy.install(budget="1GiB")
        assert cupy.ones(MIB).sum() == MIB
    assert device.budget_bytes == 512 * MIB
