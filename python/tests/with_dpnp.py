"""Exchange with Intel's dpctl and dpnp, on a SYCL device."""

import gc
import random
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dpctl
import dpctl.memory
import dpnp
import numpy as np
import pytest

import plimsoll as pl

COUNT = 1 << 18
ONE_API = 14


def eventually(condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.01)
    return bool(condition())


@pytest.fixture
def sycl() -> Iterator[pl.Device]:
    device = pl.Device.open(dpctl.SyclQueue())
    device.set_budget("64MiB")
    yield device
    assert eventually(lambda: device.holders() == ())


def pointer_of(array: Any) -> int:
    interface = array.__sycl_usm_array_interface__
    return int(interface["data"][0] + interface["offset"] * array.itemsize)


def contents(array: pl.Array) -> Any:
    return array.copy_to(np.empty(array.shape, array.dtype))


def private_queue() -> Any:
    device = dpctl.SyclDevice()
    return dpctl.SyclQueue(dpctl.SyclContext([device]), device)


class OnlyDLPack:
    def __init__(self, array: Any) -> None:
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_queues_pass_both_ways(sycl: pl.Device) -> None:
    assert sycl == pl.Device.open(sycl.name)
    theirs = dpctl.SyclQueue()
    assert sycl.wrap_stream(theirs).sycl_queue == theirs
    stream = sycl.make_stream()
    ours = stream.sycl_queue
    assert ours.is_in_order and sycl.wrap_stream(ours).native == stream.native
    del stream
    ours.submit_barrier().wait()

    private = private_queue()
    assert pl.Device.open(private) != sycl
    with pytest.raises(pl.InvalidArgument, match="another device or context"):
        sycl.wrap_stream(private)
    with pytest.raises(pl.InvalidArgument, match="cannot use a SYCL queue"):
        pl.Device.open("host").wrap_stream(theirs)
    with pytest.raises(TypeError, match="SyclDevice"):
        pl.Device.open(dpctl.SyclDevice())
    assert not hasattr(pl.Array(1, "int32", pl.Device.open("host").make_stream()), "sycl_queue")


@pytest.mark.parametrize("take", [dpnp.from_dlpack, dpnp.asarray])
def test_dpnp_works_in_an_array(sycl: pl.Device, take: Callable[[object], Any]) -> None:
    array = pl.Array.copy_of(np.ones((4, COUNT), "int32"), sycl.make_stream())
    theirs = take(array)
    assert (pointer_of(theirs), theirs.shape, theirs.usm_type) == (array.pointer, (4, COUNT), "device")
    for _ in range(5):
        theirs += theirs
    assert (contents(array) == 32).all()
    del array
    assert sycl.statistics().live_bytes == 16 * COUNT
    theirs += theirs


def test_a_request_waits_for_the_arrays_that_only_dpnps_work_still_holds(sycl: pl.Device) -> None:
    stream = sycl.make_stream()
    for _ in range(4):
        theirs = dpnp.from_dlpack(pl.Array(10 << 20, "int32", stream))
        for _ in range(4):
            theirs += theirs
        del theirs


def test_each_kind_is_its_kind_of_usm(sycl: pl.Device) -> None:
    kinds: dict[pl.MemoryKind, str] = {"device": "device", "pinned": "host", "managed": "shared"}
    for kind, usm_type in kinds.items():
        array = pl.Array.copy_of(np.arange(8, dtype="int32"), sycl.make_stream(), kind=kind)
        assert dpctl.memory.as_usm_memory(array).get_usm_type() == usm_type
        assert pointer_of(dpnp.asarray(array)) == array.pointer
    assert np.from_dlpack(array)[7] == 7


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "complex64"])
def test_shapes_and_types_survive_a_round_trip(sycl: pl.Device, shape: tuple[int, ...], dtype: str) -> None:
    values = np.ones(shape, dtype)
    for take in (dpnp.from_dlpack, dpnp.asarray):
        back = pl.from_dlpack(take(pl.Array.copy_of(values, sycl.make_stream())))
        assert (back.shape, back.dtype) == (shape, dtype) and (contents(back) == values).all()


@pytest.mark.parametrize("offer", [lambda array: array, OnlyDLPack])
def test_an_array_of_dpnps_is_borrowed(sycl: pl.Device, offer: Callable[[Any], Any]) -> None:
    theirs = dpnp.asarray(np.ones((4, COUNT), "int32"))[1:3]
    theirs += theirs
    array = pl.from_dlpack(offer(theirs), sycl.make_stream())
    assert array.pointer == pointer_of(theirs)
    theirs += theirs
    assert (contents(array) == 4).all()
    array.copy_from(np.full((2, COUNT), 7, "int32"))
    assert (dpnp.asnumpy(theirs) == 7).all()
    with pytest.raises(BufferError, match="not C order"):
        pl.from_dlpack(offer(theirs.T))


