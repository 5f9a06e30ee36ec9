import os
import sys
import tempfile
import threading
from typing import Any

import pytest
import torch
from common import GIB, LONG_CYCLES, MIB, gpu, held_by

import plimsoll

_kept_until_exit = []


def _bytes(count: int, value: int = 0) -> Any:
    return torch.full((count,), value, dtype=torch.uint8, device="cuda")


def exceeds_the_budget_retries_smaller_and_reads_true_peaks() -> None:
    plimsoll.torch.install(budget="1GiB")
    assert torch.cuda.get_allocator_backend() == "plimsoll"
    kept = _bytes(600 * MIB, 3)
    with pytest.raises(
        torch.OutOfMemoryError, match=r"CUDA out of memory\..*would have been enough.*pytorch"
    ):
        _bytes(600 * MIB)
    _bytes(400 * MIB)
    assert torch.cuda.memory_allocated() == held_by("pytorch") == 600 * MIB
    assert torch.cuda.max_memory_allocated() == torch.accelerator.max_memory_allocated() == 1000 * MIB
    assert 1000 * MIB <= torch.cuda.max_memory_reserved() <= GIB
    assert torch.cuda.memory_stats()["num_ooms"] == 1
    assert "614400 KiB" in torch.cuda.memory_summary()
    assert [segment["allocated_size"] for segment in torch.cuda.memory_snapshot()] == [600 * MIB]

    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert torch.cuda.max_memory_allocated() == 600 * MIB
    assert torch.cuda.max_memory_reserved() < 620 * MIB
    assert kept.min().item() == kept.max().item() == 3


