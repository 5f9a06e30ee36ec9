"""Needs PyTorch's headers and c10 libraries, so ctest runs it only where they are."""

import os


def test_the_allocator_compiles_and_takes_over(python, tmp_path) -> None:
    program = """
        import ctypes, os, sys
        from types import SimpleNamespace

        home = os.environ["PLIMSOLL_TORCH_DIRECTORY"]
        version = SimpleNamespace()
        exec(open(f"{home}/version.py").read(), vars(version))
        cuda = SimpleNamespace(is_initialized=lambda: False, device_count=lambda: 1)
        sys.modules["torch"] = SimpleNamespace(
            __file__=f"{home}/__init__.py", __version__=version.__version__, version=version, cuda=cuda,
            _C=SimpleNamespace(_cudart=SimpleNamespace()),
            UntypedStorage=SimpleNamespace(_share_cuda_=None, _new_shared_cuda=None),
        )
        ctypes.CDLL(os.environ["PLIMSOLL_CUDA_RUNTIME"])
        c10 = ctypes.CDLL(f"{home}/lib/libc10_cuda.so")
        allocator = ctypes.c_void_p.in_dll(c10, "_ZN3c104cuda20CUDACachingAllocator9allocatorE")

        native = allocator.value
        pl.torch.install(budget="1GiB")
        ours = allocator.value
        pl.torch.install(overflow=True)
        assert native != ours == allocator.value
    """
    python(program, env=os.environ | {"PLIMSOLL_CACHE": str(tmp_path)})
