"""Stands for a release of PyTorch that is too old. Only the package can say so, if the run finds it."""

import ctypes
import sys
from types import SimpleNamespace

core = SimpleNamespace(_cuda_init=lambda: None)
cuda = SimpleNamespace(device_count=lambda: 1, get_allocator_backend=lambda: "native")
sys.modules["torch"] = SimpleNamespace(__version__="1.0.0", version=SimpleNamespace(cuda="13.0"), cuda=cuda)
sys.modules["torch._C"] = core

# A real import looks for an extension's entry point, and goes on to other modules.
hasattr(ctypes.pythonapi, "PyInit__C")
__import__("colorsys")
core._cuda_init()
