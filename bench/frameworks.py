#!/usr/bin/env python3
"""Trains and generates with PyTorch's two allocator modes and with Plimsoll, and prints a Markdown report.

Each pair of a workload and an allocator has a process of its own. The timed passes take turns on an otherwise
idle GPU, and the searches for the least budget then run side by side. It needs a card of about 80 GB, and the
packages plimsoll, torch, torchvision, transformers, peft and cupy.
"""

import argparse
import gc
import importlib
import multiprocessing
import os
import statistics
import sys
import threading
import time
import timeit
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import plimsoll

WORKLOADS = ("gpt2", "lora", "generation", "resnet")
MODES = ("default", "expandable", "plimsoll")
MIB = 1 << 20

# The workers import these, after they have chosen their mode.
torch: Any = None
cupy: Any = None
_build: Any = None
_steps: Any = None


def start(workload: str, mode: str) -> None:
    global torch, _build
    os.environ["PYTORCH_ALLOC_CONF"] = f"expandable_segments:{mode == 'expandable'}"
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    import framework_workloads

    torch = sys.modules["torch"]
    if mode == "plimsoll":
        plimsoll.torch.install()
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    _build = getattr(framework_workloads, workload)
    # Loads libraries and kernels, which is no part of any figure.
    next(_build()())
    clear()


def clear() -> None:
    global _steps
    _steps = None
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()


def run_from_nothing(budget_bytes: int | None = None) -> list[float] | None:
    """Builds the model and runs one pass. Returns its losses, or None if the budget is too small."""
    global _steps
    clear()
    total_bytes = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction(budget_bytes / total_bytes if budget_bytes else 1.0)
    torch.cuda.reset_peak_memory_stats()
    torch.manual_seed(0)
    try:
        _steps = _build()
        return [figure.item() for figure in list(_steps())]
    except torch.OutOfMemoryError:
        return None


def first_pass() -> dict[str, Any]:
    losses = run_from_nothing()
    if losses is None:
        raise MemoryError("the card is too small, or has other users")
    return {"losses": losses, **peaks()}


def peaks() -> dict[str, int]:
    figures = torch.cuda.memory_stats()
    return {"live": figures["requested_bytes.all.peak"], "held": figures["reserved_bytes.all.peak"]}


def seconds_per_step() -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    count = sum(1 for _ in _steps())
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / count


def least_budget(live_bytes: int, held_bytes: int) -> int:
    """Most answers are near the peak of live bytes, so the search widens from there before it bisects."""
    failed, passed, stride = live_bytes, held_bytes, 0.008 * live_bytes
    while passed - failed > max(0.0021 * live_bytes, 0.1 * (passed - live_bytes)):
        budget_bytes = int(min(failed + stride, (failed + passed) / 2))
        if run_from_nothing(budget_bytes) is None:
            failed, stride = budget_bytes, 2 * stride
        else:
            passed = budget_bytes
    clear()
    return passed


def start_both(mode: str) -> None:
    global torch, cupy
    torch, cupy = importlib.import_module("torch"), importlib.import_module("cupy")
    if mode == "plimsoll":
        plimsoll.torch.install()
        plimsoll.cupy.install()


def nanoseconds_per_array() -> list[float]:
    """To make and drop a small array in PyTorch and in CuPy, from Python."""
    device, calls = torch.device("cuda"), 10_000
    makers = [lambda: torch.empty(1000, device=device), lambda: cupy.empty(1000)]
    return [1e9 * min(timeit.repeat(make, number=calls, repeat=5)) / calls for make in makers]


def take_turns() -> str:
    """PyTorch and CuPy each fill 70% of the card in turn."""
    count = int(0.7 * torch.cuda.mem_get_info()[0])
    for turn in range(3):
        try:
            torch.empty(count, dtype=torch.uint8, device="cuda").fill_(1)
            cupy.empty(count, cupy.uint8).fill(2)
        except (torch.OutOfMemoryError, MemoryError):
            return f"out of memory in turn {turn + 1}"
    torch.cuda.synchronize()
    return "runs"


def compare_together(pairs: dict[str, ProcessPoolExecutor]) -> None:
    rounds = [
        {mode: pair.submit(nanoseconds_per_array).result() for mode, pair in pairs.items()} for _ in range(3)
    ]
    print("\n| Together | torch.empty, ns | cupy.empty, ns | 70% of the card in turn |\n|---|---|---|---|")
    for mode, pair in pairs.items():
        times = [f"{min(each[mode][framework] for each in rounds):.0f}" for framework in (0, 1)]
        with pair:
            print(f"| {' | '.join([mode, *times, pair.submit(take_turns).result()])} |", flush=True)


def worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def progress(text: str, began: float = time.monotonic()) -> None:
    print(f"{time.monotonic() - began:5.0f} s  {text}", file=sys.stderr, flush=True)


