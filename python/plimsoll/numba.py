"""Numba's device arrays on Plimsoll's heap."""

from typing import Any

from . import _frameworks
from ._errors import Error, ErrorCode
from ._sizes import Size

__all__ = ["install"]


def install(*, budget: Size | None = None, overflow: bool = False) -> None:
    """Makes Numba's device arrays come from Plimsoll, under the label "numba".

    Call it before any use of the GPU. `budget` is that of each GPU, for all frameworks together. With
    `overflow`, arrays that do not fit go to host memory. On an Error, Numba is as it was.
    """
    with _frameworks.lock:
        wanted = _frameworks.check_options(budget, overflow)
        cuda: Any = _frameworks.load("numba.cuda", "numba-cuda")
        driver = _frameworks.load("numba.cuda.cudadrv.driver", "numba-cuda")
        if not hasattr(cuda, "set_memory_manager") or not hasattr(driver, "_memory_manager"):
            raise Error(
                "this Numba takes no memory manager: install numba-cuda, and unset NUMBA_ENABLE_CUDASIM",
                ErrorCode.UNSUPPORTED,
            )
        from ._numba_manager import MemoryManager

        # Numba settles on a manager when it makes its first context.
        if driver._memory_manager not in (None, MemoryManager):
            raise Error(
                "Numba has already chosen its memory manager, and keeps it. Call plimsoll.numba.install() "
                "straight after the imports, before any use of the GPU",
                ErrorCode.UNSUPPORTED,
            )
        # is_available() starts the driver. It is also false without NVVM, which arrays do not need.
        if not cuda.is_available() and (cause := cuda.cuda_error()) is not None:
            raise _frameworks.no_gpu("Numba", " ".join(str(cause).split()))
        _frameworks.use_budget(wanted)
        MemoryManager.overflow = overflow
        cuda.set_memory_manager(MemoryManager)