def the_memory_fraction_sets_the_budget() -> None:
    plimsoll.torch.install()
    total_bytes = gpu().info.total_bytes
    torch.cuda.set_per_process_memory_fraction(1 / 64)
    assert gpu().budget_bytes == total_bytes // 64
    assert torch.cuda.get_per_process_memory_fraction() == pytest.approx(1 / 64)
    with pytest.raises(torch.OutOfMemoryError):
        _bytes(total_bytes // 60)


def a_device_in_use_keeps_its_budget_and_pytorch_works() -> None:
    device = plimsoll.Device.open("cuda:0", budget="512MiB")
    with tempfile.TemporaryFile("w+") as messages:
        stderr = os.dup(2)
        os.dup2(messages.fileno(), 2)
        try:
            plimsoll.torch.install(budget="1GiB")
            assert _bytes(MIB, 1).max().item() == 1
        finally:
            os.dup2(stderr, 2)
        messages.seek(0)
        assert "keeps its budget of 512 MiB" in messages.read()
    assert device.budget_bytes == 512 * MIB


def benchmarks_convolutions_within_the_budget() -> None:
    plimsoll.torch.install(budget="512MiB")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    for channels, kernel in [(64, 3), (128, 5), (32, 7)]:
        layer = torch.nn.Conv2d(channels, channels, kernel)
        images = torch.randn(16, channels, 56, 56)
        expected = layer(images[:1])
        result = layer.cuda()(images.cuda())
        result.sum().backward()
        torch.testing.assert_close(result[:1].cpu(), expected, rtol=1e-3, atol=1e-3)
    assert torch.cuda.max_memory_reserved() <= 512 * MIB


def record_stream_keeps_a_block_from_reuse() -> None:
    plimsoll.torch.install(budget="256MiB")
    side = torch.cuda.Stream()
    for is_recorded in (True, True, False):
        source, copy = _bytes(100 * MIB, 1), _bytes(100 * MIB)
        torch.cuda.synchronize()
        if is_recorded:
            source.record_stream(side)
        with torch.cuda.stream(side):
            torch.cuda._sleep(LONG_CYCLES)
            copy.copy_(source)
        del source
        _bytes(100 * MIB, 2)
        torch.cuda.synchronize()
        # Without record_stream the race is real, which shows that the check can fail.
        assert copy[:MIB].max().item() == (1 if is_recorded else 2)
        del copy


def threads_train_alike_on_their_own_streams() -> None:
    plimsoll.torch.install(budget="1GiB")
    torch.manual_seed(0)
    start, inputs = torch.randn(512, 512, device="cuda") / 30, torch.randn(4096, 512, device="cuda")
    torch.cuda.synchronize()
    losses = []

    def train() -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            weight = start.clone().requires_grad_()
            for step in range(100):
                loss = (inputs[: 512 + 30 * step] @ weight).tanh().square().mean()
                weight = (weight - torch.autograd.grad(loss, weight)[0]).detach().requires_grad_()
            losses.append(loss.item())

    train()
    threads = [threading.Thread(target=train) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert losses == pytest.approx([losses[0]] * 5, rel=1e-5)


def overflows_to_the_host() -> None:
    plimsoll.torch.install(budget="128MiB", overflow=True)
    source = torch.rand(40 * MIB)
    tensor = source.cuda()
    doubled = (tensor * 2).clone()
    assert gpu().statistics().overflow_bytes == 320 * MIB
    assert torch.cuda.max_memory_reserved() <= 128 * MIB
    assert torch.equal(doubled.cpu(), source * 2)


def forked_workers_drop_inherited_tensors() -> None:
    plimsoll.torch.install()
    inherited = [_bytes(MIB, 4)]
    loader = torch.utils.data.DataLoader(
        range(64),
        batch_size=8,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context="fork",
        worker_init_fn=lambda _: inherited.clear(),
    )
    assert sum(batch.cuda().sum().item() for batch in loader) == sum(range(64))
    assert inherited[0].min().item() == 4


def a_child_forked_after_install_can_use_the_gpu() -> None:
    plimsoll.torch.install(budget="64MiB")
    if (child := os.fork()) == 0:
        tensor = _bytes(MIB, 1)
        os._exit(0 if tensor.max().item() == 1 and held_by("pytorch") == MIB else 1)
    assert os.waitpid(child, 0)[1] == 0


def exits_with_live_tensors_graphs_and_queued_work() -> None:
    plimsoll.torch.install()
    graph, tensor = torch.cuda.CUDAGraph(), _bytes(MIB)
    with torch.cuda.graph(graph):
        result = tensor + 1
    graph.replay()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG_CYCLES)
        _kept_until_exit.extend([graph, result, torch.eye(64, device="cuda").matrix_power(2)])
    assert held_by("pytorch") > 0


def trains_with_nccl() -> None:
    plimsoll.torch.install()
    with tempfile.TemporaryDirectory() as folder:
        torch.distributed.init_process_group(
            "nccl", init_method=f"file://{folder}/store", rank=0, world_size=1
        )
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 1, bias=False).cuda())
        model(torch.ones(8, 256, device="cuda")).sum().backward()
        assert model.module.weight.grad.unique().tolist() == [8]
        torch.distributed.destroy_process_group()


def the_profiler_sees_memory() -> None:
    plimsoll.torch.install()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as run:
        kept = _bytes(8 * MIB)
    assert max(event.device_memory_usage for event in run.key_averages()) == kept.numel()


def a_label_names_tensors_and_their_gradients() -> None:
    plimsoll.torch.install()
    with plimsoll.torch.label("weights"):
        weights = torch.ones(MIB, device="cuda", requires_grad=True)
        with plimsoll.torch.label("cache"):
            cache = _bytes(2 * MIB)
        more = _bytes(MIB)
    loss = (weights * 2).sum()
    with plimsoll.torch.label("gradients"):
        loss.backward()
    assert [held_by(name) for name in ("weights", "cache", "gradients")] == [
        weights.nbytes + more.nbytes,
        cache.nbytes,
        weights.nbytes,
    ]


