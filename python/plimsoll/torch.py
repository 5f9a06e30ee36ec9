"""PyTorch on Plimsoll's heap."""

import ctypes
from pathlib import Path
from typing import Any

from . import _errors, _frameworks
from ._errors import Error, ErrorCode
from ._sizes import Size

__all__ = ["build", "install"]

# Each release changes the allocator's interface, and not always in ways that a compiler would notice.
_RELEASES = tuple(f"2.{minor}" for minor in range(10, 17))

_library: ctypes.CDLL | None = None


def install(*, budget: Size | None = None, overflow: bool = False) -> None:
    """Makes Plimsoll PyTorch's CUDA allocator, under the label "pytorch". Call it before any use of the GPU.

    `budget` is that of each GPU, for all frameworks together. With `overflow`, tensors that do not fit go to
    host memory. The first call on a machine runs `build`. It creates no context. On an Error, PyTorch is as
    it was.
    """
    global _library
    with _frameworks.lock:
        wanted = _frameworks.check_options(budget, overflow)
        library = _library or _load()
        _frameworks.use_budget(wanted)
        _check(library, library.plimsoll_torch_install(ctypes.c_bool(overflow)))
        if _library is None:
            _library = library
            _adapt_python_calls(library)
            _frameworks.follow_budget(
                lambda text: _check(library, library.plimsoll_torch_use_budget(text.encode()))
            )


def build() -> Path:
    """Compiles the allocator for the installed PyTorch, unless it is cached, and returns the cached file.

    It needs no GPU, so it can run where an image is built. `install` then needs no compiler.
    """
    from ._torch_build import cached_library

    return cached_library(_supported_torch())


def _supported_torch() -> Any:
    torch = _frameworks.load("torch", "torch")
    if torch.version.cuda is None:
        raise Error(
            f"this PyTorch ({torch.__version__}) was not built for CUDA, so Plimsoll was not installed: "
            "install a build for CUDA, or leave the call out",
            ErrorCode.UNSUPPORTED,
        )
    if ".".join(torch.__version__.split(".")[:2]) not in _RELEASES:
        raise Error(
            f"PyTorch {torch.__version__} is not supported, and keeps its own allocator. Install PyTorch "
            f"{_RELEASES[0]} to {_RELEASES[-1]}, or limit this one with `plimsoll run --budget SIZE`",
            ErrorCode.UNSUPPORTED,
        )
    return torch


def _load() -> ctypes.CDLL:
    torch = _supported_torch()
    if torch.cuda.is_initialized():
        raise Error(
            "PyTorch has already started CUDA with its own allocator, and keeps it. Call "
            "plimsoll.torch.install() straight after the imports, before any use of the GPU",
            ErrorCode.UNSUPPORTED,
        )
    # Unlike is_available(), this leaves the process free to fork.
    if torch.cuda.device_count() == 0:
        raise _frameworks.no_gpu("PyTorch")
    path = build()
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        message = f"cannot load the allocator for PyTorch ({error}): delete {path} to have it compiled again"
        if "GLIBCXX" in str(error) or "CXXABI" in str(error):
            message += ", and name in CXX a compiler that is no newer than this Python's libstdc++"
        raise Error(message, ErrorCode.BAD_FILE) from None
    library.plimsoll_torch_message.restype = ctypes.c_char_p
    return library


def _adapt_python_calls(library: ctypes.CDLL) -> None:
    """PyTorch does not ask its allocator for these."""
    from . import _torch_sharing

    def memory_info(device: int) -> tuple[int, int]:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        _check(library, library.plimsoll_torch_memory_info(device, ctypes.byref(free), ctypes.byref(total)))
        return free.value, total.value

    torch: Any = _frameworks.load("torch", "torch")
    torch._C._cudart.cudaMemGetInfo = memory_info
    _torch_sharing.mark_sent_handles()


def _check(library: ctypes.CDLL, status: int) -> None:
    if status != 0:
        raise _errors.error(library.plimsoll_torch_message().decode(errors="replace"), status)
