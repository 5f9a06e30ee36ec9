"""Puts PyTorch and CuPy on the heap under `plimsoll run --heap`. python_startup.cpp runs it.

It runs in the program's own Python, of any version, in the middle of an import. So it imports only modules
that load no extension, and uses no recent syntax.

An adapter is installed only when its framework first needs the GPU. Until then the program may still choose
its devices and its allocator, or fork, and a process that never uses the GPU compiles nothing.
"""

# The tracer defines some of the names.
# ruff: noqa: F821

from __future__ import annotations

import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from types import MethodType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

VERSION: str
TRACER_FOLDER: str
OVERFLOWS: bool
give_notice: Callable[[bytes], object]

# These lead from the tracer to the package in a wheel, in a build folder and in an installed prefix.
PACKAGE_FOLDERS = ("../../..", "../../python", "python")


def notice(framework: str, cause: object) -> None:
    text = f"{framework} keeps its own allocator, so the heap sees only its segments: {cause}"
    give_notice(text.partition("\n")[0].encode(errors="replace"))


def named_as(original: Any, stand_in: Callable[..., Any]) -> Callable[..., Any]:
    """A program may pickle a function for its workers, which goes by its name."""
    for name in ("__module__", "__name__", "__qualname__", "__doc__"):
        setattr(stand_in, name, getattr(original, name))
    return stand_in


def has_extension(package: str) -> bool:
    return any(os.path.exists(os.path.join(package, "_core" + suffix)) for suffix in EXTENSION_SUFFIXES)


def find_package() -> Any:
    """Prefers what the program itself would import. A folder that merely has the name is no package."""
    for finder in sys.meta_path:
        if not isinstance(finder, ImportWatcher) and hasattr(finder, "find_spec"):
            spec = finder.find_spec("plimsoll", None)
            if spec is not None and spec.origin is not None:
                return spec
    folders = [os.path.normpath(os.path.join(TRACER_FOLDER, way)) for way in PACKAGE_FOLDERS]
    usable = [folder for folder in folders if has_extension(os.path.join(folder, "plimsoll"))]
    return PathFinder.find_spec("plimsoll", usable)


def require_version(found: str) -> None:
    if found != VERSION:
        raise ImportError(f"this Python has plimsoll {found}, and the run is of {VERSION}")


def load_package() -> Any:
    spec = find_package()
    # A script of the program's that has the same name must not be run.
    if spec is None or not any(map(has_extension, spec.submodule_search_locations or ())):
        version = ".".join(map(str, sys.version_info[:2]))
        raise ImportError(f"Python {version} has no package plimsoll. Install it for {sys.executable}")
    # The import of another release would load its library, and the run could then have no heap at all.
    for name in os.listdir(os.path.dirname(os.path.dirname(spec.origin))):
        if name.startswith("plimsoll-") and name.endswith(".dist-info"):
            require_version(name[len("plimsoll-") : -len(".dist-info")])
    package = __import__("plimsoll")
    require_version(package.__version__)
    return package


def adapt_torch(core: Any) -> None:
    torch = sys.modules["torch"]
    has_tried = False

    def install_before(call: Callable[..., Any]) -> Callable[..., Any]:
        def installing(*arguments: Any, **options: Any) -> Any:
            nonlocal has_tried
            if not has_tried and torch.version.cuda is not None and torch.cuda.device_count() != 0:
                has_tried = True
                try:
                    load_package().torch._install_for_run(OVERFLOWS)
                except Exception as error:
                    notice("PyTorch", error)
            return call(*arguments, **options)

        return named_as(call, installing)

    # The others give the allocator something to keep, and start CUDA without the first.
    for name in (
        "_cuda_init",
        "_cuda_record_memory_history",
        "_cuda_record_memory_history_legacy",
        "_cuda_attach_out_of_memory_observer",
    ):
        if hasattr(core, name):
            setattr(core, name, install_before(getattr(core, name)))


def adapt_cupy(cuda: Any) -> None:
    """Stands in for the default pool's `malloc`, which CuPy makes its allocator at the end of its import."""
    set_allocator = cuda.set_allocator
    default: Any = None
    chosen: Any = None

    def choose() -> Any:
        try:
            return load_package().cupy._allocator_for_run(OVERFLOWS)
        except Exception as error:
            notice("CuPy", error)
            return default

    def malloc(pool: Any, size: int) -> Any:
        nonlocal chosen
        # Only the pool keeps its limit and calls hooks. Without a GPU, CuPy raises its own error here.
        if pool.get_limit() != 0 or cuda.memory_hook.get_memory_hooks():
            notice("CuPy", "the program has given its pool a limit or a hook")
            return default(size)
        if chosen is None:
            # Opening a device would ruin a capture.
            stream = cuda.get_current_stream()
            if stream.ptr != 0 and stream.is_capturing():
                return default(size)
            chosen = choose()
        return chosen(size)

    def set_allocator_of_run(allocator: Any = None) -> None:
        nonlocal default
        owner: Any = getattr(allocator, "__self__", None)
        if default is None and owner is getattr(sys.modules["cupy"], "_default_memory_pool", False):
            default = allocator
        if default is not None and owner is default.__self__:
            allocator = MethodType(malloc, owner)
        elif not type(owner).__module__.startswith("plimsoll."):
            notice("CuPy", "the program has called set_allocator")
        set_allocator(allocator)

    cuda.set_allocator = cuda.memory.set_allocator = named_as(set_allocator, set_allocator_of_run)


def watch_numba(driver: Any) -> None:
    """Numba has no pool, and the heap serves each array through cuMemAlloc. So it needs no adapter."""
    settle = driver._ensure_memory_manager

    def settle_and_look() -> None:
        settle()
        manager = driver._memory_manager
        if not manager.__module__.startswith(("numba.", "plimsoll.")):
            notice("Numba", f"the program has chosen the memory manager {manager.__name__}")

    driver._ensure_memory_manager = settle_and_look


class ImportWatcher:
    """Finds the package, which the adapters and their pickles import by name. At each other import it
    looks whether a framework has come far enough, so no loader has to be wrapped."""

    def __init__(self) -> None:
        self.waiting: dict[str, Any] = {
            "torch._C": ("_cuda_init", adapt_torch),
            "cupy.cuda": ("using_allocator", adapt_cupy),
            "numba.cuda.cudadrv.driver": ("_ensure_memory_manager", watch_numba),
        }

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        for module_name, (member, adapt) in list(self.waiting.items()):
            module = sys.modules.get(module_name)
            if member in getattr(module, "__dict__", ()) and self.waiting.pop(module_name, None):
                try:
                    adapt(module)
                except Exception as error:
                    notice(module_name.partition(".")[0], error)
        return find_package() if name == "plimsoll" else None


sys.meta_path.insert(0, ImportWatcher())