def time_in_turns(workers: dict[str, ProcessPoolExecutor], rounds: int) -> dict[str, dict[str, Any]]:
    firsts = {mode: workers[mode].submit(first_pass) for mode in MODES}
    results = {mode: first.result() | {"times": []} for mode, first in firsts.items()}
    for turn in range(rounds):
        for mode in MODES[turn % 3 :] + MODES[: turn % 3]:
            results[mode]["times"].append(workers[mode].submit(seconds_per_step).result())
    for mode in MODES:
        results[mode] |= workers[mode].submit(peaks).result()
    for cleared in [workers[mode].submit(clear) for mode in MODES]:
        cleared.result()
    return results


def search_side_by_side(searches: list[tuple[ProcessPoolExecutor, dict[str, Any]]], room_bytes: int) -> None:
    """Runs as many at once as the card has room for, so that only the budget can refuse a request."""
    changed = threading.Condition()

    def search(process: ProcessPoolExecutor, result: dict[str, Any]) -> None:
        nonlocal room_bytes
        need_bytes = min(result["held"], 3 * result["live"] // 2)
        with changed:
            changed.wait_for(lambda: room_bytes >= need_bytes)
            room_bytes -= need_bytes
        try:
            result["least"] = process.submit(least_budget, result["live"], result["held"]).result()
        finally:
            with changed:
                room_bytes += need_bytes
                changed.notify_all()

    with ThreadPoolExecutor(len(searches)) as threads:
        for done in [threads.submit(search, *each) for each in searches]:
            done.result()


def card() -> tuple[str, int]:
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", torch.cuda.mem_get_info()[0]


def table(
    title: str, results: dict[str, Any], cells: Callable[[dict[str, Any]], list[str]], *more: str
) -> None:
    heads = [title, *MODES, *more]
    print(f"\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    for workload, by_mode in results.items():
        print(f"| {' | '.join([workload, *cells(by_mode)])} |", flush=True)


def time_cells(by_mode: dict[str, Any]) -> list[str]:
    medians = {mode: statistics.median(by_mode[mode]["times"]) for mode in MODES}
    spread = max(
        statistics.quantiles(by_mode[mode]["times"])[2] / min(by_mode[mode]["times"]) for mode in MODES
    )
    are_equal = all(by_mode[mode]["losses"] == by_mode["default"]["losses"] for mode in MODES)
    return [
        *(f"{1000 * median:.2f}" for median in medians.values()),
        f"{medians['plimsoll'] / min(medians['default'], medians['expandable']):.3f}",
        f"{spread - 1:.1%}",
        "identical" if are_equal else "DIFFERENT",
    ]


def memory_table(title: str, results: dict[str, Any], key: str) -> None:
    def cells(by_mode: dict[str, Any]) -> list[str]:
        live_bytes = by_mode["plimsoll"]["live"]
        return [*(f"{by_mode[mode][key] / live_bytes:.3f}" for mode in MODES), f"{live_bytes / MIB:,.0f}"]

    table(f"{title}, over peak live", results, cells, "Peak live, MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument(
        "--rounds", type=int, default=9, choices=range(2, 100), metavar="N", help="timed passes"
    )
    parser.add_argument("--no-search", action="store_true", help="leave out the least budgets")
    options = parser.parse_args()

    workers = {workload: {mode: worker() for mode in MODES} for workload in options.workloads}
    processes = [process for by_mode in workers.values() for process in by_mode.values()]
    starts: list[Future[None]] = [
        workers[workload][mode].submit(start, workload, mode) for workload in workers for mode in MODES
    ]
    together = {mode: worker() for mode in ("default", "plimsoll")}
    starts += [process.submit(start_both, mode) for mode, process in together.items()]
    for started in starts:
        started.result()
    name, free_bytes = processes[0].submit(card).result()
    print(name)

    results = {}
    for workload in workers:
        progress(f"timing {workload}")
        results[workload] = time_in_turns(workers[workload], options.rounds)
        for mode, result in results[workload].items():
            progress(f"{mode}, ms: {' '.join(f'{1000 * seconds:.2f}' for seconds in result['times'])}")
    table("Step, ms", results, time_cells, "Plimsoll over the better", "Spread", "Losses")
    memory_table("Peak held with no budget", results, "held")

    if not options.no_search:
        progress("searching for the least budgets")
        pairs = [(workers[workload][mode], results[workload][mode]) for workload in workers for mode in MODES]
        search_side_by_side(pairs, free_bytes * 9 // 10)
        memory_table("Least budget", results, "least")
    for process in processes:
        process.shutdown()

    progress("PyTorch and CuPy together")
    compare_together(together)


if __name__ == "__main__":
    main()
