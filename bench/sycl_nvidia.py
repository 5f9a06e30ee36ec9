#!/usr/bin/env python3
"""Compares sycl:0 with cuda:0 on one NVIDIA card, and prints Markdown tables."""

import argparse
import subprocess
from pathlib import Path

from heap import print_table, run
from sycl import print_buffers

ON_NVIDIA = {"ONEAPI_DEVICE_SELECTOR": "cuda:*"}


def print_replays(programs: Path, traces: list[Path]) -> None:
    sycl, cuda = (
        run(programs / "bench_heap_traces", traces, ON_NVIDIA | {"PLIMSOLL_DEVICE": device})
        for device in ("sycl:0", "cuda:0")
    )
    # With a process for each trace, the runtime's pool starts empty.
    peer = {}
    for trace in traces:
        peer.update(run(programs / "bench_peer_sycl_async", [trace], ON_NVIDIA))
    header = ["Trace", "Least budget", "On cuda:0", "Held with no budget", "On cuda:0"]
    header += ["ns per event", "`async_malloc`", "Speed (target 20x)"]
    rows = [
        [
            name,
            *(f"{device[name][key]:.3f}" for key in ("least", "held") for device in (sycl, cuda)),
            *(f"{allocator[name]['warm_ns']:,.0f}" for allocator in (sycl, peer)),
            f"{peer[name]['warm_ns'] / sycl[name]['warm_ns']:.0f}x",
        ]
        for name in sycl
    ]
    print_table("The heap on sycl:0", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="without any, there is no replay")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    options = parser.parse_args()
    programs: Path = options.build / "bin"

    if options.traces:
        print_replays(programs, options.traces)
    print_buffers(run(programs / "bench_sycl_buffers", [], ON_NVIDIA))
    print("\n### Sparse kernels\n", flush=True)
    subprocess.run([programs / "bench_math_sycl_cuda"], check=True)


if __name__ == "__main__":
    main()
