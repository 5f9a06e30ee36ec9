"""PyTorch on Plimsoll's heap."""

import contextlib
import ctypes
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import _errors, _frameworks
from ._errors import Error, ErrorCode, InvalidArgument
from ._sizes import Size

__all__ = ["build", "install", "label"]

# Each release changes the allocator's interface, and not always in ways that a compiler would notice.
_RELEASES = tuple(f"2.{minor}" for minor in range(10, 17))
_NEED_NATIVE_ALLOCATOR = (
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
    "NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK",
)

_library: ctypes.CDLL | None = None
_has_adapted_calls = False
_thread = threading.local()


def install(*, budget: Size | None = None, overflow: bool = False) -> None:
    """Makes Plimsoll PyTorch's CUDA allocator, under the label "pytorch". Call it before any use of the GPU.

    `budget` is that of each GPU, for all frameworks together. With `overflow`, tensors that do not fit go to
    host memory. The first call on a machine runs `build`. It creates no context. On an Error, PyTorch is as
    it was.
    """
    _install(budget, overflow, is_asked=True)


def _install_for_run(overflow: bool) -> None:
    """`plimsoll run --heap` calls it just before PyTorch starts CUDA, and tells the user of any error."""
    if _library is not None:
        return
    torch = _frameworks.load("torch", "torch")
    settings = os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "") + os.environ.get("PYTORCH_ALLOC_CONF", "")
    if "backend" in settings or torch.cuda.get_allocator_backend() != "native":
        raise Error(f"the program has chosen the allocator {torch.cuda.get_allocator_backend()!r}")
    if "per_process_memory_fraction" in settings:
        raise Error("the program has set per_process_memory_fraction")
    for name in _NEED_NATIVE_ALLOCATOR:
        if os.environ.get(name, "0").lower() not in ("", "0", "n", "no", "f", "false"):
            raise Error(f"the program has set {name}")
    _install(None, overflow, is_asked=False)


def _install(budget: Size | None, overflow: bool, *, is_asked: bool) -> None:
    global _library, _has_adapted_calls
    with _frameworks.lock:
        wanted = _frameworks.check_options(budget, overflow)
        library = _library or _load()
        _frameworks.use_budget(wanted)
        take_over = library.plimsoll_torch_install if is_asked else library.plimsoll_torch_install_for_run
        _check(library, take_over(ctypes.c_bool(overflow)))
        if _library is None:
            _library = library
            _frameworks.follow_budget(
                lambda text: _check(library, library.plimsoll_torch_use_budget(text.encode()))
            )
        # Under a run, CUDA's own calls already know the budget and the heap.
        if is_asked and not _has_adapted_calls:
            _has_adapted_calls = True
            _adapt_python_calls(library)


@contextlib.contextmanager
def label(name: str) -> Iterator[None]:
    """Gives this label to the tensors that the calling thread allocates inside it, and to those of a backward
    pass that it starts. `Device.holders` and `Device.sleep` know them by it. The innermost label holds.
    """
    if not isinstance(name, str):
        raise TypeError(f"a label must be a string, not {type(name).__name__}")
    if not name or "\0" in name:
        raise InvalidArgument(f"a label must not be empty or hold a null character, as {name!r} does")
    torch = _frameworks.load("torch", "torch")
    if _library is None and os.environ.get("PLIMSOLL_RUN_TRACE"):
        torch.cuda.init()  # A run with a heap installs the allocator now.
    if (library := _library) is None:
        raise Error(
            "PyTorch is not on Plimsoll's heap, so its tensors cannot have labels. Call "
            "plimsoll.torch.install() before any use of the GPU",
            ErrorCode.UNSUPPORTED,
        )
    outer, text = getattr(_thread, "label", None), name.encode()
    try:
        # The allocator reads these very bytes for as long as they are the thread's label.
        _thread.label = text
        library.plimsoll_torch_use_label(text)
        with torch.autograd.set_multithreading_enabled(False):
            yield
    finally:
        library.plimsoll_torch_use_label(outer)
        _thread.label = outer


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
            f"PyTorch {torch.__version__} is not supported. Install PyTorch "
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
