"""Turns PyTorch's memory snapshots into traces, which the command then reads in their place."""

import contextlib
import gzip
import heapq
import io
import os
import pickle
import resource
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from ._errors import InvalidArgument
from ._sizes import format_size
from ._trace_writer import Kind, TraceWriter

LARGEST_BYTES = 2 << 30
_MOST_DEVICES = 256
_DEEPEST_STACK = 128
# These three are from src/support/trace: the traits of a CUDA device, Gauge::heap_held and Refuser::driver.
_CUDA_TRAITS, _HELD, _DRIVER = 31, 4, 1
_SEGMENT_SIGNS = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}

Entry = dict[str, Any]


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str, /) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {f'{module}.{name}'[:100]!r}, and a snapshot has only data")


def _whole(value: object) -> int:
    if not isinstance(value, int) or value < 0:
        raise ValueError(
            f"it has a value of type {type(value).__name__} where a size or an address should be"
        )
    return value


class _Stacks:
    """Numbers the stacks of Python frames. Entries of a snapshot share their lists of frames."""

    def __init__(self, writer: TraceWriter) -> None:
        self._writer = writer
        self._by_list: dict[int, int] = {}
        self._by_frame: dict[tuple[int, str, int], int] = {}

    def number_of(self, frames: list[Entry] | None) -> int:
        if not frames:
            return 0
        if id(frames) not in self._by_list:
            self._by_list[id(frames)] = self._define(frames)
        return self._by_list[id(frames)]

    def _define(self, frames: list[Entry]) -> int:
        kept = [each for each in frames if each["filename"].endswith((".py", ">"))]
        # The backward pass has no Python frame, but its operators tell where it is.
        kept = kept or [each for each in frames if "Backward" in each["name"]][-1:]
        stack = 0
        for frame in reversed(kept[:_DEEPEST_STACK]):
            text = frame["name"][:2000].replace("\t", " ") + "\t" + frame["filename"][:2000]
            key = (stack, text, _whole(frame["line"]))
            if key not in self._by_frame:
                self._by_frame[key] = len(self._by_frame) + 1
                self._writer.write(Kind.FRAME, stack=self._by_frame[key], other=stack, size=key[2], text=text)
            stack = self._by_frame[key]
        return stack


def _blocks_at_end(segments: list[Entry]) -> dict[int, Entry]:
    blocks = {}
    for segment in segments:
        address = _whole(segment["address"])
        for block in segment["blocks"]:
            if block["state"] != "inactive":
                size = block.get("requested_size") or block["size"]
                blocks[address] = {"size": size, "stream": segment["stream"], "frames": block.get("frames")}
            address += _whole(block["size"])
    return blocks


def _with_start(segments: list[Entry], history: list[Entry]) -> Iterator[Entry]:
    """A history has only the last entries, so what it began with is found by undoing them."""
    blocks = _blocks_at_end(segments)
    held_bytes = sum(_whole(segment["total_size"]) for segment in segments)
    for entry in reversed(history):
        if entry["action"] == "alloc":
            blocks.pop(_whole(entry["addr"]), None)
        elif entry["action"] == "free_completed":
            blocks[_whole(entry["addr"])] = {"size": entry["size"], "stream": entry["stream"]}
        elif entry["action"] in _SEGMENT_SIGNS:
            held_bytes -= _SEGMENT_SIGNS[entry["action"]] * _whole(entry["size"])
    yield {"action": "segment_alloc", "size": max(held_bytes, 0)}
    for address, block in blocks.items():
        yield block | {"action": "alloc", "addr": address}
    yield from history


