#!/usr/bin/env python3
"""Measures how much `plimsoll run` slows a loop of empty launches, and PyTorch training.

Traced and untraced take turns, so that both meet the same clocks and neighbours. Training needs
torch, torchvision and transformers, and downloads nothing: the weights are random.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MODELS = ("gpt2", "resnet50")
STEPS_IN_A_TURN = 8


def training_step(name: str) -> Callable[[], None]:
    import torch

    torch.manual_seed(0)
    with torch.device("cuda"):
        if name == "gpt2":
            from transformers import GPT2Config, GPT2LMHeadModel

            model = GPT2LMHeadModel(GPT2Config()).train()
            tokens = torch.randint(50257, (8, 1024))

            def loss() -> torch.Tensor:
                return model(tokens, labels=tokens).loss
        else:
            from torchvision.models import resnet50

            model = resnet50().train()
            images = torch.randn(128, 3, 224, 224)
            labels = torch.randint(1000, (128,))

            def loss() -> torch.Tensor:
                return torch.nn.functional.cross_entropy(model(images), labels)

    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            value = loss()
        value.backward()
        optimizer.step()
        value.item()

    return step


def serve_turns(name: str) -> None:
    """For each line of input, trains for a turn and prints the nanoseconds of a step."""
    step = training_step(name)
    for _ in sys.stdin:
        start = time.perf_counter_ns()
        for _ in range(STEPS_IN_A_TURN):
            step()
        print((time.perf_counter_ns() - start) / STEPS_IN_A_TURN, flush=True)


@contextlib.contextmanager
def trainer(prefix: list[str], name: str) -> Iterator[Callable[[], float]]:
    command = [*prefix, sys.executable, __file__, "--serve", name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def take_turn() -> float:
            assert child.stdin and child.stdout
            print(file=child.stdin, flush=True)
            answer = child.stdout.readline()
            if not answer:
                raise SystemExit(f"the training of {name} failed")
            return float(answer)

        yield take_turn


def compare(title: str, plain: Callable[[], float], traced: Callable[[], float], turns: int) -> None:
    pairs = [(plain(), traced()) for _ in range(turns)]
    plain_ns, traced_ns = (statistics.median(times) for times in zip(*pairs, strict=True))
    slowdowns = sorted(with_trace / without - 1 for without, with_trace in pairs)
    print(
        f"| {title} | {plain_ns / 1000:,.2f} | {traced_ns / 1000:,.2f} "
        f"| {statistics.median(slowdowns):+.1%} | {slowdowns[0]:+.1%} to {slowdowns[-1]:+.1%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--only", nargs="+", choices=("launches", *MODELS), default=("launches", *MODELS))
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--serve", choices=MODELS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve_turns(arguments.serve)
        return

    print("| Work | Untraced, µs | Traced, µs | Slowdown, median | Range |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        programs = arguments.build / "bin"
        tracing = [str(programs / "plimsoll"), "run", "--quiet", "--output", f"{folder}/trace", "--"]
        loop = str(programs / "bench_run_overhead")
        for name in arguments.only:
            if name == "launches":
                compare(
                    "An empty launch",
                    lambda: float(subprocess.check_output([loop])),
                    lambda: float(subprocess.check_output([*tracing, loop])),
                    arguments.turns,
                )
                continue
            with trainer([], name) as plain, trainer(tracing, name) as traced:
                for warm_up in (plain, traced):
                    warm_up()
                compare(f"A step of {name}", plain, traced, arguments.turns)


if __name__ == "__main__":
    main()