def a_label_sleeps_while_other_tensors_work() -> None:
    plimsoll.torch.install()
    other = _bytes(3 * MIB, 1)
    with plimsoll.torch.label("weights"):
        weights = [_bytes(count, 5) for count in (1000, 65 * MIB)]
    assert gpu().sleep("weights") >= 65 * MIB
    assert (other + 1).min().item() == 2
    gpu().wake("weights")
    assert [tensor.min().item() for tensor in weights] == [5, 5]


def _receive(queue: Any) -> None:
    plimsoll.torch.install()
    queue.get().add_(1)
    torch.cuda.synchronize()


def receives_a_tensor_from_a_process_without_plimsoll() -> None:
    context = torch.multiprocessing.get_context("spawn")
    tensor, queue = _bytes(MIB, 1), context.Queue()
    receiver = context.Process(target=_receive, args=(queue,))
    receiver.start()
    queue.put(tensor)
    receiver.join()
    assert receiver.exitcode == 0 and tensor.min().item() == 2


def _add_one_to_each(inbox: Any, outbox: Any) -> None:
    torch.set_default_device("cpu")
    while (tensor := inbox.get()) is not None:
        total = tensor.add_(1).sum().item()
        del tensor
        outbox.put(total)


def sends_tensors_to_a_process_without_plimsoll_and_gets_their_memory_back() -> None:
    context = torch.multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    receiver = context.Process(target=_add_one_to_each, args=(inbox, outbox), daemon=True)
    receiver.start()
    plimsoll.torch.install(budget="1GiB")
    # The largest tensor then lies in moved pages.
    kept = [_bytes(32 * MIB) for _ in range(28)][::2]
    for count in [1000, 3 * MIB, 400 * MIB, 400 * MIB]:
        tensor = _bytes(count)
        torch.cuda._sleep(LONG_CYCLES // 4)
        inbox.put(tensor.fill_(1)[8:].view(torch.int64))
        expected = torch.full((count // 8 - 1,), 0x0101010101010102, device="cpu").sum().item()
        assert outbox.get(timeout=60) == expected
        assert tensor[:10].tolist() == [1] * 8 + [2, 1]
        del tensor
    inbox.put(None)
    receiver.join()
    torch.cuda.ipc_collect()
    assert receiver.exitcode == 0 and held_by("pytorch") == 32 * MIB * len(kept)


def memory_info_knows_the_budget() -> None:
    from torch.cuda import mem_get_info

    plimsoll.torch.install(budget="1GiB")
    tensor = _bytes(256 * MIB)
    assert mem_get_info() == torch.accelerator.get_memory_info() == (GIB - tensor.numel(), GIB)


def a_green_context_has_tensors_on_its_stream() -> None:
    from torch.cuda.green_contexts import GreenContext

    plimsoll.torch.install(budget="256MiB")
    target = _bytes(100 * MIB)
    green = GreenContext.create(num_sms=16, device_id=0)
    stream = green.Stream()
    for _ in range(2):  # The first round loads the kernels.
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            source = _bytes(100 * MIB, 1)
            torch.cuda._sleep(LONG_CYCLES)
            target.copy_(source)
            target.record_stream(stream)
        del source
        _bytes(100 * MIB, 2)
        torch.cuda.synchronize()
        assert target[:MIB].max().item() == 1
    del target


def installing_too_late_leaves_pytorch_working() -> None:
    tensor = _bytes(MIB, 1)
    with pytest.raises(plimsoll.Error, match="before any use of the GPU"):
        plimsoll.torch.install(budget="1GiB")
    assert torch.cuda.get_allocator_backend() == "native"
    assert (tensor + 1).max().item() == 2


def a_missing_compiler_leaves_pytorch_working() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(PLIMSOLL_CACHE=folder, CXX=f"{sys.executable}-is-no-compiler")
        with pytest.raises(plimsoll.Error, match=r"Install g\+\+"):
            plimsoll.torch.install()
    assert torch.cuda.get_allocator_backend() == "native"
    assert _bytes(MIB, 1).max().item() == 1
