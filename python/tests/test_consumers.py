"""Real libraries on a GPU, with their own allocators."""

import numpy as np
import pytest

import plimsoll as pl

pytestmark = pytest.mark.gpu
COUNT = 1 << 24
SLOW_CYCLES = 200_000_000


@pytest.fixture
def torch(cuda):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "int64", "bool", "complex64"])
def test_pytorch_shares_memory_in_both_directions(cuda, torch, dtype):
    tensor = torch.arange(24, device="cuda").reshape(2, 3, 4).to(getattr(torch, dtype))
    imported = pl.from_dlpack(tensor, cuda.make_stream())
    assert (imported.pointer, imported.shape, imported.dtype) == (tensor.data_ptr(), (2, 3, 4), dtype)
    array = pl.Array.copy_of(tensor, cuda.make_stream())
    again = torch.from_dlpack(array)
    assert (again.data_ptr(), again.dtype) == (array.pointer, tensor.dtype)
    assert torch.equal(again.view(torch.uint8), tensor.view(torch.uint8))


def test_pytorch_waits_for_an_array_and_a_copy_for_pytorch(cuda, torch):
    ours, theirs = torch.cuda.Stream(), torch.cuda.Stream()
    array = pl.Array.copy_of(np.zeros(COUNT, np.float32), cuda.wrap_stream(ours))
    with torch.cuda.stream(ours):
        slow = torch.from_dlpack(array)
        torch.cuda._sleep(SLOW_CYCLES)
        slow.fill_(1)
    with torch.cuda.stream(theirs):
        tensor = torch.from_dlpack(array)
        tensor += 1
        torch.cuda._sleep(SLOW_CYCLES)
        tensor *= 3
    assert (array.copy_to(np.empty(COUNT, np.float32)) == 6).all()


@pytest.mark.parametrize("is_default", [False, True])
def test_memory_is_not_reused_under_pytorchs_work(cuda, torch, is_default):
    stream = cuda.make_stream()
    twos = pl.Array.copy_of(np.full(COUNT, 2, np.float32), stream)
    cuda.set_budget(2 * twos.nbytes)
    with torch.cuda.stream(torch.cuda.default_stream() if is_default else torch.cuda.Stream()):
        tensor = torch.from_dlpack(pl.Array(COUNT, torch.float32, stream))
        torch.cuda._sleep(SLOW_CYCLES)
        tensor.fill_(1)
    del tensor
    successor = pl.Array.copy_of(twos, stream)
    torch.cuda.synchronize()
    assert (successor.copy_to(np.empty(COUNT, np.float32)) == 2).all()


@pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
def test_cupy_works_on_a_buffer(cuda, cupy, protocol):
    buffer = pl.Buffer.copy_of(np.arange(COUNT))
    stream = cuda.make_stream()
    with cupy.cuda.Stream(non_blocking=True), buffer.read_write(stream) as view:
        getattr(cupy, protocol)(view.array)[:] *= 2
    assert np.array_equal(np.asarray(buffer.read_host()), 2 * np.arange(COUNT))


def test_an_import_keeps_cupys_memory(cuda, cupy):
    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    with cupy.cuda.Stream(non_blocking=True):
        imported = pl.from_dlpack(cupy.arange(COUNT), cuda.wrap_stream(cupy.cuda.Stream()))
    assert pool.used_bytes() == before + imported.nbytes
    assert np.from_dlpack(imported, device="cpu")[-1] == COUNT - 1
    del imported
    assert pool.used_bytes() == before


def test_numba_runs_a_kernel_on_an_array(cuda, monkeypatch):
    # numba-cuda's compiler still asks for a name that NumPy 2.5 has dropped.
    monkeypatch.setitem(vars(np), "row_stack", np.vstack)
    numba = pytest.importorskip("numba.cuda")

    @numba.jit
    def double(values):
        values[numba.grid(1)] *= 2

    array = pl.Array.copy_of(np.arange(1 << 16), cuda.wrap_stream(numba.stream()))
    double[256, 256](array)
    on_device = array.copy_to(numba.device_array(array.shape, np.int64))
    assert np.array_equal(on_device.copy_to_host(), 2 * np.arange(1 << 16))
