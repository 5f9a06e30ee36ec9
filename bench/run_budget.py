#!/usr/bin/env python3
"""Measures unchanged CUDA programs under `plimsoll run --budget`.

A loop of cudaMalloc and cudaFree runs alone, under a budget and on the heap. A PyTorch and a CuPy program
run alone, and then with 70% of their peak and `--overflow host`; their results must be the same bits.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

STEPS = 6
SHARE = 0.7


def pytorch_step() -> Callable[[], bytes]:
    """Trains a transformer of six layers."""
    import torch

    torch.use_deterministic_algorithms(True)
    torch.manual_seed(0)
    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 6)
        source, target = torch.randn(2, 16, 512, 1024)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> bytes:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.mse_loss(model(source), target)
        loss.backward()
        optimizer.step()
        return float.hex(loss.item()).encode()

    return step


def cupy_step() -> Callable[[], bytes]:
    """Advances a nonlinear Schrödinger equation on a cube by split steps, and sorts its density."""
    import cupy

    side = 384
    field = cupy.random.default_rng(0).random((side,) * 3, dtype=cupy.float32).astype(cupy.complex64)
    squares = cupy.fft.fftfreq(side).astype(cupy.float32) ** 2
    phase = cupy.exp(-1j * (squares[:, None, None] + squares[:, None] + squares))

    def step() -> bytes:
        field[...] = cupy.fft.ifftn(cupy.fft.fftn(field) * phase)
        field[...] *= cupy.exp(-0.01j * abs(field) ** 2)
        return bytes(cupy.sort(abs(field).ravel())[::4096].get())

    return step


PROGRAMS = {"PyTorch": pytorch_step, "CuPy": cupy_step}


def work(name: str) -> None:
    """Prints a digest of all results, and the seconds of a warm step."""
    step = PROGRAMS[name]()
    digest = hashlib.sha256()
    seconds = []
    for _ in range(STEPS):
        start = time.perf_counter()
        digest.update(step())
        seconds.append(time.perf_counter() - start)
    print(digest.hexdigest(), statistics.median(seconds[2:]))


class Runner:
    def __init__(self, build: Path, folder: str) -> None:
        self.programs = build / "bin"
        self.trace = f"{folder}/trace"

    def output(self, command: list[str], options: list[str] | None = None) -> list[str]:
        if options is not None:
            plimsoll = str(self.programs / "plimsoll")
            command = [plimsoll, "run", "--quiet", "--output", self.trace, *options, "--", *command]
        environment = {**os.environ, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        return subprocess.check_output(command, text=True, env=environment).split()

    def peak_bytes(self) -> int:
        report = subprocess.check_output([self.programs / "plimsoll", "report", "--json", self.trace])
        return int(json.loads(report)["peak_live_bytes"])


def measure_loop(runner: Runner, turns: int) -> None:
    ways: dict[str, list[str] | None] = {
        "Without Plimsoll": None,
        "`--budget 1GiB`": ["--budget", "1GiB"],
        "The same, `--heap`": ["--budget", "1GiB", "--heap"],
        "The same, `--no-free-wait`": ["--budget", "1GiB", "--no-free-wait"],
    }
    loop = [str(runner.programs / "bench_run_budget")]
    rounds = [[float(runner.output(loop, way)[0]) for way in ways.values()] for _ in range(turns)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| The loop | Round, µs | Speed |\n|---|---|---|")
    for title, round_ns in zip(ways, medians, strict=True):
        print(f"| {title} | {round_ns / 1000:.1f} | {medians[0] / round_ns:.1f}x |", flush=True)


def measure_overflow(runner: Runner) -> None:
    print("\n| Program | Peak, MiB | Budget, MiB | Results | Step alone, ms | With overflow, ms | Slowdown |")
    print("|---|---|---|---|---|---|---|")
    for name in PROGRAMS:
        command = [sys.executable, __file__, "--work", name]
        digest, alone = runner.output(command)
        runner.output(command, [])
        peak_bytes = runner.peak_bytes()
        budget_bytes = int(SHARE * peak_bytes)
        other, slowed = runner.output(command, ["--budget", str(budget_bytes), "--overflow", "host"])
        print(
            f"| {name} | {peak_bytes >> 20:,} | {budget_bytes >> 20:,} "
            f"| {'the same' if other == digest else 'DIFFERENT'} | {1000 * float(alone):.1f} "
            f"| {1000 * float(slowed):.1f} | {float(slowed) / float(alone):.1f}x |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--work", choices=PROGRAMS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        work(arguments.work)
        return
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(arguments.build, folder)
        measure_loop(runner, arguments.turns)
        measure_overflow(runner)


if __name__ == "__main__":
    main()
