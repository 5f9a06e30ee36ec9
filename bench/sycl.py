#!/usr/bin/env python3
"""Runs the SYCL benchmarks and their peers, and prints Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from heap import print_table

MIB = 2**20
WAYS = {
    "by_hand": "A wait by hand every 1,000",
    "limiter": "`BacklogLimiter`",
    "stream": "`Stream::submit`",
    "unbounded": "No limit",
}


def run(program: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> Any:
    print(f"running {program.name} {' '.join(arguments)}", file=sys.stderr, flush=True)
    done = subprocess.run([program, *arguments], env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def environment_for(build: Path) -> dict[str, str]:
    """Shows the CPU runtime that came with the compiler, unless the caller has chosen platforms."""
    environment = dict(os.environ)
    if (vendors := build / "vendors" / "sycl").is_dir():
        environment.setdefault("OCL_ICD_VENDORS", str(vendors.resolve()))
    return environment


def print_replay(results: Mapping[str, Any], family: str, peer: str, target: int) -> None:
    def cells(ours: float, theirs: float) -> list[str]:
        return [f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.1f}x"]

    traces = {name: result[family] for name, result in results.items()}
    rows = [
        [name, str(trace["divisor"]), *cells(trace["plimsoll_ns"], trace["peer_ns"])]
        for name, trace in traces.items()
    ]
    means = (geometric_mean(trace[key] for trace in traces.values()) for key in ("plimsoll_ns", "peer_ns"))
    rows.append(["geometric mean", "", *cells(*means)])
    device = next(iter(traces.values()))["device"]
    header = ["Trace", "Sizes divided by", "Plimsoll", peer, f"Speed (target {target}x)"]
    print_table(f"Nanoseconds per event, passes 5 to 8, on {family} ({device})", header, rows)


def print_backlog(results: Mapping[str, Any]) -> None:
    def per_kernel(result: Mapping[str, float]) -> float:
        return result["seconds"] / result["kernels"]

    rows = [
        [
            WAYS[way],
            f"{result['kernels']:,}",
            f"{result['growth_bytes'] / MIB:.1f}",
            f"{result['seconds']:.2f}",
            f"{per_kernel(result) / per_kernel(results['by_hand']):.2f}x",
        ]
        for way, result in results.items()
    ]
    header = ["Loop", "Kernels", "Growth in MiB (target 32)", "Seconds", "Time per kernel (target 1.1x)"]
    print_table("Small kernels on an in-order queue", header, rows)


def print_buffers(result: Mapping[str, float]) -> None:
    ways = {
        "A view around `queue.submit`": "view_us",
        "A view inside `plimsoll::submit`": "submit_us",
        "An accessor": "accessor_us",
        "A raw pointer": "pointer_us",
    }
    rows = [
        [way, f"{result[key]:.1f}", f"{result[key] / result['accessor_us']:.2f}"] for way, key in ways.items()
    ]
    print_table("A small kernel", ["Through", "Microseconds", "Relative to an accessor (target 1)"], rows)
    ours = result["copy_us"]
    peers = {
        "`event.wait()`": result["memcpy_event_wait_us"],
        "`queue.wait()`": result["memcpy_queue_wait_us"],
    }
    header = ["The wait after `queue.memcpy`", "`Stream`", "`sycl::queue`", "Ratio (target 1.2)"]
    rows = [[name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"] for name, theirs in peers.items()]
    print_table("Microseconds for a copy of 256 bytes with its wait", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="without any, there is no replay")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--kernels", type=int, default=524_288, help="for each bounded loop; 0 for none")
    parser.add_argument("--unbounded", type=int, default=0, help="kernels for a loop without a limit")
    options = parser.parse_args()
    programs: Path = options.build / "bin"
    environment = environment_for(options.build)

    if options.traces:
        replays = run(programs / "bench_sycl_traces", [str(path) for path in options.traces], environment)
        print_replay(replays, "sycl", "`sycl::malloc_device`", 50)
        print_replay(replays, "host", "UMF disjoint pool, tuned", 2)
    if options.kernels:
        counts = dict.fromkeys(WAYS, options.kernels) | {"unbounded": options.unbounded}
        program = programs / "bench_sycl_backlog"
        print_backlog({way: run(program, [way, str(n)], environment) for way, n in counts.items() if n})
        print_buffers(run(programs / "bench_sycl_buffers", [], environment))


if __name__ == "__main__":
    main()
