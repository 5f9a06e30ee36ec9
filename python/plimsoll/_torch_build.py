"""Compiles integrations/pytorch against the installed PyTorch, once for all who share the cache."""

import contextlib
import fcntl
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ._errors import Error, ErrorCode
from ._paths import PREFIX, include_dir, library_dir

_SOURCES = PREFIX / "integrations" / "pytorch"
_FLAGS = ("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden", "-w")
_LINES_SHOWN = 20


def cached_library(torch: Any) -> Path:
    folder = _cache_folder()
    library = folder / f"pytorch-{torch.__version__}-{_fingerprint(torch)}.so"
    if os.path.exists(library):  # Path.exists raises where the folder is closed to this user.
        return library
    command = _command(torch)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as held:
            # Without locks, or with another user's, each rank compiles and the last whole file stays.
            with contextlib.suppress(OSError):
                fcntl.flock(held.enter_context(library.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
            if not library.exists():
                _compile(command, library)
    except OSError as error:
        raise Error(
            f"cannot cache the allocator for PyTorch in {folder} ({error}): set PLIMSOLL_CACHE to a folder "
            "that can be written",
            ErrorCode.BAD_FILE,
        ) from None
    return library


def _cache_folder() -> Path:
    if chosen := os.environ.get("PLIMSOLL_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "plimsoll").absolute()


def _fingerprint(torch: Any) -> str:
    """Has no path in it, nor the compiler: the file finds its libraries among those that are loaded."""
    facts = (torch.version.git_version, torch.version.cuda, platform.machine(), platform.libc_ver(), _FLAGS)
    digest = hashlib.sha256(repr(facts).encode())
    for path in [*sorted(_SOURCES.glob("*.[ch]pp")), *sorted((include_dir() / "plimsoll").glob("*.h*"))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compiler() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    for candidate in [shlex.split(chosen)] if chosen else [["g++"], ["c++"], ["clang++"]]:
        if shutil.which(candidate[0]):
            return candidate
    missing = f"CXX={chosen}" if chosen else "a compiler"
    raise Error(
        f"the allocator for PyTorch is compiled at its first use, and {missing} was not found. Install "
        "g++ 11 or later, or name a C++20 compiler in CXX. Or run plimsoll.torch.build() where there is one, "
        "and name its folder in PLIMSOLL_CACHE",
        ErrorCode.UNSUPPORTED,
    )


def _cuda_includes(torch: Any) -> list[Path]:
    """NVIDIA's wheel of the runtime lacks the folder crt, which Triton and any toolkit have."""
    packages = [Path(torch.__file__).parent.parent, *map(Path, sys.path)]
    wheels = (f"nvidia/cu{torch.version.cuda.split('.')[0]}", "nvidia/cuda_runtime", "nvidia/cuda_nvcc")
    roots = [package / wheel for package in packages for wheel in wheels]
    roots += [Path(home) for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    if nvcc := shutil.which("nvcc"):
        roots.append(Path(nvcc).resolve().parent.parent)
    roots += [Path(sys.prefix, "targets", f"{platform.machine()}-linux"), Path("/usr/local/cuda")]
    roots += [package / "triton/backends/nvidia" for package in packages]

    found = []
    for header in ("cuda_runtime_api.h", "crt/host_defines.h"):
        folder = next((root / "include" for root in roots if (root / "include" / header).is_file()), None)
        if folder is None:
            raise Error(
                f"the allocator for PyTorch is compiled at its first use, and CUDA's {header} was not found: "
                "install the package triton, or set CUDA_HOME to a CUDA toolkit",
                ErrorCode.UNSUPPORTED,
            )
        found.append(folder)
    # To name the compiler's own folder would change the order in which it searches.
    return [folder for folder in found if folder != Path("/usr/include")]


def _command(torch: Any) -> list[str]:
    """All but the source and the output. CUDA's runtime comes with libc10_cuda."""
    home = Path(torch.__file__).parent
    compiler = _compiler()
    includes = [_SOURCES, include_dir(), home / "include", *_cuda_includes(torch)]
    libraries = [f"-L{library_dir()}", f"-L{home / 'lib'}", "-lplimsoll", "-lc10_cuda", "-lc10"]
    return [*compiler, *_FLAGS, *(f"-I{folder}" for folder in includes), "-Wl,--no-as-needed", *libraries]


def _compile(command: list[str], library: Path) -> None:
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        source, output = Path(scratch, "all.cpp"), Path(scratch, library.name)
        source.write_text("".join(f"#include <{path.name}>\n" for path in sorted(_SOURCES.glob("*.cpp"))))
        try:
            done = subprocess.run(
                [*command, str(source), "-o", str(output)], capture_output=True, text=True, errors="replace"
            )
        except OSError as error:
            raise _compiler_failure(command, str(error)) from None
        if done.returncode != 0 or not output.exists():
            raise _compiler_failure(command, done.stderr)
        # A file that a crash had cut short would kill each later process that loads it.
        with output.open("rb") as whole:
            os.fsync(whole.fileno())
        output.replace(library)


def _compiler_failure(command: list[str], said: str) -> Error:
    start = "\n".join(said.splitlines()[:_LINES_SHOWN])
    return Error(
        "cannot compile the allocator for PyTorch. It needs a C++20 compiler, such as g++ 11 or later, which "
        f"CXX can name. {shlex.join(command)} said:\n{start}",
        ErrorCode.UNSUPPORTED,
    )
