#!/usr/bin/env python3
"""Replays traces through PyTorch, on its expandable segments and on Plimsoll, and prints a Markdown table.

In a replay without kernels all queued work ends at once, which flatters an allocator that waits for it. So
host tasks keep every stream 100 ms behind. It needs an NVIDIA GPU, and the packages plimsoll and torch.
"""

import argparse
import collections
import csv
import ctypes
import gzip
import importlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import plimsoll

MODES = ("expandable", "plimsoll")
BUDGETS = (1.002, 1.004, 1.006, 1.008, 1.010, 1.015, 1.02, 1.03, 1.04, 1.06, 1.1)
PAUSE_US = 20_000
PAUSES_AHEAD = 6
EVENTS_BETWEEN_LOOKS = 256

Event = tuple[bool, str, int, str]
"""Whether it allocates, and its pointer, size and stream."""


def read(path: Path) -> tuple[list[Event], int]:
    """Returns the events and the peak of live bytes."""
    with gzip.open(path, "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["Action"] in ("allocate", "free")]
    events = [(row["Action"] == "allocate", row["Pointer"], int(row["Size"]), row["Stream"]) for row in rows]
    live_bytes = peak_bytes = 0
    for allocates, _, size, _ in events:
        live_bytes += size if allocates else -size
        peak_bytes = max(peak_bytes, live_bytes)
    return events, peak_bytes


class Replay:
    def __init__(self, events: list[Event]) -> None:
        self.torch: Any = importlib.import_module("torch")
        self.events = events
        self.streams = {name: self.torch.cuda.Stream() for name in sorted({event[3] for event in events})}
        self.pauser = self.torch.cuda.Stream()
        self.pauses: collections.deque[Any] = collections.deque()
        self.launch_task = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
        self.sleep = ctypes.CDLL(None).usleep

    def stay_behind(self) -> None:
        while self.pauses and self.pauses[0].query():
            self.pauses.popleft()
        while len(self.pauses) < PAUSES_AHEAD:
            if self.launch_task(
                ctypes.c_void_p(self.pauser.cuda_stream), self.sleep, ctypes.c_void_p(PAUSE_US)
            ):
                raise RuntimeError("cuLaunchHostFunc failed")
            self.pauses.append(self.pauser.record_event())
            for stream in self.streams.values():
                stream.wait_event(self.pauses[-1])

    def peak_held_bytes(self, budget_bytes: int | None) -> int | None:
        """Of one pass from an empty cache. None if the budget is too small."""
        cuda = self.torch.cuda
        cuda.empty_cache()
        total_bytes = cuda.get_device_properties().total_memory
        cuda.set_per_process_memory_fraction(budget_bytes / total_bytes if budget_bytes else 1.0)
        cuda.reset_peak_memory_stats()
        live: dict[str, int] = {}
        try:
            for index, (allocates, pointer, size, stream) in enumerate(self.events):
                if index % EVENTS_BETWEEN_LOOKS == 0:
                    self.stay_behind()
                if allocates:
                    live[pointer] = cuda.caching_allocator_alloc(size, 0, self.streams[stream])
                else:
                    cuda.caching_allocator_delete(live.pop(pointer))
            return int(cuda.max_memory_reserved())
        except self.torch.OutOfMemoryError:
            return None
        finally:
            for address in live.values():
                cuda.caching_allocator_delete(address)


def measure(path: Path, mode: str, searches: bool) -> tuple[str, str]:
    """Returns the peak held with no budget and the least budget, both over the peak of live bytes."""
    os.environ["PYTORCH_ALLOC_CONF"] = f"expandable_segments:{mode == 'expandable'}"
    if mode == "plimsoll":
        plimsoll.torch.install()
    events, live_bytes = read(path)
    replay = Replay(events)
    held_bytes = replay.peak_held_bytes(None)
    if held_bytes is None:
        raise MemoryError("the card is too small, or has other users")
    fitting = (ratio for ratio in BUDGETS if searches and replay.peak_held_bytes(int(ratio * live_bytes)))
    return f"{held_bytes / live_bytes:.3f}", next((f"{ratio:.3f}" for ratio in fitting), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path, help="compressed CSV files")
    parser.add_argument(
        "--search", nargs="*", choices=MODES, default=MODES, help="whose least budget to find"
    )
    parser.add_argument("--jobs", type=int, default=4, help="replays at once, which must all fit the card")
    options = parser.parse_args()

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(options.jobs, context, max_tasks_per_child=1) as workers:
        rows = {
            path: [workers.submit(measure, path, mode, mode in options.search) for mode in MODES]
            for path in options.traces
        }
        print("| Trace | Held: expandable | Plimsoll | Least budget: expandable | Plimsoll |")
        print("|---|---|---|---|---|")
        for path, row in rows.items():
            held, least = zip(*(each.result() for each in row), strict=True)
            print(f"| {' | '.join([path.name.split('.')[0], *held, *least])} |", flush=True)


if __name__ == "__main__":
    main()
