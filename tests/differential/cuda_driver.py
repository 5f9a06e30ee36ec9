"""The calls of CUDA's driver, or of its stand-in, by which the player queues work."""

import ctypes
import functools


@functools.cache
def library():
    return ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    wide = [ctypes.c_void_p(each) if isinstance(each, int) else each for each in arguments]
    if status := getattr(library(), name)(*wide):
        raise RuntimeError(f"{name} gave {status}")


def made_by(name, *arguments):
    result = ctypes.c_void_p()
    call(name, ctypes.byref(result), *arguments)
    return result.value


def enter_context():
    call("cuInit", 0)
    call("cuCtxSetCurrent", made_by("cuDevicePrimaryCtxRetain", 0))


def make_stream():
    return made_by("cuStreamCreate", 1)


def is_stand_in():
    return hasattr(library(), "cuStandInViolations")


def violations():
    """The races, and the accesses to unmapped memory, that the stand-in has seen since the last call."""
    text = ctypes.create_string_buffer(4096)
    if is_stand_in():
        call("cuStandInViolations", text, len(text))
    return sorted(set(text.value.decode().splitlines()))
