#!/usr/bin/env python3
"""Measures how much unchanged programs slow down under `plimsoll run --overflow host`.

Each program runs alone, and then in each of the chosen ways:

  room         under `run`, with no budget
  70%, 95%...  under `run`, with that share of the program's own peak of live bytes as the budget
  save_on_cpu  without Plimsoll, with PyTorch's way to keep activations on the host
  again        alone once more, which shows the noise, and whether the program differs from itself

Times, bytes and gates are means over the timed steps, which follow the warm ones. In a program with an
oversized batch, the first timed step is the second after that batch. The bytes and gates also count those of
the final checksum, which loads the weights. The link's limit is the slowdown if a step took only the time to
send out what exceeds the budget and then bring it back, at a pinned copy's rate.
"""

import argparse
import contextlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import paging_programs

CUDA_PROGRAMS = {"cg": "separate", "cg-one-block": "one"}
PROGRAMS = [*paging_programs.PROGRAMS, *CUDA_PROGRAMS]
START_SECONDS = 180
COLUMNS = [
    *("Program", "Way", "Peak or budget, MiB", "Step, ms", "Slowdown", "Link's limit", "Results"),
    *("Out, MiB", "In, MiB", "Gates", "Lost, ms"),
]


class Failure(Exception):
    """One process gave no figures."""


@dataclass
class Step:
    seconds: float
    peak_bytes: int
    result: str


