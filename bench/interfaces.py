#!/usr/bin/env python3
"""Times each interface beside what a user would otherwise call, and prints one table with the worst first."""

import argparse
import importlib
import importlib.util
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from heap import print_table

TRACES = Path(__file__).parent / "traces"
SMALL_BYTES, LARGE_BYTES = 4 << 10, 64 << 20

# Each is a name, a statement for Plimsoll, and one for the device's array library, which is `xp`.
ARRAY_CASES = (
    ("Array", "pl.Array(count, 'float32', stream)", "xp.empty(count, 'float32')"),
    (
        "Array with a label",
        "pl.Array((2, count // 2), 'float32', stream, label='x')",
        "xp.empty((2, count // 2), 'float32')",
    ),
    (
        "allocate and deallocate",
        "device.deallocate(device.allocate(4 * count, stream), stream)",
        "xp.empty(count, 'float32')",
    ),
    ("Array.copy_of", "pl.Array.copy_of(on_host, stream)", "xp.array(on_host)"),
    ("copy_from", "ours.copy_from(on_host)", "upload(theirs, on_host)"),
    ("copy_to", "ours.copy_to(on_host)", "download(theirs, on_host)"),
    ("from_dlpack", "pl.from_dlpack(theirs, stream)", "xp.from_dlpack(theirs)"),
    ("export through DLPack", "xp.from_dlpack(ours)", "xp.from_dlpack(theirs)"),
    (
        "Buffer.copy_of, read on the device",
        "pl.Buffer.copy_of(on_host).read(stream); stream.synchronize()",
        "xp.array(on_host)",
    ),
    ("a view of a Buffer", "buffer.read(stream).close()", "theirs.view()"),
)
FIND_PEAK = """
import csv, gzip, sys
live = peak = 0
for row in csv.DictReader(gzip.open(sys.argv[1], "rt")):
    live += int(row["Size"]) * {"allocate": 1, "free": -1}.get(row["Action"], 0)
    peak = max(peak, live)
"""


class Row(NamedTuple):
    interface: str
    name: str
    peer: str
    ratio: float
    seconds: tuple[float, float] | None = None


def timed_row(interface: str, name: str, peer: str, ours: float, theirs: float) -> Row:
    return Row(interface, name, peer, ours / theirs, (ours, theirs))


@dataclass(frozen=True)
class Settings:
    device: str
    build: Path
    seconds: float
    pattern: str

    def race(
        self, interface: str, name: str, peer: str, statements: Sequence[str], names: Mapping[str, Any]
    ) -> Iterator[Row]:
        """It times two statements as interfaces/main.cpp times its functions."""
        if self.pattern not in name:
            return
        turns = 7 if self.seconds else 1
        sides = []
        for statement in statements:
            timer, count = timeit.Timer(statement, globals=dict(names)), 1
            timer.timeit(1)
            while self.seconds and min(timer.repeat(2, count)) < self.seconds / turns / 2:
                count *= 2
            sides.append((timer, count))
        times = [[timer.timeit(count) / count for timer, count in sides] for _ in range(turns)]
        ours, theirs = map(min, zip(*times, strict=True))
        yield timed_row(interface, name, peer, ours, theirs)


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True).stdout


def compiled_rows(settings: Settings) -> Iterator[Row]:
    program = settings.build / "bin" / "bench_interfaces"
    for line in output_of(program, settings.device, settings.seconds, settings.pattern).splitlines():
        interface, name, peer, ours, theirs = line.split("\t")
        yield timed_row(interface, name, peer, float(ours), float(theirs))


def sparse_rows(settings: Settings) -> Iterator[Row]:
    """bench_math_host gives Eigen's time over Plimsoll's on several matrices, of which the worst counts."""
    program = settings.build / "bin" / "bench_math_host"
    operations = [
        each
        for each in ("spmv", "sptrsv", "spmm", "sptrsm", "spgemm", "spadd", "sptranspose")
        if settings.pattern in each
    ]
    if not settings.device.startswith("host") or not operations or not program.exists():
        return
    for rows in (1000, 100_000) if settings.seconds else (1000,):
        for line in output_of(program, rows, ",".join(operations)).splitlines():
            name, *cells = line.strip("| ").split(" | ")
            if name in operations:
                speed = min(float(cell.removesuffix("\N{MULTIPLICATION SIGN}")) for cell in cells)
                yield Row("C++", f"{name} and wait, up to {rows:,} rows", "Eigen", 1 / max(speed, 0.01))


