"""Programs that know nothing of Plimsoll. They run under `plimsoll run --heap --budget 2GiB`."""

import ctypes
import os
import pickle
import tempfile
from typing import Any

import pytest
import torch

MIB = 1 << 20
_segments: dict[int, int] = {}


def _empty(count: int) -> Any:
    return torch.empty(count, dtype=torch.uint8, device="cuda")


def _driver(name: str, *arguments: Any) -> None:
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
def _allocate(size: int, device: int, stream: int) -> int:
    pointer = ctypes.c_uint64()
    _driver("cuMemAlloc_v2", ctypes.byref(pointer), ctypes.c_size_t(size))
    _segments[pointer.value] = size
    return pointer.value


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
def _free(pointer: int, size: int, device: int, stream: int) -> None:
    del _segments[pointer]
    _driver("cuMemFree_v2", ctypes.c_uint64(pointer))


def _own_allocator() -> Any:
    return torch._C._cuda_customAllocator(
        *(ctypes.cast(each, ctypes.c_void_p).value for each in (_allocate, _free))
    )


def trains_with_the_profiler_and_fills_the_budget() -> None:
    batch = torch.ones(64, 1024).pin_memory()
    model = torch.nn.Linear(1024, 1024, device="cuda")
    with torch.profiler.profile(profile_memory=True) as profile:
        model(batch.cuda()).sum().backward()
        torch.cuda.synchronize()
    assert torch.cuda.get_allocator_backend() == "plimsoll"
    assert model.bias.grad.min().item() == 64
    assert max(event.device_memory_usage for event in profile.key_averages()) >= 4 * MIB
    assert max(event.device_time_total for event in profile.key_averages()) > 0
    # PyTorch's own allocator would take 12 MiB for each.
    kept = [_empty(11 * MIB) for _ in range((torch.cuda.mem_get_info()[0] - 8 * MIB) // (11 * MIB))]
    assert kept and torch.cuda.mem_get_info()[0] < 32 * MIB


def keeps_a_history() -> None:
    torch.cuda.memory._record_memory_history(stacks="python")
    kept = _empty(4 * MIB)
    assert torch.cuda.get_allocator_backend() == "plimsoll"
    with tempfile.NamedTemporaryFile() as file:
        torch.cuda.memory._dump_snapshot(file.name)
        snapshot = pickle.load(file)
    (made,) = (entry for entry in snapshot["device_traces"][0] if entry["action"] == "alloc")
    assert made["addr"] == kept.data_ptr() and made["frames"][0]["name"] == "_empty"
    assert snapshot["segments"][0]["blocks"][0]["frames"] == made["frames"]
    assert "4.0MiB" in torch.cuda._memory_viz.trace(snapshot)
    assert torch.cuda.memory_summary()


def uses_pools_with_their_options_and_a_fraction() -> None:
    pool = torch.cuda.MemPool(_own_allocator(), use_on_oom=True, no_split=True)
    with torch.cuda.use_mem_pool(pool):
        address = _empty(400 * MIB).data_ptr()
    assert _segments == {address: 400 * MIB}
    torch.cuda.set_per_process_memory_fraction(0.25)
    borrowed = _empty(200 * MIB)
    assert borrowed.data_ptr() == address and len(pool.snapshot()[0]["blocks"]) == 1
    with pytest.raises(torch.OutOfMemoryError):
        _empty(200 * MIB)
    del borrowed, pool
    assert not _segments and torch.cuda.get_allocator_backend() == "plimsoll"


def registers_a_pool_with_nccl() -> None:
    os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    device, distributed = torch.device("cuda:0"), torch.distributed
    distributed.init_process_group(
        "nccl", store=distributed.HashStore(), rank=0, world_size=1, device_id=device
    )
    backend = distributed.group.WORLD._get_backend(device)
    # PyTorch offers NCCL's allocator only on a GPU with multicast.
    pool = torch.cuda.MemPool(
        backend.mem_allocator if backend.supports_tensor_alloc(device) else _own_allocator()
    )
    with torch.cuda.use_mem_pool(pool):
        before = torch.ones(MIB, device=device)
    backend.register_mem_pool(pool)
    with torch.cuda.use_mem_pool(pool):
        after = torch.ones(8 * MIB, device=device)
    for tensor in (before, after):
        distributed.all_reduce(tensor)
        assert tensor.min().item() == 1
    backend.deregister_mem_pool(pool)
    distributed.destroy_process_group()
    assert torch.cuda.get_allocator_backend() == "plimsoll"


def _receive(queue: Any) -> None:
    tensors, handle = queue.get()
    for tensor in tensors:
        tensor.add_(1)

    class Handle(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_uint8 * 64),)

    pointer = ctypes.c_uint64()
    _driver("cuIpcOpenMemHandle_v2", ctypes.byref(pointer), Handle.from_buffer_copy(handle), 1)
    _driver("cuMemsetD8_v2", pointer, 7, ctypes.c_size_t(3 * MIB))
    torch.cuda.synchronize()


def shares_tensors_through_pytorch_and_through_cuda() -> None:
    context = torch.multiprocessing.get_context("spawn")
    queue = context.Queue()
    receiver = context.Process(target=_receive, args=(queue,))
    receiver.start()
    plain, raw = _empty(MIB).zero_(), _empty(3 * MIB).zero_()
    pool = torch.cuda.MemPool(_own_allocator())
    with torch.cuda.use_mem_pool(pool):
        pooled = [_empty(1000).zero_() for _ in range(2)]
    torch.cuda.synchronize()
    handle = ctypes.create_string_buffer(64)
    _driver("cuIpcGetMemHandle", handle, ctypes.c_uint64(raw.data_ptr()))
    queue.put(([plain, pooled[1]], handle.raw))
    receiver.join()
    assert receiver.exitcode == 0 and torch.cuda.get_allocator_backend() == "plimsoll"
    assert [tensor.unique().item() for tensor in (plain, *pooled, raw)] == [1, 0, 1, 7]


def keeps_its_own_allocator() -> None:
    torch.cuda.memory.change_current_allocator(torch.cuda.memory._CUDAAllocator(_own_allocator()))
    tensor = _empty(MIB)
    assert _segments == {tensor.data_ptr(): MIB}
