"""CuPy on Plimsoll's heap."""

import re
from typing import Any, NoReturn

from . import _core, _frameworks
from ._errors import Error, ErrorCode
from ._sizes import Size

__all__ = ["install"]

_OLDEST = 13


def install(*, budget: Size | None = None, overflow: bool = False) -> None:
    """Makes CuPy's new arrays come from Plimsoll, under the label "cupy", in place of CuPy's pool.

    `budget` is that of each GPU, for all frameworks together. With `overflow`, arrays that do not fit go to
    host memory. On an Error, CuPy is as it was.
    """
    with _frameworks.lock:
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

        cupy.get_default_memory_pool().free_all_blocks()
        _frameworks.use_budget(wanted)
        cupy.cuda.set_allocator(
            _core.cupy_allocator(cupy.cuda, _frameworks.device, refuse, overflow).allocate
        )
