"""Plays programs on one framework, and prints all that they could observe as JSON.

Usage: player.py FRAMEWORK OPTIONS HAS_ROOM SEED..., where OPTIONS are those of `install` as JSON, or null.
"""

import ctypes
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import programs
from cuda_driver import call, enter_context, is_stand_in, made_by, violations
from frameworks import FRAMEWORKS

PATIENCE_S = 3
DELAY_US = 3000
PINNED_BYTES = 1 << 16


class Player:
    def __init__(self, framework):
        self.framework = framework
        self.streams = [0] + [framework.make_stream() for _ in range(programs.STREAMS - 1)]
        self.pinned = made_by("cuMemHostAlloc", PINNED_BYTES, 3)
        self.gate = ctypes.c_uint32.from_address(self.pinned)
        self.gate.value = 0
        self.results = self.pinned + 4
        self.event = made_by("cuEventCreate", 2)
        self.other_thread = ThreadPoolExecutor(1, initializer=enter_context)

    def play(self, program):
        enter_context()
        self.owners, self.ranges, self.misaligned, self.stuck_gates = {}, {}, 0, 0
        ctypes.memset(self.results, 0, 2 * len(program.reads))
        for name, *arguments in program.steps:
            getattr(self, name)(*arguments)
        seen = list(ctypes.string_at(self.results, 2 * len(program.reads)))
        expected = [value for value in program.reads for _ in range(2)]
        return {
            "wrong_reads": sum(one != other for one, other in zip(seen, expected, strict=True)),
            "misaligned": self.misaligned,
            "deadlocks": self.stuck_gates,
        }

    def allocate(self, name, stream, size, value):
        self.framework.use(self.streams[stream])
        self.owners[name], address = self.framework.allocate(size)
        self.misaligned += address % 512 != 0
        # The stand-in really writes, on the processor, and sees a race on any byte.
        size = min(size, 2 * programs.MIB) if is_stand_in() else size
        self.ranges[name] = address, size
        call("cuMemsetD8Async", address, value, size, self.streams[stream])

    def read(self, name, stream, index):
        address, size = self.ranges[name]
        for end, place in enumerate([address, address + size - 1]):
            call("cuMemcpyAsync", self.results + 2 * index + end, place, 1, self.streams[stream])

    def drop(self, name, stream, on_thread):
        def drop():
            self.framework.use(self.streams[stream])
            del self.owners[name]

        if on_thread:
            self.other_thread.submit(drop).result()
        else:
            drop()

    def record_stream(self, name, stream):
        self.framework.record_stream(self.owners[name], self.streams[stream])

    def wait(self, waiter, other):
        call("cuEventRecord", self.event, self.streams[other])
        call("cuStreamWaitEvent", self.streams[waiter], self.event, 0)

    def delay(self, stream):
        """The stand-in's streams are always as late as they can be."""
        if not is_stand_in():
            call("cuLaunchHostFunc", self.streams[stream], ctypes.CDLL(None).usleep, DELAY_US)

    def synchronize(self, stream):
        call("cuStreamSynchronize", self.streams[stream])

    def release(self):
        self.framework.release()

    def close_gate(self, stream):
        self.opening = self.gate.value + 1
        call("cuStreamWaitValue32_v2", self.streams[stream], self.pinned, self.opening, 0)
        self.watchdog = threading.Timer(PATIENCE_S, self.force_gate)
        self.watchdog.start()

    def force_gate(self):
        self.stuck_gates += 1
        self.gate.value = self.opening

    def open_gate(self):
        self.watchdog.cancel()
        self.watchdog.join()
        self.gate.value = self.opening

    def begin_capture(self, stream):
        self.framework.use(self.streams[stream])
        self.framework.begin_capture(self.streams[stream])

    def end_capture_and_replay(self, stream):
        self.framework.use(self.streams[stream])
        self.framework.end_capture_and_replay(self.streams[stream])


def main(name, options, has_room, *seeds):
    enter_context()
    framework = FRAMEWORKS[name](json.loads(options))
    rules = {"has_record_stream": hasattr(framework, "record_stream"), "has_room": json.loads(has_room)}
    players = [Player(framework), Player(framework)]
    observed = {}
    for seed in map(int, seeds):
        program = programs.generate(seed, programs.Rules(**rules))
        observed[f"seed {seed}"] = players[0].play(program) | {"violations": violations()}

    # Two threads at once need twice the room, so the budget of these tests has it.
    pair = [programs.generate(-int(seed), programs.Rules(**rules, is_alone=False)) for seed in seeds[:2]]
    with ThreadPoolExecutor(2) as threads:
        for index, seen in enumerate(list(threads.map(Player.play, players, pair))):
            observed[f"thread {index}"] = seen | {"violations": violations()}
    print(json.dumps(observed))


if __name__ == "__main__":
    main(*sys.argv[1:])