def test_a_borrowed_array_can_be_dropped_by_dpnps_own_task(sycl: pl.Device) -> None:
    class Lender(OnlyDLPack):
        pass

    for stream in (sycl.make_stream(), sycl.wrap_stream(dpnp.empty(1).sycl_queue)):
        theirs = dpnp.asarray(np.ones(COUNT, "int32"))
        lender = Lender(theirs)
        lender.__sycl_usm_array_interface__ = theirs.__sycl_usm_array_interface__
        is_kept = weakref.ref(lender)
        again = dpnp.asarray(pl.from_dlpack(lender, stream))
        again += again
        del again, lender
        assert eventually(lambda is_kept=is_kept: is_kept() is None)
        assert (dpnp.asnumpy(theirs) == 2).all()


def test_dpctls_memory_is_an_end_of_a_copy(sycl: pl.Device) -> None:
    array = pl.Array.copy_of(np.arange(16, dtype="uint8"), sycl.make_stream())
    for kind in (dpctl.memory.MemoryUSMDevice, dpctl.memory.MemoryUSMShared, dpctl.memory.MemoryUSMHost):
        theirs = array.copy_to(kind(16))
        assert theirs.tobytes() == bytes(range(16))
        assert bytes(contents(pl.Array.copy_of(theirs, pl.Device.open("host").make_stream()))) == bytes(
            range(16)
        )


def test_another_context_needs_the_usm_interface() -> None:
    queue = private_queue()
    device = pl.Device.open(queue)
    array = pl.Array.copy_of(np.arange(8, dtype="int32"), device.wrap_stream(queue))
    with pytest.raises(BufferError, match=r"use dpnp\.asarray"):
        array.__dlpack__()
    theirs = dpnp.asarray(array)
    assert pointer_of(theirs) == array.pointer and theirs.sycl_queue == queue
    assert pl.from_dlpack(theirs).stream.device == device
    with pytest.raises(pl.InvalidArgument, match="another device or context"):
        pl.from_dlpack(theirs, pl.Device.open(dpctl.SyclQueue()).make_stream())


def test_dlpack_orders_the_consumers_queue(sycl: pl.Device) -> None:
    stream = sycl.make_stream()
    array = pl.Array.copy_of(np.ones(COUNT, "int32"), stream)
    assert array.__dlpack_device__() == dpnp.empty(1).__dlpack_device__()
    target = dpnp.asarray(array)
    for _ in range(10):
        target += target
    consumer = dpctl.SyclQueue(property="in_order")
    array.__dlpack__(stream=consumer)
    copied = np.empty(COUNT, "int32")
    consumer.memcpy(copied, target.get_array().usm_data, copied.nbytes)
    assert (copied == 1024).all()
    with pytest.raises(pl.InvalidArgument, match=r"is a dpctl\.SyclQueue"):
        array.__dlpack__(stream=5)
    with pytest.raises(BufferError, match="not on the DLPack device"):
        array.__dlpack__(dl_device=(ONE_API, 99))


def test_a_buffer_has_the_newest_data_whoever_wrote_it(sycl: pl.Device) -> None:
    choose = random.Random(17).choice
    streams = [sycl.make_stream(), sycl.wrap_stream(dpnp.empty(1).sycl_queue)]
    buffer = pl.Buffer.copy_of(np.ones(COUNT, "int32"))
    for step in range(1, 25):
        with buffer.read_write(choose(streams)) as view:
            theirs = choose([dpnp.from_dlpack, dpnp.asarray])(view)
            theirs += theirs
            del theirs
        if step % 8 == 0:
            with buffer.read_host() as view:
                assert (np.asarray(view) == 1 << step).all()
    with buffer.read(streams[0]) as view:
        assert not dpnp.from_dlpack(view).flags.writable and not dpnp.asarray(view).flags.writable
        with pytest.raises(pl.Error, match="is open"):
            buffer.write_host()


def test_a_program_may_end_while_dpnp_holds_its_arrays(python: Callable[..., object]) -> None:
    python(f"""
        import dpnp
        theirs = dpnp.empty({COUNT}, dtype="int32")
        stream = pl.Device.open(theirs.sycl_queue).make_stream()
        for array in pl.from_dlpack(theirs, stream), pl.Array({COUNT}, "int32", stream):
            again = dpnp.from_dlpack(array)
            again += again
    """)


def test_the_manuals_example_runs(python: Callable[..., object]) -> None:
    manual = (Path(__file__).resolve().parents[2] / "docs" / "python.md").read_text()
    python(manual.split("## dpctl and dpnp")[1].split("```python\n")[1].split("```")[0])
