#!/usr/bin/env python3
"""Times a loop of cudaMalloc and cudaFree alone, under `plimsoll run --budget`, and on the heap."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

WAYS = {
    "Without Plimsoll": [],
    "`--budget 1GiB`": ["--budget", "1GiB"],
    "The same, `--heap`": ["--budget", "1GiB", "--heap"],
    "The same, `--no-free-wait`": ["--budget", "1GiB", "--no-free-wait"],
}


def round_ns(programs: Path, options: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run = [str(programs / "plimsoll"), "run", "--quiet", "--output", f"{folder}/trace", *options, "--"]
        return float(subprocess.check_output([*(run if options else []), programs / "bench_run_budget"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    rounds = [
        [round_ns(arguments.build / "bin", way) for way in WAYS.values()] for _ in range(arguments.turns)
    ]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| The loop | Round, µs | Speed |\n|---|---|---|")
    for title, median in zip(WAYS, medians, strict=True):
        print(f"| {title} | {median / 1000:.1f} | {medians[0] / median:.1f}x |")


if __name__ == "__main__":
    main()