def python_rows(settings: Settings) -> Iterator[Row]:
    sys.path.insert(0, str(settings.build / "python"))
    library = {"host": "numpy", "cuda": "cupy"}.get(settings.device.partition(":")[0])
    if library is None or not all(map(importlib.util.find_spec, ("plimsoll", library))):
        print("left out: Python, which needs the package and the device's array library", file=sys.stderr)
        return
    pl, np, xp = map(importlib.import_module, ("plimsoll", "numpy", library))
    device = pl.Device.open(settings.device)
    stream = device.make_stream()
    names = {"pl": pl, "xp": xp, "device": device, "stream": stream}
    if library == "cupy":
        xp.cuda.Device(int(device.name.partition(":")[2])).use()
        names |= {"upload": xp.ndarray.set, "download": lambda array, target: array.get(out=target)}
    else:
        names |= {"upload": np.copyto, "download": lambda array, target: np.copyto(target, array)}
    for size_bytes in (SMALL_BYTES, LARGE_BYTES):
        on_host = np.ones(size_bytes // 4, "float32")
        names |= {
            "count": on_host.size,
            "on_host": on_host,
            "ours": pl.Array.copy_of(on_host, stream),
            "theirs": xp.array(on_host),
            "buffer": pl.Buffer.copy_of(on_host),
        }
        for name, *statements in ARRAY_CASES:
            yield from settings.race(
                "Python", f"{name}, {pl.format_size(size_bytes)}", library, statements, names
            )


def command_rows(settings: Settings) -> Iterator[Row]:
    def race(name: str, peer: str, ours: Sequence[object], theirs: Sequence[object]) -> Iterator[Row]:
        names = {"run": run_quietly, "ours": [settings.build / "bin" / "plimsoll", *ours], "theirs": theirs}
        return settings.race("Command", name, peer, ("run(ours)", "run(theirs)"), names)

    def run_quietly(command: Sequence[object]) -> None:
        subprocess.run(list(map(str, command)), capture_output=True, check=True)

    with tempfile.TemporaryDirectory() as folder:
        for name, code in (("an empty Python program", ""), ("a loop in Python", "sum(range(10**7))")):
            program = [sys.executable, "-c", code]
            yield from race(
                f"run, {name}",
                "the program alone",
                ["run", "-o", Path(folder) / "trace", "--", *program],
                program,
            )
    for name in ("cupy_science", "llama_decode"):
        trace = TRACES / f"{name}.csv.gz"
        script = [sys.executable, "-c", FIND_PEAK, trace]
        peer = "a script that finds the peak"
        yield from race(f"report, {name}", peer, ["report", trace], script)
        yield from race(f"replay, {name}", peer, ["replay", trace, "--device", settings.device], script)
        yield from race(f"plan, first answer, {name}", peer, ["plan", trace, "--time-limit", 0], script)


def duration_text(seconds: float) -> str:
    scale, unit = next(
        ((s, u) for s, u in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * s >= 1), (1e9, "ns")
    )
    return f"{seconds * scale:.{1 if seconds * scale < 100 else 0}f} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="host", help="such as host, cuda:0 or sycl:0")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument(
        "--seconds", type=float, default=0.1, help="for each side of a row; 0 only shows that it runs"
    )
    parser.add_argument(
        "--only", dest="pattern", default="", help="measure the cases whose names have this text"
    )
    settings = Settings(**vars(parser.parse_args()))

    rows = [row for part in (compiled_rows, sparse_rows, python_rows, command_rows) for row in part(settings)]
    cells = []
    for row in sorted(rows, key=lambda row: -row.ratio):
        ours, theirs = map(duration_text, row.seconds) if row.seconds else ("", "")
        cells.append([row.interface, row.name, ours, f"{row.peer} {theirs}".strip(), f"{row.ratio:.2f}"])
    print_table(
        f"Every interface on {settings.device}", ["Interface", "Case", "Plimsoll", "Peer", "Ratio"], cells
    )


if __name__ == "__main__":
    main()
