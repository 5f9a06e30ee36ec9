"""Writes a trace of version 1, whose format docs/traces.md describes."""

import enum
import zlib
from typing import BinaryIO

_HEADER = b"\x89PLIMSOLL trace\n\x01"
_LONGEST_TEXT_BYTES = 4096


class Kind(enum.IntEnum):
    DEVICE = 1
    ALLOCATE = 3
    FREE = 4
    FAILURE = 5
    END = 7
    FRAME = 15
    SAMPLE = 24


def _append_number(out: bytearray, number: int) -> None:
    if not 0 <= number < 1 << 64:
        raise ValueError("a number is out of range")
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)


class TraceWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._time_ns = 0
        self._address = 0
        file.write(_HEADER)

    def write(
        self,
        kind: Kind,
        *,
        time_ns: int = 0,
        device: int = 0,
        stream: int = 0,
        address: int = 0,
        size: int = 0,
        memory: int = 0,
        stack: int = 0,
        count: int = 0,
        other: int = 0,
        text: str = "",
    ) -> None:
        """A record that is earlier than the last gets the last one's time."""
        elapsed_ns = max(time_ns - self._time_ns, 0)
        step = address - self._address
        self._time_ns += elapsed_ns
        self._address = address
        zigzag = 2 * step if step >= 0 else -2 * step - 1
        numbers = (elapsed_ns, 1, device, stream, zigzag, size, 0, 0, 0, memory, 0, stack, count, other)
        payload = bytearray([len(numbers)])
        for number in numbers:
            _append_number(payload, number)
        payload += text.encode(errors="replace")[:_LONGEST_TEXT_BYTES]
        record = bytearray([kind])
        _append_number(record, len(payload))
        record += payload
        self._file.write(record + (zlib.crc32(record) & 0xFFFF).to_bytes(2, "little"))