def _write_snapshot(snapshot: Any, file: BinaryIO) -> None:
    if not isinstance(snapshot, dict) or "segments" not in snapshot:
        raise ValueError("it has no segments")
    histories = list(snapshot.get("device_traces", []))
    segments: dict[int, list[Entry]] = {device: [] for device, history in enumerate(histories) if history}
    for segment in snapshot["segments"]:
        segments.setdefault(_whole(segment.get("device", 0)), []).append(segment)
    if len(segments) > _MOST_DEVICES:
        raise ValueError(f"it has more than {_MOST_DEVICES} devices")

    def entries_of(device: int) -> Iterator[tuple[int, int, Entry]]:
        history = histories[device] if device < len(histories) else []
        for entry in _with_start(segments[device], history):
            yield 1000 * _whole(entry.get("time_us", 0)), device, entry

    writer = TraceWriter(file)
    stacks = _Stacks(writer)
    held_bytes = dict.fromkeys(segments, 0)
    start_ns = 0
    for device in segments:
        writer.write(Kind.DEVICE, device=device, memory=_CUDA_TRAITS, text=f"cuda:{device}")
    for clock_ns, device, entry in heapq.merge(*map(entries_of, segments), key=lambda each: each[0]):
        start_ns = start_ns or clock_ns
        time_ns, action = clock_ns - start_ns, entry["action"]
        if action in _SEGMENT_SIGNS:
            held_bytes[device] = max(held_bytes[device] + _SEGMENT_SIGNS[action] * _whole(entry["size"]), 0)
            writer.write(Kind.SAMPLE, time_ns=time_ns, device=device, memory=_HELD, size=held_bytes[device])
        elif kind := {"alloc": Kind.ALLOCATE, "free_completed": Kind.FREE, "oom": Kind.FAILURE}.get(action):
            writer.write(
                kind,
                time_ns=time_ns,
                device=device,
                stream=_whole(entry["stream"]) + 1,
                address=0 if kind == Kind.FAILURE else _whole(entry["addr"]),
                size=_whole(entry["size"]),
                stack=0 if kind == Kind.FREE else stacks.number_of(entry.get("frames")),
                count=_DRIVER if kind == Kind.FAILURE else 0,
            )
    writer.write(Kind.END)


def _load(data: bytes) -> Any:
    # One damaged index makes the unpickler clear a table of gigabytes. Sound data needs far less.
    before = resource.getrlimit(resource.RLIMIT_AS)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limit_bytes = used_bytes + (256 << 20) + 64 * len(data)
    if before[0] == resource.RLIM_INFINITY or limit_bytes < before[0]:
        resource.setrlimit(resource.RLIMIT_AS, (limit_bytes, before[1]))
    try:
        return _DataUnpickler(io.BytesIO(data)).load()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def _open(path: str) -> gzip.GzipFile | io.BufferedReader:
    with open(path, "rb") as file:
        is_compressed = file.read(2) == b"\x1f\x8b"
    return gzip.GzipFile(path) if is_compressed else open(path, "rb")


def is_pickle(path: str) -> bool:
    """The command tells what is wrong with any other file. It uses the same test."""
    if not os.path.isfile(path):
        return False
    try:
        with _open(path) as file:
            return b"\x80\x02" <= file.read(2) <= b"\x80\x05"
    except (OSError, EOFError, zlib.error):
        return False


def _convert(path: str, trace: BinaryIO) -> None:
    try:
        with _open(path) as file:
            # A compressed file tells its size only as it is read.
            data = file.read(LARGEST_BYTES + 1) if os.path.getsize(path) <= LARGEST_BYTES else None
        if data is None or len(data) > LARGEST_BYTES:
            limit = format_size(LARGEST_BYTES)
            raise InvalidArgument(f"{path}: the snapshot is larger than {limit}: lower PyTorch's max_entries")
        _write_snapshot(_load(data), trace)
    except InvalidArgument:
        raise
    except Exception as error:
        # A damaged pickle raises errors of any kind.
        reason = (
            f"an entry has no {error}" if isinstance(error, KeyError) else str(error) or type(error).__name__
        )
        raise InvalidArgument(
            f"{path}: this is not a whole memory snapshot of PyTorch's: {reason}"
        ) from error


@contextlib.contextmanager
def converted(words: Iterable[str]) -> Iterator[dict[str, str]]:
    """Converts the snapshots that a command line names, and gives the variables that lead to their traces.

    It briefly limits the memory of the whole process, so only the command's own process may call it.
    """
    variables = {}
    with contextlib.ExitStack() as files:
        for path in filter(is_pickle, (word.removeprefix("--compare=") for word in words)):
            trace = files.enter_context(tempfile.TemporaryFile())
            _convert(path, trace)
            trace.flush()
            os.set_inheritable(trace.fileno(), True)
            status = os.stat(path)
            variables[f"PLIMSOLL_SNAPSHOT_{status.st_dev}_{status.st_ino}"] = (
                f"/proc/self/fd/{trace.fileno()}"
            )
        yield variables