class Process:
    """Runs one program in one way.

    A program prints "ready" and waits for a line, once before it touches the GPU and once before its timed
    steps. It prints "step SECONDS PEAK_BYTES RESULT" after each step, and at last "end CHECKSUM".
    """

    def __init__(self, command: list[str], stem: Path, budget_bytes: int | None) -> None:
        self.stem = stem
        self.budget_bytes = budget_bytes
        self.steps: list[Step] = []
        self.checksum = ""
        self.failure = ""
        self._is_ready = False
        self._unread = b""
        with open(f"{stem}.log", "wb") as log:
            self._child = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, process_group=0
            )

    @property
    def peak_bytes(self) -> int:
        return max((step.peak_bytes for step in self.steps), default=0)

    def _line(self, deadline: float) -> str:
        assert self._child.stdout
        while b"\n" not in self._unread:
            if not select.select([self._child.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Failure(f"out of time after {len(self.steps)} steps")
            more = self._child.stdout.read(4096)
            if not more:
                raise Failure(f"ended after {len(self.steps)} steps")
            self._unread += more
        line, self._unread = self._unread.split(b"\n", 1)
        return line.decode(errors="replace")

    def wait_until_ready(self, seconds: float) -> None:
        """Reads what the program prints until it waits for its turn, or has printed all."""
        deadline = time.monotonic() + seconds
        try:
            while not (self._is_ready or self.checksum or self.failure):
                match self._line(deadline).split():
                    case ["ready"]:
                        self._is_ready = True
                    case ["step", step_seconds, peak_bytes, result]:
                        self.steps.append(Step(float(step_seconds), int(peak_bytes), result))
                    case ["end", checksum]:
                        self.checksum = checksum
        except Failure as failure:
            self.failure = str(failure)
            self.kill()

    def go_on(self, seconds: float) -> None:
        assert self._child.stdin
        self._is_ready = False
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(b"\n")
        self.wait_until_ready(seconds)

    def wait_for_exit(self, seconds: float) -> None:
        try:
            if (status := self._child.wait(seconds)) != 0:
                self.failure = self.failure or f"exit status {status}"
        except subprocess.TimeoutExpired:
            self.failure = self.failure or "did not exit"
            self.kill()

    def kill(self) -> None:
        if self._child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)


def comparison(process: Process, alone: Process) -> str:
    for number, (step, expected) in enumerate(zip(process.steps, alone.steps, strict=False)):
        if step.result != expected.result:
            return f"DIFFERENT from step {number}"
    if not process.checksum:
        return "the same so far"
    return "the same" if process.checksum == alone.checksum else "DIFFERENT at the end"


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells + [""] * (len(COLUMNS) - len(cells))), "|", flush=True)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self.arguments = arguments
        self.folder = folder
        self.programs: Path = arguments.build / "bin"
        self.processes: dict[tuple[str, str], Process] = {}
        self.round_trip_seconds_per_byte = 0.0
        self.has_faults = False
        # A process ends, and its trace is read, while the next one warms up.
        self.reporter = cleanup.enter_context(ThreadPoolExecutor(1))
        self.last_row: Future[None] = self.reporter.submit(lambda: None)
        self.cleanup = cleanup

    def ways_of(self, name: str) -> list[str]:
        can_save = name not in CUDA_PROGRAMS and paging_programs.PROGRAMS[name].uses_pytorch
        return [way for way in self.arguments.ways if way != "save_on_cpu" or can_save]

    def start(self, name: str, way: str, budget_bytes: int | None = None) -> None:
        stem = self.folder / f"{name}-{way.rstrip('%')}"
        is_under_run = way == "room" or budget_bytes is not None
        steps = [str(self.arguments.warm), str(self.arguments.steps)]
        if name in CUDA_PROGRAMS:
            command = [str(self.programs / "bench_conjugate_gradients"), CUDA_PROGRAMS[name], *steps]
        else:
            command = [sys.executable, paging_programs.__file__, name, *steps]
            command += ["--peaks"] * (not is_under_run) + ["--save-on-cpu"] * (way == "save_on_cpu")
        if is_under_run:
            options = ["--quiet", "--output", f"{stem}.trace", "--overflow", "host"]
            options += ["--budget", str(budget_bytes)] if budget_bytes else []
            command = [str(self.programs / "plimsoll"), "run", *options, "--", *command]
        process = self.processes[name, way] = Process(command, stem, budget_bytes)
        self.cleanup.callback(process.kill)

    def measure_link(self) -> None:
        output = subprocess.check_output([self.programs / "bench_pinned_copy"], timeout=self.arguments.limit)
        inward, outward = map(float, output.split())
        self.round_trip_seconds_per_byte = 1 / inward + 1 / outward
        print(f"A pinned copy moves {inward / 2**30:.1f} GiB/s in, and {outward / 2**30:.1f} GiB/s out.\n")

    def take_turn(self, name: str, way: str) -> None:
        process = self.processes[name, way]
        process.wait_until_ready(START_SECONDS)
        start = time.monotonic()
        process.go_on(self.arguments.limit)
        seconds_left = self.arguments.limit - (time.monotonic() - start)
        self.last_row.result()
        if os.path.exists(f"{process.stem}.trace"):
            # The timed steps' figures are those of the whole trace, less those of this copy.
            shutil.copy(f"{process.stem}.trace", f"{process.stem}.warm.trace")
        process.go_on(seconds_left)
        self.last_row = self.reporter.submit(self.report, name, way)

    def processes_in(self, trace: str) -> Any:
        command = [str(self.programs / "plimsoll"), "report", "--json", trace]
        output = subprocess.run(command, capture_output=True, timeout=self.arguments.limit, check=True).stdout
        return json.loads(output)["processes"]

    def paging_in(self, trace: str) -> Counter[str]:
        sums: Counter[str] = Counter()
        for process in self.processes_in(trace):
            for device in process["devices"]:
                sums.update({key: value or 0 for key, value in (device.get("paging") or {}).items()})
        return sums

    def paging_cells(self, stem: Path) -> list[str]:
        try:
            sums = self.paging_in(f"{stem}.trace") - self.paging_in(f"{stem}.warm.trace")
        except subprocess.SubprocessError:
            return ["no report"]
        units = {"evicted_bytes": 2**20, "loaded_bytes": 2**20, "gates": 1, "lost_ns": 10**6}
        return [f"{sums[key] / unit / self.arguments.steps:,.0f}" for key, unit in units.items()]

    def time_cells(self, process: Process, alone: Process) -> list[str]:
        timed, usual = process.steps[self.arguments.warm :], alone.steps[self.arguments.warm :]
        if not timed:
            return ["", "", ""]
        usual = usual[: len(timed)]
        seconds, usual_seconds = sum(step.seconds for step in timed), sum(step.seconds for step in usual)
        cells = [f"{1000 * seconds / len(timed):,.1f}", f"{seconds / usual_seconds:.2f}"]
        if process.budget_bytes is None:
            return [*cells, ""]
        least_seconds = sum(
            max(step.seconds, (step.peak_bytes - process.budget_bytes) * self.round_trip_seconds_per_byte)
            for step in usual
        )
        return [*cells, f"{least_seconds / usual_seconds:.2f}"]

    def report(self, name: str, way: str) -> None:
        process, alone = self.processes[name, way], self.processes[name, "alone"]
        process.wait_for_exit(self.arguments.limit)
        results = [] if way == "alone" or not process.steps else [comparison(process, alone)]
        results += [f"FAILED: {process.failure}"] if process.failure else []
        is_under_run = os.path.exists(f"{process.stem}.trace")
        self.has_faults |= bool(process.failure) or (is_under_run and results != ["the same"])
        size_bytes = process.budget_bytes or process.peak_bytes
        cells = [name, way, f"{size_bytes >> 20:,}" if size_bytes else "", *self.time_cells(process, alone)]
        has_paging = is_under_run and process.checksum
        print_row([*cells, ", ".join(results), *(self.paging_cells(process.stem) if has_paging else [])])
        if self.arguments.keep:
            print("    Steps, ms:", *(f"{1000 * step.seconds:.1f}" for step in process.steps), flush=True)
        if self.arguments.keep or process.failure:
            for line in Path(f"{process.stem}.log").read_text(errors="replace").splitlines()[-4:]:
                print("   ", line[:240], flush=True)

    def run(self) -> None:
        names = list(dict.fromkeys(self.arguments.programs))
        for name in names:
            for way in ["alone", *self.ways_of(name)]:
                if not way.endswith("%"):
                    self.start(name, way)
        self.measure_link()
        for process in self.processes.values():
            process.wait_until_ready(START_SECONDS)
        print_row(COLUMNS)
        print("|---" * len(COLUMNS) + "|", flush=True)
        for name in names:
            self.take_turn(name, "alone")
        measured = [name for name in names if self.processes[name, "alone"].checksum]
        for name in measured:
            peak_bytes = self.processes[name, "alone"].peak_bytes
            for way in self.ways_of(name):
                if way.endswith("%"):
                    self.start(name, way, peak_bytes * int(way[:-1]) // 100)
        # Imports would take the processor from a program whose steps are bound by the host.
        for process in self.processes.values():
            process.wait_until_ready(START_SECONDS)
        for name in measured:
            for way in self.ways_of(name):
                self.take_turn(name, way)
        self.last_row.result()


def checked_way(text: str) -> str:
    if not re.fullmatch(r"room|save_on_cpu|again|[1-9][0-9]*%", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not room, save_on_cpu, again or a share such as 70%")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"))
    add("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="NAME", help=" ".join(PROGRAMS))
    add("--ways", nargs="+", type=checked_way, default=["room", "95%", "70%", "save_on_cpu"], metavar="WAY")
    add("--warm", type=int, default=4, metavar="N", help="the steps that are not timed (%(default)s)")
    add("--steps", type=int, default=3, metavar="N", help="the steps that are timed (%(default)s)")
    add("--limit", type=float, default=60, metavar="SECONDS", help="for each turn on the GPU (%(default)s)")
    add("--keep", type=Path, metavar="FOLDER", help="keep traces and logs there, and print each step's time")
    arguments = parser.parse_args()
    if arguments.warm < 2 or arguments.steps < 1:
        parser.error("there must be at least two warm steps and one timed step")
    arguments.ways = list(dict.fromkeys(arguments.ways))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Terminated"))
    with contextlib.ExitStack() as cleanup:
        folder = arguments.keep or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        benchmark = Benchmark(arguments, folder, cleanup)
        benchmark.run()
    sys.exit(benchmark.has_faults)


if __name__ == "__main__":
    main()
