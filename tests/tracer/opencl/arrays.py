"""Adds arrays with PyOpenCL. With an argument, it keeps the result of every round."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array


def main() -> None:
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    ones = pyopencl.array.to_device(queue, np.ones(2**18, dtype=np.float32))
    total = ones
    kept = []
    for _ in range(40):
        total = total + ones
        queue.finish()
        if len(sys.argv) > 1:
            kept.append(total)
    print(int(total.get()[-1]))


main()
