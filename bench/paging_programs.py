#!/usr/bin/env python3
"""The Python programs of bench/paging.py, which also describes what they print. None knows of Plimsoll.

Their weights and inputs are random, with fixed seeds, and they use only deterministic algorithms.
"""

import argparse
import contextlib
import hashlib
import importlib
import itertools
import os
import random
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

SHAPES = ("", "-varying", "-oversized")


@dataclass
class Work:
    """A step takes its number, and returns its result once the device has finished it."""

    step: Callable[[int], str]
    # It returns the peak of live bytes in the last step.
    peak_bytes: Callable[[], int]
    checksum: Callable[[], int] = lambda: 0


@dataclass
class Sizes:
    """Says how large the input of each step is, and whether its peak is wanted."""

    shapes: str
    oversized_step: int
    tells_peaks: bool

    def at(self, step: int, usual: int, least: int, stride: int) -> int:
        if self.shapes == "-varying" and step > 0:
            return least + step * stride % (usual + 1 - least)
        return 2 * usual if self.shapes == "-oversized" and step == self.oversized_step else usual


def pytorch_work(step: Callable[[int], Any], weights: Sequence[Any] = ()) -> Work:
    import torch

    def peak_bytes() -> int:
        peak = int(torch.cuda.max_memory_allocated())
        torch.cuda.reset_peak_memory_stats()
        return peak

    def checksum() -> int:
        return sum(int(each.detach().view(torch.int32).sum()) for each in weights)

    return Work(lambda number: float(step(number).item()).hex(), peak_bytes, checksum)


def training(model: Any, loss_of: Callable[[int], Any], fused: bool | None = True) -> Work:
    import torch

    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=fused)

    def step(number: int) -> Any:
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(number)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return pytorch_work(step, list(model.parameters()))


def mean_square(output: Any) -> Any:
    return output.float().square().mean()


def vit(sizes: Sizes) -> Work:
    """Trains ViT-B/16 at batch 128."""
    import torch
    from torchvision.models import vit_b_16

    with torch.device("cuda"):
        model = vit_b_16()
    # The head starts as zeros, so every gradient would be zero, and no fault could show in the results.
    torch.nn.init.normal_(model.heads.head.weight, std=0.02)

    def loss_of(step: int) -> Any:
        return mean_square(model(torch.randn(sizes.at(step, 128, 64, 37), 3, 224, 224, device="cuda")))

    return training(model, loss_of)


def encoder(sizes: Sizes) -> Work:
    """Trains 12 encoder layers of width 2,048 on 8 sequences of 2,048 tokens."""
    import torch

    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(2048, 16, 8192, dropout=0, batch_first=True, norm_first=True)
        model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)

    def loss_of(step: int) -> Any:
        return mean_square(model(torch.randn(8, sizes.at(step, 2048, 1500, 211), 2048, device="cuda")))

    return training(model, loss_of)


def convnext(sizes: Sizes) -> Work:
    """Trains ConvNeXt-T at batch 128, with the channels last."""
    import torch
    from torchvision.models import convnext_tiny

    with torch.device("cuda"):
        model = convnext_tiny().to(memory_format=torch.channels_last)

    def loss_of(step: int) -> Any:
        images = torch.randn(sizes.at(step, 128, 64, 37), 224, 224, 3, device="cuda")
        return mean_square(model(images.permute(0, 3, 1, 2)))

    return training(model, loss_of)


def transformer(_: Sizes) -> Work:
    """Trains a transformer of six layers."""
    import torch

    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 6)
        source, target = torch.randn(2, 16, 512, 1024)
    return training(model, lambda _: torch.nn.functional.mse_loss(model(source), target), fused=None)


def framework_workload(name: str, _: Sizes) -> Work:
    """Goes round and round the steps of a model of bench/frameworks.py, whose shapes vary."""
    import framework_workloads

    steps = getattr(framework_workloads, name)()
    losses = itertools.chain.from_iterable(steps() for _ in itertools.count())
    return pytorch_work(lambda _: next(losses))


