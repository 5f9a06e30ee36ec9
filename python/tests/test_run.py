"""`plimsoll run --heap` puts an unchanged program's frameworks on the heap. Small packages stand for them."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import plimsoll as pl
from plimsoll._paths import COMMAND

pytestmark = [pytest.mark.stand_in, pytest.mark.usefixtures("cuda")]

# The tracer wakes when Python looks for an extension's entry point, which this file need not have.
LOAD_EXTENSION = f"""
import importlib.machinery as machinery
try:
    loader = machinery.ExtensionFileLoader("native", {pl._core.__file__!r})
    loader.create_module(machinery.ModuleSpec("native", loader, origin=loader.path))
except ImportError:
    pass
"""
FRAMEWORKS = {
    "torch/__init__.py": LOAD_EXTENSION + "from . import _C, version, cuda\n__version__ = '2.11.0'",
    "torch/_C.py": "started = []\ndef _cuda_init(): started.append(True)",
    "torch/version.py": "cuda, git_version = '13.0', '0'",
    "torch/cuda.py": """
        from . import _C
        backend, count = "native", 1
        def init(): _C._cuda_init()
        def is_initialized(): return bool(_C.started)
        def device_count(): return count
        def get_allocator_backend(): return backend
    """,
    "cupy/__init__.py": LOAD_EXTENSION
    + textwrap.dedent("""
        from . import cuda
        from . import later
        __version__ = "14.0"
        _default_memory_pool = cuda.MemoryPool()
        cuda.set_allocator(_default_memory_pool.malloc)
        def get_default_memory_pool(): return _default_memory_pool
    """),
    "cupy/later.py": "",
    "cupy/cuda.py": """
        from types import SimpleNamespace as Names
        runtime = Names(is_hip=False, getDevice=lambda: 0, getDeviceCount=lambda: 1, memGetInfo=None)
        memory = Names(OutOfMemoryError=MemoryError)
        memory_hook = Names(get_memory_hooks=dict)
        class Device: pass
        class Stream: ptr = 0
        class MemoryPool:
            limit = 0
            def malloc(self, size): return "from the pool"
            def get_limit(self): return self.limit
            def free_all_blocks(self, stream=None): pass
            used_bytes = total_bytes = free_bytes = n_free_blocks = lambda self: 0
        def get_current_stream(index=0): return Stream()
        def UnownedMemory(pointer, size, owner, index): return Names(ptr=pointer, owner=owner)
        def MemoryPointer(memory, offset): return memory
        def set_allocator(allocator): globals()["alloc"] = allocator
        def using_allocator(): pass
    """,
    "numba/__init__.py": LOAD_EXTENSION,
    "numba/cuda/__init__.py": "from .cudadrv import driver\nfrom . import later",
    "numba/cuda/later.py": "",
    "numba/cuda/cudadrv/driver.py": """
        class _memory_manager: pass
        def _ensure_memory_manager(): pass
    """,
}
ON_THE_HEAP = "import cupy\nassert cupy.cuda.alloc(1000).owner\n"
IN_THE_POOL = "import cupy\nassert cupy.cuda.alloc(1000) == 'from the pool'\n"


@pytest.fixture
def run(tmp_path):
    """Runs a program that has no way of its own to Plimsoll's package, and returns the notices."""
    for name, text in FRAMEWORKS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))

    def run(program, options="--heap", flags=(), command=COMMAND, **variables):
        # An installed numba-cuda would take the imports that are meant for the imitation.
        first_line = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); "
        first_line += "sys.meta_path[:] = [each for each in sys.meta_path if 'numba' not in repr(each)]\n"
        (tmp_path / "train.py").write_text(first_line + textwrap.dedent(program))
        python = [sys.executable, "-B", *flags, "train.py"]
        done = subprocess.run(
            [command, "run", "-q", "-o", "run.trace", *options.split(), "--", *python],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": "", "PLIMSOLL_CACHE": str(tmp_path / "cache")} | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stderr.splitlines()

    return run


@pytest.mark.parametrize("flags", [(), ("-I", "-S", "-X", "dev", "-W", "error")])
def test_cupy_is_on_the_heap_and_its_pool_counts_the_arrays(run, flags):
    program = """
        import cupy
        assert "plimsoll" not in sys.modules
        pool = cupy.get_default_memory_pool()
        def figures(): return pool.used_bytes(), pool.total_bytes(), pool.free_bytes(), pool.n_free_blocks()
        array = cupy.cuda.alloc(1000)
        assert figures() == (1024, 1024, 0, 0) and cupy.cuda.alloc.__self__ is pool
        del array
        assert figures() == (0, 1024, 1024, 1)
        pool.free_all_blocks()
        assert figures() == (0, 0, 0, 0)
        cupy.cuda.set_allocator(pool.malloc)
        assert cupy.cuda.alloc(1000).owner
        import pickle
        assert pickle.loads(pickle.dumps(cupy.cuda.set_allocator)) is cupy.cuda.set_allocator
    """
    assert run(program, flags=flags) == []


def test_blocks_are_recorded_at_the_users_line(run, tmp_path):
    run("import cupy\nkept = cupy.cuda.alloc(4 << 20)\nimport os; os._exit(0)")
    report = pl.report(tmp_path / "run.trace")
    assert report.peak_live_bytes == 4 << 20
    assert "<module> (train.py:3)" in str(report.data)


def test_arrays_overflow_only_if_the_run_does(run):
    program = """
        import cupy
        try:
            cupy.cuda.alloc(32 << 20)
        except MemoryError:
            print("refused", file=sys.stderr)
    """
    assert "refused" in run(program, "--heap --budget 16MiB")
    assert "refused" not in run(program, "--overflow host --budget 16MiB")


TWO_HEAPS = """
    import ctypes, cupy
    from ctypes import byref, c_uint64 as word
    def call(name, *arguments): assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name
    def take(mebibytes, name="cuMemAlloc_v2", *more):
        call(name, byref(pointer := word()), word(mebibytes << 20), *more)
        return pointer
    def free(pointer): call("cuMemFree_v2", pointer)
    def array(mebibytes): return cupy.cuda.alloc(mebibytes << 20)
    def on_host(): return sys.modules["plimsoll"].Device.open("cuda:0").statistics().overflow_bytes
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context := word()), 0)
    call("cuCtxSetCurrent", context)
"""


@pytest.mark.parametrize(
    "program",
    [
        "free(take(60)); kept = array(40); assert on_host() == 0",
        "call('cuMemFreeAsync', take(60, 'cuMemAllocAsync', None), None); call('cuCtxSynchronize')\n"
        "kept = array(40); assert on_host() == 0",
        "kept = array(40); free(take(60)); assert on_host() != 0\n"
        "for _ in range(200): call('cuMemsetD8Async', word(kept.ptr), 0, word(1), None)\n"
        "assert on_host() == 0",
        "free(take(120)); array(100)",
        "import plimsoll; gpu = plimsoll.Device.open('cuda:0'); stream = gpu.make_stream()\n"
        "gpu.deallocate(gpu.allocate('120MiB', stream, overflow=True), stream); take(100)",
        "free(take(120)); take(66, 'cuMemAllocManaged', 1)",
    ],
    ids=["heap", "pool", "return", "host_for_array", "host_for_heap", "host_for_managed"],
)
def test_arrays_and_the_programs_own_blocks_get_what_the_other_has_freed(run, program):
    run(textwrap.dedent(TWO_HEAPS) + program, "--overflow host --budget 64MiB --host-limit 70MiB")


@pytest.mark.parametrize("options", ["--heap", "--overflow host"])
def test_the_driver_treats_an_array_as_memory_from_cumemalloc(run, options):
    program = """
        import ctypes, subprocess
        from ctypes import byref, c_uint64 as word
        class Handle(ctypes.Structure): _fields_ = [("bytes", ctypes.c_uint8 * 64)]
        def call(name, *arguments): assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name
        context, start, size = word(), word(), word()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), 0)
        call("cuCtxSetCurrent", context)
        if len(sys.argv) > 1:
            handle = Handle.from_buffer_copy(bytes.fromhex(sys.argv[1]))
            call("cuIpcOpenMemHandle_v2", byref(start), handle, 1)
            call("cuMemsetD8Async", start, 7, word(5 << 20), None)
            sys.exit(call("cuCtxSynchronize"))

        import cupy
        def attribute(which, array):
            answer = word()
            call("cuPointerGetAttribute", byref(answer), which, word(array.ptr + (3 << 20)))
            return answer.value
        def handle_of(array):
            handle = Handle()
            call("cuIpcGetMemHandle", byref(handle), word(array.ptr + 512))
            return bytes(handle).hex()
        CONTEXT, SYNC_MEMOPS, BUFFER_ID, LEGACY_IPC, RANGE_START = 1, 6, 7, 10, 11
        before, array = cupy.cuda.alloc(3 << 20), cupy.cuda.alloc(5 << 20)
        call("cuMemGetAddressRange_v2", byref(start), byref(size), word(array.ptr + (4 << 20)))
        assert (start.value, size.value) == (array.ptr, 5 << 20)
        call("cuPointerSetAttribute", byref(word(1)), SYNC_MEMOPS, word(array.ptr))
        answers = [attribute(which, array) for which in (CONTEXT, SYNC_MEMOPS, LEGACY_IPC, RANGE_START)]
        assert answers == [context.value, 1, 1, array.ptr], answers

        handle, buffer_id = handle_of(array), attribute(BUFFER_ID, array)
        subprocess.run([sys.executable, "train.py", handle], check=True)
        assert ctypes.string_at(array.ptr + (5 << 20) - 1, 1) == b"\\7"
        del array
        array = cupy.cuda.alloc(5 << 20)
        assert array.ptr == start.value and attribute(SYNC_MEMOPS, array) == 0
        assert handle_of(array) != handle and attribute(BUFFER_ID, array) != buffer_id
    """
    assert run(program, options) == []


@pytest.mark.parametrize("are_peers", [True, False])
def test_the_programs_own_calls_reach_blocks_on_another_gpu(run, are_peers):
    program = f"""
        import ctypes, cupy
        from ctypes import byref, c_uint64 as word
        def call(name, *arguments): assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name
        runtime, arrays, contexts = cupy.cuda.runtime, [], [word(), word()]
        # The arrays are then in mapped pages in both cases, as tensors are.
        runtime.getDeviceCount, runtime.deviceCanAccessPeer = lambda: 2, lambda *pair: True
        runtime.getDevice = lambda: len(arrays)
        for index in (0, 1):
            arrays.append(cupy.cuda.alloc(8))
            ctypes.memset(arrays[index].ptr, index, 8)
            call("cuDevicePrimaryCtxRetain", byref(contexts[index]), index)
        call("cuCtxSetCurrent", contexts[0])
        if {are_peers}:
            call("cuCtxEnablePeerAccess", contexts[1], 0)
        call("cuMemcpyAsync", word(arrays[0].ptr), word(arrays[1].ptr), word(8), None)
        call("cuCtxSynchronize")
        assert ctypes.string_at(arrays[0].ptr, 8)[7] == 1
    """
    variables = {} if are_peers else {"STAND_IN_LACKS_PEER_ACCESS": "1"}
    assert run(program, **variables) == []


def test_a_gpu_without_arrays_reaches_those_of_its_peer(run):
    program = """
        import ctypes, cupy
        from ctypes import byref, c_uint64 as word
        def call(name, *arguments): assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name
        array, contexts, own = cupy.cuda.alloc(8), [word(), word()], word()
        ctypes.memset(array.ptr, 5, 8)
        for index in (0, 1):
            call("cuDevicePrimaryCtxRetain", byref(contexts[index]), index)
        call("cuCtxSetCurrent", contexts[1])
        call("cuCtxEnablePeerAccess", contexts[0], 0)
        call("cuMemAlloc_v2", byref(own), word(8))
        call("cuMemcpyAsync", own, word(array.ptr), word(8), None)
        call("cuCtxSynchronize")
        assert ctypes.string_at(own.value, 8)[7] == 5
    """
    assert run(program) == []


@pytest.mark.parametrize("options", ["", "--budget 1GiB", "--overflow host --legacy-ipc"])
def test_other_runs_leave_frameworks_alone(run, options):
    assert run(IN_THE_POOL + "import torch; torch.cuda.init()", options) == []


def test_a_program_without_a_framework_sees_nothing(run):
    program = "finders = list(sys.meta_path)" + LOAD_EXTENSION + "assert sys.meta_path == finders"
    assert run(program) == []


def test_the_program_may_install_by_itself(run):
    program = "import plimsoll\nplimsoll.cupy.install(budget='8MiB')\n" + ON_THE_HEAP
    program += "assert plimsoll.Device.open('cuda:0').budget_bytes == 8 << 20"
    assert run(program, PYTHONPATH=os.environ["PYTHONPATH"]) == []


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (ON_THE_HEAP + "cupy.cuda.set_allocator(str); assert cupy.cuda.alloc(1) == '1'", "set_allocator"),
        (ON_THE_HEAP + "cupy.get_default_memory_pool().limit = 1\n" + IN_THE_POOL * 2, "a limit"),
        ("import cupy; cupy.__version__ = '12.0'\n" + IN_THE_POOL * 2, "not supported"),
        ("import torch; torch.cuda.backend = 'pluggable'", "'pluggable'"),
        ("import torch, os; os.environ['PYTORCH_ALLOC_CONF'] = 'backend:native'", "'native'"),
        ("import torch, os; os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'] = '1'", "NO_CUDA_MEMORY"),
        ("import torch; torch.__version__ = '2.4.0'", "not supported"),
        ("import torch, os; os.environ['CXX'] = 'no-such-compiler'", "no-such-compiler"),
        (
            "from numba.cuda import driver\ndriver._memory_manager = dict\ndriver._ensure_memory_manager()",
            "memory manager dict",
        ),
    ],
    ids=lambda text: text if "import" not in text else "",
)
def test_a_framework_that_keeps_its_allocator_works_and_is_named_once(run, program, cause):
    if "torch" in program:
        program += "\ntorch.cuda.init(); assert torch._C.started == [True]"
    (notice,) = run(program)
    assert "keeps its own allocator" in notice and cause in notice


