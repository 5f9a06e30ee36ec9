import ctypes
import gc
import random
import weakref

import numpy as np
import pytest
from support import Legacy, contents_of, flags_of

import plimsoll as pl

TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"


@pytest.mark.parametrize("dtype", TYPES.split())
def test_every_protocol_gives_the_same_elements(host, other_host, dtype):
    chance = random.Random(dtype)
    stream = host.make_stream()
    for _ in range(12):
        shape = tuple(chance.choice((0, 1, 1, 2, 3, 7)) for _ in range(chance.randrange(4)))
        values = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)
        array = pl.Array.copy_of(chance.choice((values, np.array(values, order="F"))), stream)
        assert (array.shape, array.dtype, array.nbytes) == (shape, dtype, values.nbytes)
        for seen in (
            np.asarray(array),
            np.from_dlpack(array),
            np.from_dlpack(Legacy(array)),
            np.from_dlpack(array, copy=True),
            np.asarray(pl.from_dlpack(values)),
            np.asarray(pl.from_dlpack(Legacy(values))),
            np.asarray(pl.Array.copy_of(array, other_host.make_stream())),
            array.copy_to(np.empty_like(values)),
        ):
            np.testing.assert_array_equal(seen, values, strict=True)


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, lambda array: np.from_dlpack(Legacy(array))])
def test_the_memory_lasts_as_long_as_any_user(host, export):
    array = pl.Array.copy_of(np.arange(1 << 20), host.make_stream())
    pointer = array.pointer
    tail = export(array)[-3:]
    del array
    gc.collect()
    host.trim(wait=True)
    assert tail.ctypes.data == pointer + 8 * ((1 << 20) - 3) and tail[-1] == (1 << 20) - 1
    assert host.statistics().live_blocks == 1
    del tail
    assert host.statistics().live_blocks == 0


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_frees_the_memory(host, max_version):
    capsule = pl.Array(4, "int8", host.make_stream()).__dlpack__(max_version=max_version)
    assert ('"dltensor_versioned"' if max_version else '"dltensor"') in repr(capsule)
    assert host.statistics().live_blocks == 1
    del capsule
    assert host.statistics().live_blocks == 0


def test_a_finalizer_in_the_same_cycle_still_finds_the_memory(host):
    seen = []

    class Owner:
        def __del__(self):
            seen.append((host.statistics().live_blocks, np.asarray(self.array).tolist()))

    array = pl.Array.copy_of(b"ab", host.make_stream())
    owner = Owner()
    owner.array, owner.cycle = array, owner
    del owner, array
    gc.collect()
    assert seen == [(1, [97, 98])]


def test_an_import_shares_and_keeps_its_source():
    values = np.arange(6.0)
    source = weakref.ref(values)
    array = pl.from_dlpack(values[2:])
    array.copy_from(np.zeros(4))
    assert values.tolist() == [0, 1, 0, 0, 0, 0] and array.stream is None
    del values
    again = np.from_dlpack(array)
    del array
    assert source() is not None
    del again
    assert source() is None


def test_a_shape_that_was_seen_before_is_checked_again(host):
    class Length:
        value = 2

        def __index__(self):
            return self.value

    stream, length = host.make_stream(), Length()
    assert pl.Array((2, 3), "int8", stream).shape == pl.Array((length, 3), "int8", stream).shape == (2, 3)
    length.value = 5
    assert pl.Array((length, 3), "int8", stream).shape == (5, 3)
    assert pl.Array(iter([np.array(2), 3]), np.dtype("f4"), stream).nbytes == 24
    with pytest.raises(TypeError, match="float"):
        pl.Array((2.0, 3), "int8", stream)
    with pytest.raises(ValueError, match="none of"):
        pl.Array((2, 3), ["int8"], stream)