def fft(sizes: Sizes) -> Work:
    """Advances a nonlinear Schrödinger equation on a cube by split steps in CuPy, and sorts its density."""
    import cupy

    side = 384
    field = cupy.random.default_rng(0).random((side,) * 3, dtype=cupy.float32).astype(cupy.complex64)
    squares = cupy.fft.fftfreq(side).astype(cupy.float32) ** 2
    phase = cupy.exp(-1j * (squares[:, None, None] + squares[:, None] + squares))
    levels = [0]

    class Watch(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "peak"

        def malloc_postprocess(self, **_: Any) -> None:
            levels.append(cupy.get_default_memory_pool().used_bytes())

    def step(number: int) -> str:
        # All steps are alike, so only the first is slowed by watching it. A hook needs CuPy's own pool.
        with Watch() if number == 0 and sizes.tells_peaks else contextlib.nullcontext():
            field[...] = cupy.fft.ifftn(cupy.fft.fftn(field) * phase)
            field[...] *= cupy.exp(-0.01j * abs(field) ** 2)
            return hashlib.sha256(cupy.sort(abs(field).ravel())[::4096].get().tobytes()).hexdigest()

    return Work(step, lambda: max(levels))


def no_repetition(_: Sizes) -> Work:
    """Combines 32 arrays of 128 MiB in CuPy, by operations and operands that are drawn at random."""
    import cupy

    count = 32 << 20
    arrays = [cupy.random.default_rng(seed).random(count, dtype=cupy.float32) for seed in range(32)]
    operations = (cupy.maximum, cupy.minimum, cupy.subtract, cupy.hypot)
    for operation in operations:
        operation(arrays[0][:1], arrays[1][:1])

    def step(number: int) -> str:
        draw = random.Random(number)
        for _ in range(48):
            first, second, result = draw.sample(range(len(arrays)), 3)
            arrays[result] = draw.choice(operations)(arrays[first], arrays[second])
        return hashlib.sha256(b"".join(each[:: 1 << 16].get().tobytes() for each in arrays)).hexdigest()

    return Work(step, lambda: (len(arrays) + 1) * arrays[0].nbytes)


@dataclass
class Program:
    make: Callable[[Sizes], Work]
    # These are imported before the program's turn. PyTorch's optimizers import `torch._dynamo` late.
    modules: tuple[str, ...] = ("torch", "torch._dynamo")
    shapes: str = ""

    @property
    def uses_pytorch(self) -> bool:
        return "torch" in self.modules


VISION = (*Program.modules, "torchvision")
PROGRAMS = {
    **{f"vit{shapes}": Program(vit, VISION, shapes) for shapes in SHAPES},
    **{f"encoder{shapes}": Program(encoder, shapes=shapes) for shapes in SHAPES},
    **{f"convnext{shapes}": Program(convnext, VISION, shapes) for shapes in SHAPES},
    "transformer": Program(transformer),
    "fft": Program(fft, ("cupy", "cupy.fft", "cupy.random")),
    "no-repetition": Program(no_repetition, ("cupy", "cupy.random")),
    "gpt2": Program(
        partial(framework_workload, "gpt2"), (*Program.modules, "transformers.models.gpt2.modeling_gpt2")
    ),
    "resnet": Program(partial(framework_workload, "resnet"), VISION),
}


def prepare(program: Program, saves_on_cpu: bool) -> Callable[[], contextlib.AbstractContextManager[Any]]:
    """Does all that needs no GPU, and returns what makes the context of a step."""
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    for module in program.modules:
        importlib.import_module(module)
    if program.uses_pytorch:
        import torch

        torch.manual_seed(0)
        torch.use_deterministic_algorithms(True)
        # That mode would also fill each new tensor, which no ordinary program does.
        torch.utils.deterministic.fill_uninitialized_memory = False
        if saves_on_cpu:
            return partial(torch.autograd.graph.save_on_cpu, pin_memory=True)
    return contextlib.nullcontext


def wait_for_turn() -> None:
    print("ready", flush=True)
    if not sys.stdin.readline():
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("warm_steps", type=int)
    parser.add_argument("timed_steps", type=int)
    parser.add_argument("--peaks", action="store_true", help="ask the framework's allocator for its peaks")
    parser.add_argument("--save-on-cpu", action="store_true")
    arguments = parser.parse_args()
    program = PROGRAMS[arguments.program]
    context = prepare(program, arguments.save_on_cpu)
    wait_for_turn()
    # So the first timed step is the second after the oversized one.
    work = program.make(Sizes(program.shapes, arguments.warm_steps - 2, arguments.peaks))
    for number in range(arguments.warm_steps + arguments.timed_steps):
        if number == arguments.warm_steps:
            wait_for_turn()
        start = time.perf_counter()
        with context():
            result = work.step(number)
        seconds = time.perf_counter() - start
        print("step", seconds, work.peak_bytes() if arguments.peaks else 0, result, flush=True)
    print("end", work.checksum(), flush=True)


if __name__ == "__main__":
    main()
