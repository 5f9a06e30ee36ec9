"""Makes the tracer record stacks, and prints for each what Python itself takes it to be."""

import asyncio
import ctypes
import sys
import threading
from collections.abc import Iterator

library = ctypes.CDLL(sys.argv[1])
plugin = ctypes.CDLL(sys.argv[2])
Callback = ctypes.CFUNCTYPE(None, ctypes.c_ulong)
count = 0


def probe() -> None:
    global count
    count += 1
    frame, names = sys._getframe(1), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        names.append(f"{name}@{code.co_filename}:{frame.f_lineno}")
        # The plugin's frames lie between these two.
        if code.co_name == "called_back":
            names.append("call_back")
        frame = frame.f_back
    sys.stdout.buffer.write((" ".join(names) + "\n").encode())
    # ctypes gives up the GIL for this call.
    library.probe(count)


class Größe:
    def __init__(self) -> None:
        probe()

    def __del__(self) -> None:
        probe()


def 生成() -> Iterator[None]:
    yield probe()
    yield probe()


async def coroutine() -> None:
    probe()


def called_back(depth: int) -> None:
    nest(depth)


def nest(depth: int) -> None:
    probe()
    if depth:
        plugin.call_back(Callback(called_back), depth - 1)


# Often enough for the interpreter to specialise the calls.
for _ in range(40):
    Größe()
    list(生成())
nest(3)
asyncio.run(coroutine())
thread = threading.Thread(target=nest, args=(1,))
thread.start()
thread.join()
# Each code object takes the place of the last.
for i in range(200):
    exec(compile("\n" * (i % 3) + "probe()", f"made-{i // 6}-\U0001f600", "exec"))
