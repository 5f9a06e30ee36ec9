"""CuPy on Plimsoll's heap."""

import itertools
import re
from collections.abc import Callable
from typing import Any, NoReturn

from . import _core, _frameworks
from ._errors import Error, ErrorCode
from ._sizes import Size

__all__ = ["install"]

_OLDEST = 13

_allocator: _core.CupyAllocator | None = None


def install(*, budget: Size | None = None, overflow: bool = False) -> None:
    """Makes CuPy's new arrays come from Plimsoll, under the label "cupy", in place of CuPy's pool.

    `budget` is that of each GPU, for all frameworks together. With `overflow`, arrays that do not fit go to
    host memory. On an Error, CuPy is as it was.
    """
    with _frameworks.lock:
        allocator = _prepare(budget, overflow)
        _frameworks.load("cupy", "cupy").cuda.set_allocator(allocator.allocate)


def _allocator_for_run(overflow: bool) -> Callable[[int], object]:
    """`plimsoll run --heap` calls it for CuPy's first array, and tells the user of any error."""
    with _frameworks.lock:
        if _allocator is None and _has_strangers(_frameworks.load("cupy", "cupy").cuda.runtime):
            raise Error("two of the GPUs lack peer access", ErrorCode.UNSUPPORTED)
        _frameworks.enables_peers = False
        return (_allocator or _prepare(None, overflow)).allocate


def _has_strangers(runtime: Any) -> bool:
    """CuPy cannot copy mapped pages between cards that lack peer access."""
    pairs = itertools.permutations(range(runtime.getDeviceCount()), 2)
    return not all(runtime.deviceCanAccessPeer(*pair) for pair in pairs)


def _prepare(budget: Size | None, overflow: bool) -> _core.CupyAllocator:
    global _allocator
    wanted = _frameworks.check_options(budget, overflow)
    cupy: Any = _frameworks.load("cupy", "cupy-cuda12x or cupy-cuda13x")
    major = re.match(r"\d+", cupy.__version__)
    if major is None or int(major[0]) < _OLDEST or cupy.cuda.runtime.is_hip:
        raise Error(
            f"this CuPy ({cupy.__version__}) is not supported: install CuPy {_OLDEST} or later for CUDA",
            ErrorCode.UNSUPPORTED,
        )
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise _frameworks.no_gpu("CuPy", str(error)) from None

    def refuse(explanation: str, size_bytes: int, budget_bytes: int) -> NoReturn:
        live_bytes = _frameworks.device(cupy.cuda.runtime.getDevice()).statistics()["live_bytes"]
        error = cupy.cuda.memory.OutOfMemoryError(size_bytes, live_bytes, budget_bytes)
        error.args = (f"{error} Plimsoll is {explanation}",)
        raise error

    is_plain = _has_strangers(cupy.cuda.runtime)
    cupy.get_default_memory_pool().free_all_blocks()
    _frameworks.use_budget(wanted)
    if _allocator is None:
        _allocator = _core.cupy_allocator(cupy.cuda, _frameworks.device, refuse, is_plain)
        _adapt_python_calls(cupy, _allocator)
    _allocator.set_overflow(overflow)
    return _allocator


def _adapt_python_calls(cupy: Any, allocator: _core.CupyAllocator) -> None:
    """CuPy does not ask its allocator for these."""
    runtime = cupy.cuda.runtime
    default_pool = cupy.get_default_memory_pool()
    free_own_blocks = cupy.cuda.MemoryPool.free_all_blocks
    ask_driver = runtime.memGetInfo

    def free_all_blocks(pool: Any, stream: Any = None) -> None:
        free_own_blocks(pool, stream)
        if pool is default_pool:
            allocator.release(runtime.getDevice())

    def add_to_default_pool(name: str, count: Callable[[int, int], int]) -> None:
        count_own = getattr(cupy.cuda.MemoryPool, name)

        def count_both(pool: Any) -> Any:
            added = count(*allocator.usage(runtime.getDevice())) if pool is default_pool else 0
            return count_own(pool) + added

        _core.replace_member(cupy.cuda.MemoryPool, name, count_both)

    def memory_info() -> tuple[int, int]:
        free_bytes, total_bytes = ask_driver()
        now = _frameworks.device(runtime.getDevice()).statistics()
        total_bytes = min(total_bytes, now["budget_bytes"])
        return min(free_bytes, max(total_bytes - now["held_bytes"], 0)), total_bytes

    def memory_info_of(device: Any) -> tuple[int, int]:
        with cupy.cuda.Device(device.id):
            return memory_info()

    runtime.memGetInfo = memory_info
    _core.replace_member(cupy.cuda.Device, "mem_info", property(memory_info_of))
    _core.replace_member(cupy.cuda.MemoryPool, "free_all_blocks", free_all_blocks)
    add_to_default_pool("used_bytes", lambda used, peak: used)
    add_to_default_pool("total_bytes", lambda used, peak: peak)
    add_to_default_pool("free_bytes", lambda used, peak: peak - used)
    add_to_default_pool("n_free_blocks", lambda used, peak: int(peak != used))
