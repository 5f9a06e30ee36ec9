import copy
from typing import Any

import pytest
import torch
from common import LONG_CYCLES, MIB, held_by
from torch._inductor import config
from torch._inductor.cudagraph_trees import get_container

import plimsoll

config.compile_threads = 1


def _model() -> Any:
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 1)).cuda()


def _step(model: Any, optimizer: Any, inputs: Any) -> Any:
    optimizer.zero_grad()
    loss = model(inputs).square().mean()
    loss.backward()
    optimizer.step()
    return loss.detach()


def a_captured_training_step_equals_the_eager_one() -> None:
    plimsoll.torch.install(budget="1GiB")
    model, eager, inputs = _model(), _model(), torch.randn(512, 256, device="cuda")
    optimizer, eager_optimizer = (torch.optim.SGD(each.parameters(), lr=0.01) for each in (model, eager))
    _step(eager, eager_optimizer, inputs)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        _step(model, optimizer, inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = _step(model, optimizer, inputs)
    for _ in range(5):
        inputs.normal_()
        torch.cuda.empty_cache()
        bystanders = [torch.full((size,), 7.0, device="cuda") for size in (256, MIB // 2, 4 * MIB)]
        graph.replay()
        torch.testing.assert_close(loss, _step(eager, eager_optimizer, inputs))
        assert all((each == 7).all() for each in bystanders)


def graphs_share_a_pool_and_give_it_back() -> None:
    plimsoll.torch.install(budget="256MiB")
    source = torch.ones(16 * MIB, device="cuda")
    graphs, results, pool = [], [], torch.cuda.graph_pool_handle()
    for factor in range(1, 7):
        graphs.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(graphs[-1], pool=pool):
            torch.cuda._sleep(LONG_CYCLES // 10)
            results.append((source * factor).max())
    assert 64 * MIB <= held_by("pytorch pools") <= 70 * MIB
    for graph in graphs:
        graph.replay()
    assert [result.item() for result in results] == [1, 2, 3, 4, 5, 6]

    with torch.cuda.stream(torch.cuda.Stream()):
        graph.replay()
    del graph, graphs, results
    assert held_by("pytorch pools") == 0
    successor = torch.zeros(44 * MIB, device="cuda")
    torch.cuda.synchronize()
    assert successor.max().item() == 0


def a_capture_forks_and_survives_running_out() -> None:
    plimsoll.torch.install(budget="256MiB")
    source, side, graph = torch.ones(MIB, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(torch.OutOfMemoryError):
            torch.empty(100 * MIB, device="cuda")
        doubled = source * 2
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.cuda._sleep(LONG_CYCLES // 10)
            late = doubled + 1
        doubled.record_stream(side)
        del doubled
        other = source * 10
        torch.cuda.current_stream().wait_stream(side)
        result = late + other
    graph.replay()
    assert result.min().item() == result.max().item() == 13


def memory_goes_back_after_a_failed_capture() -> None:
    plimsoll.torch.install(budget="256MiB")
    source, kept, failed = torch.ones(MIB, device="cuda"), torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(kept):
        torch.ones(40 * MIB, device="cuda")
    with pytest.raises(RuntimeError, match="capture"), torch.cuda.graph(failed):
        source.sum().item()
    del kept
    assert held_by("pytorch pools") < 8 * MIB
    assert torch.empty(50 * MIB, device="cuda").nbytes == 200 * MIB


def a_released_pool_goes_back_while_a_recorded_stream_is_busy() -> None:
    plimsoll.torch.install(budget="256MiB")
    pool, side = torch.cuda.MemPool(), torch.cuda.Stream()
    with torch.cuda.use_mem_pool(pool):
        inside = torch.ones(40 * MIB, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(LONG_CYCLES)
        least = inside.min()
    inside.record_stream(side)
    del inside, pool
    assert held_by("pytorch pools") == 0
    torch.zeros(50 * MIB, device="cuda")
    torch.cuda.synchronize()
    assert least.item() == 1


def a_mem_pool_holds_its_tensors() -> None:
    plimsoll.torch.install()
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        inside = torch.ones(4 * MIB, device="cuda")
    outside = inside + 1
    assert [segment["address"] for segment in pool.snapshot()] == [inside.data_ptr()]
    assert held_by("pytorch pools") == held_by("pytorch") == outside.nbytes
    del inside, pool
    assert held_by("pytorch pools") == 0


def _train_compiled(mode: str) -> None:
    plimsoll.torch.install(budget="2GiB")
    eager = _model()
    compiled = torch.compile(copy.deepcopy(eager), mode=mode)
    runs = [(model, torch.optim.SGD(model.parameters(), lr=0.01)) for model in (compiled, eager)]
    for _ in range(6):
        inputs = torch.randn(512, 256, device="cuda")
        losses = [_step(model, optimizer, inputs).item() for model, optimizer in runs]
        assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def compiled_training_equals_eager() -> None:
    _train_compiled("default")


def training_with_reduced_overhead_equals_eager() -> None:
    _train_compiled("reduce-overhead")
    assert held_by("pytorch pools") > 0


def reduced_overhead_records_a_new_branch_from_a_checkpoint() -> None:
    plimsoll.torch.install(budget="1GiB")

    def branching(x: Any) -> Any:
        doubled, shifted = x * 2, x + 1
        if doubled.sum() > 0:
            return doubled * shifted
        return doubled - shifted.sin()

    compiled = torch.compile(branching, mode="reduce-overhead")
    for sign in (1, 1, 1, 1, -1, -1, -1, 1, -1):
        torch.compiler.cudagraph_mark_step_begin()
        inputs = sign * torch.rand(MIB, device="cuda")
        torch.testing.assert_close(compiled(inputs), branching(inputs))
    assert get_container(0).tree_manager.debug_checkpointing_counter > 0