def test_nothing_is_said_of_numbas_own_manager_or_of_pytorch_without_a_gpu(run):
    program = """
        import torch
        from numba.cuda import driver
        driver._ensure_memory_manager()
        torch.cuda.count = 0
        torch.cuda.init()
    """
    assert run(program) == []


def test_the_programs_own_module_of_that_name_is_not_run(run, tmp_path):
    (tmp_path / "plimsoll").mkdir()
    assert run(ON_THE_HEAP) == []
    (tmp_path / "plimsoll.py").write_text("raise SystemExit(1)")
    (notice,) = run(IN_THE_POOL)
    assert "no package plimsoll" in notice


def test_the_package_of_another_release_is_not_imported(run, tmp_path):
    for folder in ("plimsoll", "plimsoll-0.0.1.dist-info"):
        (tmp_path / folder).mkdir()
    (tmp_path / "plimsoll" / Path(pl._core.__file__).name).touch()
    (tmp_path / "plimsoll/__init__.py").write_text("raise SystemExit(1)")
    (notice,) = run(IN_THE_POOL)
    assert "has plimsoll 0.0.1" in notice


def test_a_prefix_without_the_package_uses_the_programs(run, tmp_path):
    built = Path(COMMAND).resolve().parent.parent
    for name in ("bin/plimsoll", "lib/plimsoll/libplimsoll_inject.so"):
        (tmp_path / "prefix" / name).parent.mkdir(parents=True)
        shutil.copy(built / name, tmp_path / "prefix" / name)
    command = tmp_path / "prefix/bin/plimsoll"
    (notice,) = run(IN_THE_POOL, command=command)
    assert "no package plimsoll" in notice
    assert run(ON_THE_HEAP, command=command, PYTHONPATH=os.environ["PYTHONPATH"]) == []
