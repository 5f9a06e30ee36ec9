"""What install() says where it cannot work. Small modules stand for the frameworks, so no GPU is needed."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

import plimsoll
from plimsoll import ErrorCode

TORCH = """
from types import SimpleNamespace
__version__ = "2.11.0+cu130"
version = SimpleNamespace(cuda="13.0", git_version="0")
cuda = SimpleNamespace(is_initialized=lambda: False, device_count=lambda: 1)
"""


@pytest.fixture
def torch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Any:
    """In a folder whose name needs quoting, beside the headers that its wheels would bring."""
    site = tmp_path / "site packages"
    for name in (
        "torch/__init__.py",
        "nvidia/cu13/include/cuda_runtime_api.h",
        "triton/backends/nvidia/include/crt/host_defines.h",
    ):
        (site / name).parent.mkdir(parents=True)
        (site / name).write_text(TORCH if name.endswith(".py") else "")
    names: dict[str, Any] = {"__file__": str(site / "torch/__init__.py")}
    exec(TORCH, names)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(**names))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.setenv("PLIMSOLL_CACHE", str(tmp_path / "cache"))
    return sys.modules["torch"]


def use_compiler(folder: Path, monkeypatch: pytest.MonkeyPatch, script: str) -> None:
    (folder / "compiler").write_text(f"for output; do :; done\n{script}\n")
    monkeypatch.setenv("CXX", f"sh {folder / 'compiler'}")


def refusal(framework: Any, pattern: str) -> ErrorCode:
    with pytest.raises(plimsoll.Error, match=pattern) as raised:
        framework.install(budget="1GiB")
    assert plimsoll._frameworks._budget is None
    return raised.value.code


@pytest.mark.parametrize("name", ["torch", "cupy", "numba"])
def test_a_missing_framework_and_bad_options_are_named(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    framework = getattr(plimsoll, name)
    monkeypatch.setitem(sys.modules, name, None)
    assert refusal(framework, f"cannot import {name}.*install {name}") == ErrorCode.UNSUPPORTED
    for budget in ("lots", "", "101%", -1):
        with pytest.raises(plimsoll.InvalidArgument):
            framework.install(budget=budget)
    with pytest.raises(TypeError, match="True or False"):
        framework.install(overflow="no")


def test_frameworks_cannot_disagree_on_the_budget(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(plimsoll._frameworks, "_budget", str(1 << 30))
    assert plimsoll._frameworks.check_options("1g", False) == str(1 << 30)
    with pytest.raises(plimsoll.Error, match=r"1 GiB.*cannot be 50%.*set_budget"):
        plimsoll.cupy.install(budget="50%")


@pytest.mark.parametrize("version", ["2.1.0", "2.9.1", "2.110.0", "1.13.1+cu117", "3.0.0a0"])
def test_an_unsupported_release_of_pytorch(torch: Any, version: str) -> None:
    torch.__version__ = version
    assert refusal(plimsoll.torch, r"is not supported.*Install PyTorch 2\.10 to") == ErrorCode.UNSUPPORTED


def test_pytorch_without_cuda_without_a_gpu_or_too_late(torch: Any) -> None:
    torch.cuda.device_count = lambda: 0
    assert refusal(plimsoll.torch, "no NVIDIA GPU.*CUDA_VISIBLE_DEVICES") == ErrorCode.NO_DEVICE
    torch.cuda.is_initialized = lambda: True
    refusal(plimsoll.torch, "before any use of the GPU")
    torch.version.cuda = None
    refusal(plimsoll.torch, "not built for CUDA")


@pytest.mark.usefixtures("torch")
def test_a_compiler_that_is_missing_fails_or_writes_rubbish(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with monkeypatch.context() as bare:
        bare.delenv("CXX", raising=False)
        bare.setenv("PATH", str(tmp_path))
        refusal(plimsoll.torch, r"a compiler was not found\. Install g\+\+")
    use_compiler(tmp_path, monkeypatch, 'echo half > "$output"; echo too old >&2; exit 1')
    refusal(plimsoll.torch, r"(?s)C\+\+20 compiler.*too old")
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".lock"]
    use_compiler(tmp_path, monkeypatch, "exit 0")
    refusal(plimsoll.torch, "cannot compile")
    (tmp_path / "compiler").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "compiler"))
    refusal(plimsoll.torch, "(?s)cannot compile.*Exec format error")
    # A lock that cannot be opened, as another user's in a shared cache.
    (lock,) = (tmp_path / "cache").iterdir()
    lock.unlink()
    lock.mkdir()
    use_compiler(tmp_path, monkeypatch, 'echo rubbish > "$output"')
    refusal(plimsoll.torch, "delete .* to have it compiled again")
    monkeypatch.setenv("PLIMSOLL_CACHE", str(tmp_path / "compiler" / "cache"))
    refusal(plimsoll.torch, "set PLIMSOLL_CACHE")


def test_ranks_that_start_at_once_compile_once(
    torch: Any, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    log = tmp_path / "log"
    use_compiler(
        tmp_path, monkeypatch, f'echo >> {log}; printf wh > "$output"; sleep 0.5; printf ole >> "$output"'
    )
    program = "import plimsoll; assert plimsoll.torch.build().read_text() == 'whole'"
    ranks = [subprocess.Popen([sys.executable, "-B", "-c", program]) for _ in range(4)]
    assert [rank.wait() for rank in ranks] == [0] * 4
    cached = plimsoll.torch.build()
    assert log.read_text() == "\n"
    torch.version.git_version = "1"
    assert plimsoll.torch.build() != cached


def test_cupy_that_is_too_old_or_has_no_gpu(monkeypatch: pytest.MonkeyPatch) -> None:
    def count_devices() -> int:
        raise RuntimeError("cudaErrorNoDevice")

    runtime = SimpleNamespace(is_hip=False, getDeviceCount=count_devices)
    cupy = SimpleNamespace(__version__="9.6.0", cuda=SimpleNamespace(runtime=runtime))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    refusal(plimsoll.cupy, "install CuPy 13 or later")
    cupy.__version__ = "14.2.0"
    assert refusal(plimsoll.cupy, r"no NVIDIA GPU \(cudaErrorNoDevice\)") == ErrorCode.NO_DEVICE


def test_numba_that_is_simulated_has_no_gpu_or_has_begun(monkeypatch: pytest.MonkeyPatch) -> None:
    driver, cuda = SimpleNamespace(), SimpleNamespace(is_available=lambda: False, set_memory_manager=None)
    manager = SimpleNamespace(MemoryManager=type("Manager", (), {}))
    for name, module in [("cuda", cuda), ("cuda.cudadrv.driver", driver)]:
        monkeypatch.setitem(sys.modules, f"numba.{name}", module)
    monkeypatch.setitem(sys.modules, "plimsoll._numba_manager", manager)
    refusal(plimsoll.numba, "NUMBA_ENABLE_CUDASIM")
    driver._memory_manager = None
    cuda.cuda_error = lambda: "CUDA_ERROR_NO_DEVICE\n(100)"
    assert refusal(plimsoll.numba, r"no NVIDIA GPU \(CUDA_ERROR_NO_DEVICE \(100") == ErrorCode.NO_DEVICE
    # Only the compiler of kernels is missing.
    chosen: list[Any] = []
    cuda.cuda_error, cuda.set_memory_manager = lambda: None, chosen.append
    plimsoll.numba.install()
    assert chosen == [manager.MemoryManager]
    driver._memory_manager = object()
    refusal(plimsoll.numba, "before any use of the GPU")
