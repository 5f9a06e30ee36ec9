"""Seeded random programs that are correct under the rules of PyTorch's and CuPy's own allocators.

Those rules are that a freed block may serve the next request on the stream that it was made on, and no other
stream before a wait for the whole device; and that a request waits for nothing while there is room.
"""

import random
from dataclasses import dataclass, field

MIB = 1 << 20
STREAMS = 4
"""Stream 0 is the default stream."""
MOST_LIVE_BYTES = 160 * MIB


@dataclass(frozen=True)
class Rules:
    has_record_stream: bool
    """CuPy has none."""
    has_room: bool
    """The budget is far off, so queued work may wait for the program."""
    is_alone: bool = True
    """No other thread runs a program, which could release the caches at any moment."""


@dataclass
class Program:
    steps: list[tuple] = field(default_factory=list)
    """Each is the name of a method of player.Player, and its arguments."""
    reads: list[int] = field(default_factory=list)
    """What each read must see."""


@dataclass
class Block:
    name: int
    home: int
    size: int
    value: int
    readers: set[int] = field(default_factory=set)


class Generator:
    def __init__(self, seed, rules):
        self.random, self.rules, self.program = random.Random(seed), rules, Program()
        self.streams = range(0 if rules.is_alone else 1, STREAMS)
        self.live = []
        self.count = 0
        self.owed = {stream: set() for stream in self.streams}
        """The streams that each must wait for before its next request, as they read a block that it freed."""
        self.held = set()
        """The streams that wait, however indirectly, for the program to open its gate."""

    def emit(self, *step):
        self.program.steps.append(step)

    def any_stream(self):
        return self.random.choice(self.streams)

    def wait(self, waiter, other):
        if waiter != other:
            self.emit("wait", waiter, other)
            if other in self.held:
                self.held.add(waiter)

    def pay_waits(self, stream):
        for other in sorted(self.owed[stream]):
            self.wait(stream, other)
        self.owed[stream].clear()

    def make(self, stream, size):
        self.count += 1
        block = Block(self.count, stream, size, 1 + self.count % 255)
        self.emit("allocate", block.name, stream, size, block.value)
        return block

    def look(self, block, stream):
        self.emit("read", block.name, stream, len(self.program.reads))
        self.program.reads.append(block.value)

    def any_size(self):
        most = self.random.choice([4096, MIB, 8 * MIB, 48 * MIB, 48 * MIB])
        return self.random.randint(max(1, most // 4), most)

    def allocate(self):
        size, stream = self.any_size(), self.any_stream()
        while sum(block.size for block in self.live) + size > MOST_LIVE_BYTES:
            self.drop()
        self.pay_waits(stream)
        self.live.append(self.make(stream, size))

    def read(self):
        block, stream = self.random.choice(self.live), self.any_stream()
        self.wait(stream, block.home)
        if self.random.random() < 0.5:
            self.emit("delay", stream)
        self.look(block, stream)
        block.readers |= {stream} - {block.home}

    def drop(self):
        block = self.live.pop(self.random.randrange(len(self.live)))
        way = self.random.choice(["wait", "wait later", "wait later", "record"])
        if way == "record" and self.rules.has_record_stream:
            for reader in sorted(block.readers):
                self.emit("record_stream", block.name, reader)
        else:
            self.owed[block.home] |= block.readers
            if way == "wait":
                self.pay_waits(block.home)
        on_thread = self.random.random() < 0.2
        self.emit("drop", block.name, self.random.choice([block.home, self.any_stream()]), on_thread)
        # A kernel is often launched just after the last reference to its argument has gone.
        if self.rules.is_alone and way != "record" and self.random.random() < 0.3:
            self.emit("delay", block.home)
            self.look(block, block.home)

    def synchronize(self):
        if (stream := self.any_stream()) not in self.held:
            self.emit("synchronize", stream)

    def release(self):
        if not self.held:
            self.emit("release")

    def gate(self):
        if self.held:
            for stream in self.streams:
                if stream not in self.held:
                    self.emit("synchronize", stream)
            self.emit("open_gate")
            self.held.clear()
        elif self.rules.has_room and self.rules.is_alone:
            self.held.add(stream := self.random.randrange(1, STREAMS))
            self.emit("close_gate", stream)

    def capture(self):
        if self.held or not self.rules.is_alone:
            return
        stream = self.random.randrange(1, STREAMS)
        bystanders = [block for block in self.live if not block.readers][:1]
        self.pay_waits(stream)
        self.emit("begin_capture", stream)
        for _ in range(self.random.randint(1, 3)):
            temporary = self.make(stream, min(self.any_size(), 12 * MIB))
            self.look(temporary, stream)
            self.emit("drop", temporary.name, stream, False)
        for block in bystanders:
            self.live.remove(block)
            self.emit("drop", block.name, stream, False)
        self.emit("end_capture_and_replay", stream)

    def generate(self, length):
        weights = {self.allocate: 30, self.read: 25, self.drop: 25, self.synchronize: 6}
        weights |= {self.gate: 8, self.capture: 3, self.release: 1.5}
        for step in self.random.choices(list(weights), list(weights.values()), k=length):
            (step if self.live else self.allocate)()
        if self.held:
            self.gate()
        while self.live:
            self.drop()
        for stream in self.streams:
            self.emit("synchronize", stream)
        return self.program


def generate(seed, rules, length=200):
    return Generator(seed, rules).generate(length)
