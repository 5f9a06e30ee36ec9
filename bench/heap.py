#!/usr/bin/env python3
"""Runs the heap's benchmarks and its peers', and prints the tables of docs/benchmarks.md."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

Traces = dict[str, dict[str, Any]]

OURS = "Plimsoll"
VARIANTS = {"labels": "labelled_warm_ns", "raw streams": "raw_warm_ns"}
EXPANDABLE = "PyTorch expandable"
PEERS: dict[str, tuple[str, dict[str, str]]] = {
    "PyTorch": ("bench_peer_pytorch", {"PYTORCH_ALLOC_CONF": "expandable_segments:False"}),
    EXPANDABLE: ("bench_peer_pytorch", {"PYTORCH_ALLOC_CONF": "expandable_segments:True"}),
    "cudaMallocAsync": ("bench_peer_cuda_async", {}),
    "RMM pool": ("bench_peer_rmm", {}),
}


def run(program: Path, arguments: Sequence[Path], environment: Mapping[str, str]) -> Any:
    print(f"running {program.name}", file=sys.stderr, flush=True)
    command = [program, *arguments]
    done = subprocess.run(command, env={**os.environ, **environment}, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |")


def column(traces: Traces, key: str) -> list[float]:
    return [trace[key] for trace in traces.values() if trace.get(key) is not None]


def print_measure(title: str, results: Mapping[str, Traces], key: str, digits: int) -> None:
    columns = {name: values for name, traces in results.items() if (values := column(traces, key))}
    rows = [
        [trace, *(f"{values[index]:.{digits}f}" for values in columns.values())]
        for index, trace in enumerate(results[OURS])
    ]
    rows.append(["geometric mean", *(f"{geometric_mean(values):.{digits}f}" for values in columns.values())])
    print_table(title, ["Trace", *columns], rows)


def print_summary(results: Mapping[str, Traces], scaling: Mapping[str, Any]) -> None:
    def of(name: str, key: str, reduce: Callable[[list[float]], float] = geometric_mean) -> float:
        return reduce(column(results[name], key))

    rows = [
        ["Least budget over peak live, worst trace", f"{of(OURS, 'least', max):.3f}"],
        ["Peak held with no budget, worst trace", f"{of(OURS, 'held', max):.3f}"],
    ]
    if peers := [name for name in results if name in PEERS]:
        fastest = min(peers, key=lambda name: of(name, "warm_ns"))
        for kind, key in {"own streams": "warm_ns", **VARIANTS}.items():
            speed = of(fastest, "warm_ns") / of(OURS, key)
            rows.append([f"Speed over the fastest peer ({fastest}), {kind}", f"{speed:.2f}x"])
    if EXPANDABLE in results:
        speed = of(EXPANDABLE, "first_pass_ms") / of(OURS, "first_pass_ms")
        rows.append(["Speed of the first pass over expandable segments", f"{speed:.2f}x"])
    warm_calls = max(max(trace["mapping_calls"][4:]) for trace in results[OURS].values())
    rows.append(["Mapping calls in any of passes 5 to 8 at 1.05, worst trace", str(warm_calls)])
    live = scaling["live_blocks"]
    rows.append(
        ["Churn time with 100,000 live blocks over none", f"{live['crowded_ns'] / live['alone_ns']:.2f}x"]
    )
    rows.append(["Metadata per block", f"{live['metadata_bytes_per_block']:.0f} bytes"])
    for size, rate in scaling["threads"].items():
        rows.append(
            [f"Throughput of 8 threads over 1, blocks up to {size}", f"{rate['eight'] / rate['one']:.2f}x"]
        )
    print_table(f"Summary on {scaling['device']}", ["Measure", "Result"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--no-peers", action="store_true", help="measure Plimsoll alone")
    options = parser.parse_args()
    programs: Path = options.build / "bin"

    results: dict[str, Traces] = {OURS: run(programs / "bench_heap_traces", options.traces, {})}
    for name, (program, environment) in PEERS.items():
        if not options.no_peers and (programs / program).exists():
            results[name] = run(programs / program, options.traces, environment)
        else:
            print(f"left out: {name}", file=sys.stderr)
    scaling = run(programs / "bench_heap_scaling", [], {})

    print_measure("Least budget over peak live bytes", results, "least", 3)
    print_measure("Peak held over peak live bytes, no budget", results, "held", 3)
    variants = {
        f"{OURS}, {name}": {trace: {"warm_ns": values.get(key)} for trace, values in results[OURS].items()}
        for name, key in VARIANTS.items()
    }
    with_variants = {OURS: results[OURS]} | variants | results
    print_measure("Nanoseconds per event, passes 5 to 8, no budget", with_variants, "warm_ns", 0)
    print_measure("Milliseconds for the first pass at own least budget", results, "first_pass_ms", 0)
    calls = ([trace, *map(str, values["mapping_calls"])] for trace, values in results[OURS].items())
    print_table("Mapping calls by pass at 1.05", ["Trace", *map(str, range(1, 9))], calls)
    print_summary(results, scaling)


if __name__ == "__main__":
    main()
