#!/usr/bin/env python3
"""Writes the allocations of modelled programs as traces for `plimsoll replay` and the heap's benchmarks."""

import argparse
import gzip
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Block:
    pointer: int
    size: int
    stream: int


class TraceIsFull(Exception):
    pass


class Trace:
    """Collects rows in the format of RMM's log, and ends the model once it has enough."""

    def __init__(self, seed: int, events: int) -> None:
        self.random = Random(seed)
        self.rows = ["Action,Pointer,Size,Stream"]
        self._events = events

    def allocate(self, size: float, stream: int = 0) -> Block:
        block = Block(len(self.rows) * 256, max(int(size), 1), stream)
        self._add("allocate", block, stream)
        return block

    def free(self, *blocks: Block, stream: int | None = None) -> None:
        for block in blocks:
            self._add("free", block, block.stream if stream is None else stream)

    def use_briefly(self, size: float, stream: int = 0) -> None:
        self.free(self.allocate(size, stream))

    def replace(self, block: Block, size: float) -> Block:
        new = self.allocate(size, block.stream)
        self.free(block)
        return new

    def between(self, least: float, most: float) -> float:
        """Returns a number of which each order of magnitude is as likely."""
        return math.exp(self.random.uniform(math.log(least), math.log(most)))

    def _add(self, action: str, block: Block, stream: int) -> None:
        if len(self.rows) > self._events:
            raise TraceIsFull
        self.rows.append(f"{action},{block.pointer:#x},{block.size},{(stream + 1) << 12:#x}")


def encoder_lengths(trace: Trace) -> None:
    """Trains a transformer's encoder with Adam, on sequences whose length changes at each step."""
    width, heads, batch, layers = 1024, 16, 16, 12
    shapes = [
        3 * width * width,
        3 * width,
        width * width,
        width,
        4 * width * width,
        4 * width,
        4 * width * width,
    ]
    for _ in range(3 * layers):
        for count in shapes:
            trace.allocate(4 * count)
    while True:
        length = trace.random.randint(64, 512)
        row = 4 * batch * length
        state, scores = row * width, row * heads * length
        saved = []
        for _ in range(layers):
            projected = trace.allocate(3 * state)
            kept = [trace.allocate(3 * state)]
            trace.free(projected)
            unscaled = trace.allocate(scores)
            kept.append(trace.allocate(scores))
            trace.free(unscaled)
            for size in (
                state,
                state / 4,
                state,
                row,
                row,
                4 * state,
                state,
                4 * state,
                state / 4,
                state,
                row,
                row,
            ):
                temporary = trace.allocate(size)
                kept.append(trace.allocate(size))
                trace.free(temporary)
            saved.append(kept)
        gradients = []
        flowing = trace.allocate(state)
        for kept in reversed(saved):
            for block, count in itertools.zip_longest(reversed(kept), reversed(shapes)):
                flowing = trace.replace(flowing, max(block.size, state))
                if count:
                    gradients.append(trace.allocate(4 * count))
                trace.free(block)
        trace.free(flowing)
        trace.free(*[trace.allocate(block.size) for block in gradients], *gradients)


def attention_caches(trace: Trace) -> None:
    """Generates text for requests that come and go. Each cache grows by copying, a few tokens at a time."""
    layers, token_bytes = 12, 16 * KIB
    for _ in range(4 * layers):
        trace.allocate(32 * MIB)
    requests: list[tuple[int, list[Block]]] = []
    while True:
        while len(requests) < 12:
            prompt = int(trace.between(16, 2048)) * token_bytes
            trace.use_briefly(8 * prompt)
            final_size = prompt + int(trace.between(16, 1024)) * token_bytes
            requests.append((final_size, [trace.allocate(prompt) for _ in range(layers)]))
        for _, caches in requests:
            for layer, cache in enumerate(caches):
                caches[layer] = trace.replace(cache, cache.size + 16 * token_bytes)
                trace.use_briefly(cache.size / 64)
        for final_size, caches in requests:
            if caches[0].size >= final_size:
                trace.free(*caches)
        requests = [(final_size, caches) for final_size, caches in requests if caches[0].size < final_size]


