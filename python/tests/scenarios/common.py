import plimsoll

MIB = 1 << 20
GIB = 1 << 30
LONG_CYCLES = 400_000_000
"""Keeps a stream busy for about 0.2 s, which is long enough for the host to queue a race."""


def gpu() -> plimsoll.Device:
    return plimsoll.Device.open("cuda:0")


def held_by(label: str) -> int:
    return sum(holder.live_bytes for holder in gpu().holders() if holder.label == label)