def test_a_copy_has_its_own_memory_and_lets_its_source_go(host):
    class Named(pl.Array):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            self.name = "own"

    stream, source = host.make_stream(), bytearray(b"ab")
    arrays = [kind.copy_of(source, stream, label="copy") for kind in (pl.Array, Named)]
    source[:] = b"longer"
    assert [np.asarray(array).tobytes() for array in arrays] == [b"ab", b"ab"]
    assert arrays[1].name == "own" and host.holders() == (pl.Holder("copy", 4, 2),)
    assert np.asarray(pl.Array.copy_of(b"read-only", stream)).flags.writeable
    with pytest.raises(TypeError, match="NoneType"):
        pl.Array.copy_of(None, stream)


def test_read_only_memory_stays_read_only():
    values = np.arange(3)
    values.flags.writeable = False
    array = pl.from_dlpack(values)
    assert not np.asarray(array).flags.writeable and not np.from_dlpack(array).flags.writeable
    assert flags_of(array.__dlpack__(max_version=(1, 0))) == 1
    assert flags_of(array.__dlpack__(max_version=(1, 0), copy=True)) == 2
    with pytest.raises(BufferError, match="read-only"):
        array.__dlpack__()
    with pytest.raises(ValueError, match="read-only"):
        array.copy_from(np.arange(3))


def test_a_type_that_numpy_lacks_goes_through_dlpack(host):
    array = pl.Array((2, 3), "torch.bfloat16", host.make_stream())
    again = pl.from_dlpack(array)
    assert (again.dtype, again.nbytes, again.pointer) == ("bfloat16", 12, array.pointer)
    with pytest.raises(TypeError, match="DLPack"):
        np.asarray(array)


def test_what_cannot_be_done_is_refused_and_leaks_nothing(host):
    stream = host.make_stream()
    array = pl.Array((2, 3), np.float32, stream)
    square = np.zeros((3, 3), np.float32)
    source = weakref.ref(square)
    for error, words, call in [
        (ValueError, "negative", lambda: pl.Array((2, -1), "int8", stream)),
        (ValueError, "2\\*\\*63", lambda: pl.Array((0, 1 << 40, 1 << 40), "int8", stream)),
        (MemoryError, "budget", lambda: pl.Array(1 << 40, "int8", stream)),
        (ValueError, "float32", lambda: pl.Array(1, "quad", stream)),
        (ValueError, "raw", lambda: pl.Array(1, "int8", host.raw_stream(0))),
        (
            ValueError,
            r"float32\[3, 3\] cannot be copied to float32\[2, 3\]",
            lambda: array.copy_from(source()),
        ),
        (ValueError, "float64", lambda: array.copy_from(np.zeros((2, 3)))),
        (TypeError, "list", lambda: array.copy_from([1, 2])),
        (BufferError, "C order", lambda: array.copy_to(np.zeros((3, 2), np.float32).T)),
        (BufferError, "C order", lambda: pl.from_dlpack(source().T)),
        (BufferError, ">", lambda: pl.Array.copy_of(np.zeros(1, ">f4"), stream)),
        (BufferError, "only to the host", lambda: array.__dlpack__(dl_device=(2, 0))),
        (ValueError, "no stream", lambda: array.__dlpack__(stream=7)),
        (TypeError, "DLPack", lambda: pl.from_dlpack(b"")),
    ]:
        with pytest.raises(error, match=words):
            call()
    del square
    assert source() is None and not hasattr(array, "__cuda_array_interface__")


def test_a_capsule_is_taken_once_and_only_in_a_known_version(host):
    class Given:
        def __init__(self):
            self.capsule = pl.Array(1, "int8", host.make_stream()).__dlpack__(max_version=(1, 0))

        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **options):
            return self.capsule

    twice, future = Given(), Given()
    pl.from_dlpack(twice)
    with pytest.raises(BufferError, match="unused"):
        pl.from_dlpack(twice)
    ctypes.c_uint32.from_address(contents_of(future.capsule)).value = 2
    with pytest.raises(BufferError, match="version"):
        pl.from_dlpack(future)
    assert host.statistics().live_blocks == 0