def sparse_factors(trace: Trace) -> None:
    """Factorises sparse matrices by fronts, with a stream for each subtree. Parents free the updates."""

    def eliminate(order: float, streams: range, factors: list[Block]) -> Block:
        middle = len(streams) // 2
        halves = (streams[:middle], streams[middle:]) if middle else (streams, streams)
        updates = [
            eliminate(order * trace.random.uniform(0.5, 0.75), half, factors) for half in halves if order > 80
        ]
        stream = streams[0]
        front = trace.allocate(8 * order * order, stream)
        trace.free(*updates, stream=stream)
        pivots = order * trace.random.uniform(0.2, 0.5)
        trace.use_briefly(256 * order, stream)
        factors += [trace.allocate(8 * pivots * order, stream), trace.allocate(4 * order, stream)]
        update = trace.allocate(8 * (order - pivots) ** 2, stream)
        trace.free(front)
        return update

    while True:
        factors: list[Block] = []
        trace.free(eliminate(trace.random.uniform(8000, 14000), range(4), factors), *factors)


def particle_tiles(trace: Trace) -> None:
    """Moves particles between tiles, whose arrays grow by half when full and shrink when mostly empty."""
    counts = [trace.between(1e3, 2e6) for _ in range(96)]
    tiles = [[trace.allocate(8 * count, index % 4) for _ in range(7)] for index, count in enumerate(counts)]
    while True:
        outgoing = []
        for index, arrays in enumerate(tiles):
            stream = index % 4
            count = counts[index] = min(max(counts[index] * trace.between(0.8, 1.25), 100), 4e6)
            if not 0.4 < 8 * count / arrays[0].size <= 1:
                arrays[:] = [trace.replace(array, 12 * count) for array in arrays]
            order = trace.allocate(4 * count, stream)
            trace.use_briefly(8 * count + 2 * KIB, stream)
            outgoing.append(trace.allocate(56 * count ** (2 / 3), stream))
            trace.free(order)
        trace.free(*outgoing, stream=4)


def sort_pipeline(trace: Trace) -> None:
    """Uploads, filters and sorts batches on three streams. Runs of like size are merged, and then leave."""
    uploaded: deque[Block] = deque()
    leaving: deque[Block] = deque()
    runs: list[Block] = []
    while True:
        uploaded.append(trace.allocate(trace.between(MIB, 96 * MIB), 0))
        if len(uploaded) < 3:
            continue
        batch = uploaded.popleft()
        flags = trace.allocate(batch.size / 8, 1)
        trace.use_briefly(batch.size / 4096 + 512, 1)
        run = trace.allocate(batch.size * trace.random.uniform(0.1, 0.9), 1)
        trace.free(flags, batch, stream=1)
        trace.use_briefly(run.size + 64 * KIB, 1)
        while runs and runs[-1].size < 2 * run.size:
            merged = trace.allocate(run.size + runs[-1].size, 1)
            trace.use_briefly(merged.size / 1024, 1)
            trace.free(run, runs.pop())
            run = merged
        (leaving if run.size > 768 * MIB else runs).append(run)
        if len(leaving) > 1:
            trace.free(leaving.popleft(), stream=2)


def model_server(trace: Trace) -> None:
    """Answers requests on six streams with many small models, of which only the last used stay loaded."""
    models = [
        [trace.between(4 * KIB, 48 * MIB) for _ in range(trace.random.randint(20, 80))] for _ in range(24)
    ]
    loaded: dict[int, list[Block]] = {}

    def answer(stream: int) -> Iterable[None]:
        while True:
            model = min(int(trace.random.expovariate(0.2)), len(models) - 1)
            loaded[model] = loaded.pop(model, []) or [trace.allocate(size, 6) for size in models[model]]
            if len(loaded) > 12:
                trace.free(*loaded.pop(next(iter(loaded))), stream=stream)
            size = trace.between(64 * KIB, 64 * MIB)
            activation = trace.allocate(size, stream)
            for layer in range(len(models[model])):
                trace.use_briefly(trace.between(256, MIB), stream)
                activation = trace.replace(activation, size / (1 + layer // 8))
                yield
            trace.free(activation)

    workers = [iter(answer(stream)) for stream in range(6)]
    while True:
        next(trace.random.choice(workers))


MODELS: dict[str, Callable[[Trace], None]] = {
    model.__name__: model
    for model in (
        encoder_lengths,
        attention_caches,
        sparse_factors,
        particle_tiles,
        sort_pipeline,
        model_server,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--events", type=int, default=100_000)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.models:
        trace = Trace(options.seed, options.events)
        try:
            MODELS[name](trace)
        except TraceIsFull:
            (options.folder / f"{name}.csv.gz").write_bytes(
                gzip.compress("\n".join([*trace.rows, ""]).encode())
            )


if __name__ == "__main__":
    main()
