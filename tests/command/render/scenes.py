"""Traces of made-up runs with known amounts, written from the description in docs/traces.md."""

import zlib
from collections.abc import Sequence
from pathlib import Path

MIB = 1 << 20
PAGE = 4096
KINDS = {
    "device": 1, "label": 2, "allocate": 3, "free": 4, "failure": 5, "end": 7, "part": 11, "process": 12,
    "fact": 13, "frame": 15, "submit": 17, "copy": 18, "wait": 20, "sample": 24, "notice": 25, "exit": 26,
    "paging": 27,
}  # fmt: skip
FIELDS = [
    "thread",
    "device",
    "stream",
    "address",
    "bytes",
    "alignment",
    "label",
    "arena",
    "memory",
    "on_host",
]
FIELDS += ["stack", "count", "other"]

HOSTILE = "</script><script>window.hit=1</script><!--<img src=x onerror=window.hit=1>"
HOSTILE += "\"'&amp;\u2028\u202e\x1b[2J\x9b{}"
INVALID = b"\xff\xc0\xf0\x9f"


def leb128(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + leb128(value >> 7)


class Process:
    """One part of a trace. Each event comes a microsecond after the last, unless it says otherwise."""

    def __init__(self) -> None:
        self.records = bytearray()
        self.address = 0
        self.time_ns = 0
        self.stack_count = 0

    def add(self, kind: str, text: bytes = b"", after_ns: int = 1000, **numbers: int) -> None:
        difference = numbers.get("address", 0) - self.address
        if KINDS[kind] <= KINDS["exit"]:
            self.address += difference
            self.time_ns += after_ns
        numbers["address"] = 2 * difference if difference >= 0 else -2 * difference - 1
        values = [after_ns, *(numbers.get(name, 0) for name in FIELDS)]
        payload = b"".join(map(leb128, [len(values), *values])) + text
        record = bytes([KINDS[kind]]) + leb128(len(payload)) + payload
        self.records += record + (zlib.crc32(record) & 0xFFFF).to_bytes(2, "little")

    def stack(self, caller: int, function: bytes, line: int) -> int:
        self.stack_count += 1
        self.add("frame", function + b"\tmodel.py", stack=self.stack_count, other=caller, bytes=line)
        return self.stack_count

    def as_part(self, number: int) -> bytes:
        size = (len(self.records) // PAGE + 2) * PAGE
        start = Process()
        start.add("part", after_ns=0, bytes=size, count=number)
        return bytes(start.records + self.records).ljust(size, b"\0")


def write_run(
    path: Path,
    processes: Sequence[Process],
    command: bytes = b"solver",
    rank: int | None = None,
    signal: int = 0,
) -> str:
    runner = Process()
    runner.add("process", command, count=99)
    runner.add("fact", b"OS\tTestOS 1")
    if rank is not None:
        runner.add("fact", b"rank\t%d" % rank)
        runner.add("fact", b"host\tsecret-host")
    runner.add("exit", after_ns=max((process.time_ns for process in processes), default=0), other=signal)
    parts = [process.as_part(number) for number, process in enumerate([runner, *processes])]
    path.write_bytes(b"\x89PLIMSOLL trace\n\x02".ljust(PAGE, b"\0") + b"".join(parts))
    return str(path)


def solver(
    leak_mib: int = 0,
    grid_mib: int = 64,
    name: bytes = b"",
    line_shift: int = 0,
    is_refused: bool = False,
    pid: int = 100,
) -> Process:
    """Keeps a grid and a halo of 8 MiB. Each of its 40 rounds uploads 1 MiB, runs a kernel, waits 2 ms, and
    leaks `leak_mib`. `name` is added to every text."""
    process = Process()
    process.add("process", b"solver" + name, count=pid, other=99)
    process.add("device", b"cuda:0", bytes=1024 * MIB)
    process.add("fact", b"CUDA driver\t13.0" + name)
    process.add("label", b"relax" + name, label=1)
    main = process.stack(0, b"main", 5 + line_shift)
    set_up = process.stack(main, b"set_up", 10 + line_shift)
    grid = process.stack(set_up, b"make_grid" + name, 20 + line_shift)
    halo = process.stack(set_up, b"make_halo", 30 + line_shift)
    step = process.stack(main, b"step" + name, 40 + line_shift)
    process.add("allocate", address=1 << 40, bytes=grid_mib * MIB, stack=grid, other=1)
    process.add("allocate", address=2 << 40, bytes=8 * MIB, stack=halo, other=1)
    for index in range(40):
        if leak_mib:
            process.add("allocate", address=(3 + index) << 40, bytes=leak_mib * MIB, stack=step, other=1)
        process.add(
            "copy", stream=1, address=1 << 40, other=(1 << 30) + index * MIB, bytes=MIB, memory=1, stack=step
        )
        process.add("submit", stream=1, label=1, stack=step, after_ns=20_000_000)
        process.add("wait", after_ns=3_000_000, thread=pid, stream=1, count=2_000_000, other=2 * index + 2)
        process.add("sample", bytes=50 * MIB)
    if is_refused:
        process.add("failure", bytes=512 * MIB, stack=step, other=1, count=1)
    process.add("free", address=2 << 40, bytes=8 * MIB)
    process.add("free", address=1 << 40, bytes=grid_mib * MIB)
    process.add("end")
    return process


def paged_solver() -> Process:
    """Has a budget of 768 MiB. Each of its 10 steps holds four blocks of 256 MiB, and loses 8 ms each as
    one of them goes out and comes back. The copies take 5 ms and 6 ms."""
    process = Process()
    process.add("process", b"solver", count=100, other=99)
    process.add("device", b"cuda:0", bytes=4096 * MIB)
    process.add("fact", b"CUDA driver\t13.0")
    process.add("sample", memory=5, bytes=768 * MIB)
    step = process.stack(0, b"step", 40)
    for _ in range(10):
        for index in range(4):
            if index == 3:
                moved = {"other": 256 * MIB, "address": 256 * MIB}
                process.add("paging", after_ns=9_000_000, count=8_000_000, alignment=5_000_000, **moved)
            process.add(
                "allocate", after_ns=10_000_000, address=(1 + index) << 40, bytes=256 * MIB, stack=step
            )
            process.add("sample", memory=4, bytes=min(index + 1, 3) * 256 * MIB)
        for index in reversed(range(4)):
            if index == 0:
                process.add(
                    "paging", after_ns=9_000_000, count=8_000_000, alignment=6_000_000, bytes=256 * MIB
                )
            process.add("free", after_ns=10_000_000, address=(1 + index) << 40)
    process.add("end")
    return process


def hostile_run(path: Path) -> str:
    name = HOSTILE.encode() + INVALID
    process = solver(leak_mib=4, name=name)
    process.add("notice", name)
    return write_run(path, [process], command=b"solver " + name)
