#!/usr/bin/env python3
"""Runs loops of SYCL submissions that never wait under `plimsoll run`, and prints a Markdown table."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from heap import print_table
from sycl import MIB, environment_for


def measure(build: Path, loop: Sequence[str], options: Sequence[str], seconds: int) -> list[str]:
    """A loop that takes too long is killed, and judged by what was recorded until then."""
    plimsoll = build / "bin" / "plimsoll"
    print("running", *options, *loop, file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace"
        command = ["timeout", "--foreground", "--signal=KILL", str(seconds), *loop]
        done = subprocess.run(
            [plimsoll, "run", "--quiet", "--output", trace, *options, "--", *command],
            env=environment_for(build),
            stdout=subprocess.PIPE,
            check=False,
        )
        report = json.loads(subprocess.check_output([plimsoll, "report", trace, "--json"]))
    alarms = [
        f"{each['kind']} of {each['bytes'] / MIB:,.0f} MiB" for each in report["findings"] if each["alarm"]
    ]
    figures = ["", f"ended with status {done.returncode}"]
    if done.returncode == 0:
        result = json.loads(done.stdout)
        figures = [f"{result['growth_bytes'] / MIB:,.1f}", f"{result['seconds']:.1f}"]
    return [f"{report['submissions']:,}", ", ".join(alarms) or "none", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--count", type=int, default=524_288, help="submissions in each loop")
    parser.add_argument("--limit", type=int, default=256, help="for --max-in-flight")
    parser.add_argument("--seconds", type=int, default=600, help="after which a loop is killed")
    options = parser.parse_args()
    programs: Path = options.build / "bin"
    loops = {
        "Small kernels": [str(programs / "bench_sycl_backlog"), "unbounded", str(options.count)],
        "oneMKL's real FFT of 1,024 points": [str(programs / "bench_sycl_fft_loop"), str(options.count)],
    }
    rows = [
        [name, " ".join(limit), *measure(options.build, loop, limit, options.seconds)]
        for name, loop in loops.items()
        if Path(loop[0]).exists()
        for limit in ([], ["--max-in-flight", str(options.limit)])
    ]
    header = ["Loop", "Options", "Submissions seen", "Alarms", "Growth in MiB (target 32)", "Seconds"]
    print_table(f"{options.count:,} submissions without a wait, under `plimsoll run`", header, rows)


if __name__ == "__main__":
    main()
