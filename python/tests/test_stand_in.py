"""Stream order across the protocols. The stand-in runs work only when it is waited for, so a missing wait
shows as wrong data."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest

import plimsoll as pl

pytestmark = pytest.mark.stand_in
SIZE = 2 << 20


class Library:
    """Another user of the driver."""

    def __init__(self):
        self.driver = ctypes.CDLL("libcuda.so.1")
        context = ctypes.c_void_p()
        assert self.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
        self.call("cuCtxSetCurrent", context.value)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*map(ctypes.c_void_p, arguments)) == 0

    def make_stream(self):
        handle = ctypes.c_void_p()
        self.call("cuStreamCreate", ctypes.addressof(handle), 1)
        return handle.value

    def fill(self, pointer, value, stream):
        self.call("cuMemsetD8Async", pointer, value, SIZE, stream)

    def finish(self, stream):
        self.call("cuStreamSynchronize", stream)


@pytest.fixture
def library(cuda):
    return Library()


def peek(pointer):
    """The stand-in's memory is the host's, so a test can look without waiting."""
    return ctypes.c_uint8.from_address(pointer).value


def filled_later(library, device, value):
    array = pl.Array.copy_of(bytes(SIZE), device.make_stream())
    library.fill(array.pointer, value, array.stream.native)
    assert peek(array.pointer) == 0
    return array


@pytest.mark.parametrize("consumer", [None, 1, 2, "foreign", "known"])
def test_the_consumers_stream_waits_for_the_array(cuda, library, consumer):
    known = cuda.make_stream()
    number = {"foreign": library.make_stream(), "known": known.native}.get(consumer, consumer)
    array = filled_later(library, cuda, 7)
    assert array.__dlpack_device__() == (2, 0)
    array.__dlpack__(stream=number)
    assert peek(array.pointer) == 0
    library.finish(number or 1)
    assert peek(array.pointer) == 7


def test_minus_one_orders_nothing_and_zero_is_refused(cuda, library):
    array = filled_later(library, cuda, 7)
    array.__dlpack__(stream=-1)
    library.finish(1)
    assert peek(array.pointer) == 0
    for number in (0, -2):
        with pytest.raises(ValueError, match="no stream"):
            array.__dlpack__(stream=number)


@pytest.mark.parametrize("source", ["array", "view"])
@pytest.mark.parametrize("route", ["legacy", "known", "destroyed", "unordered", "interface", "declared"])
def test_memory_is_not_reused_under_the_consumers_work(cuda, library, source, route):
    cuda.set_budget(SIZE)
    stream, known = cuda.make_stream(), cuda.make_stream()
    theirs = {"legacy": 1, "known": known.native, "declared": known.native}.get(
        route
    ) or library.make_stream()
    if source == "array":
        array = pl.Array(SIZE, "uint8", stream)
    else:
        array = pl.Buffer.uninitialized(SIZE, "uint8", stream).write(stream).array
    if route == "interface":
        assert array.__cuda_array_interface__["stream"] == stream.native
    elif route == "declared":
        array.declare_use(known)
    else:
        array.__dlpack__(stream=-1 if route == "unordered" else theirs)
    library.fill(array.pointer, 1, theirs)
    if route == "destroyed":
        library.call("cuStreamDestroy_v2", theirs)
    del array
    successor = pl.Array.copy_of(bytes([2]) * SIZE, stream)
    cuda.synchronize()
    assert peek(successor.pointer) == 2


@pytest.mark.parametrize("is_known", [False, True])
def test_a_copy_follows_the_consumers_work(cuda, library, is_known):
    array = pl.Array.copy_of(bytes(SIZE), cuda.make_stream())
    theirs = 1 if is_known else library.make_stream()
    array.__dlpack__(stream=theirs)
    library.fill(array.pointer, 9, theirs)
    assert array.copy_to(bytearray(SIZE))[0] == 9


def test_a_copy_between_arrays_does_not_block_and_is_ordered_both_ways(cuda, library):
    source = filled_later(library, cuda, 3)
    target = pl.Array.copy_of(source, cuda.make_stream())
    assert peek(source.pointer) == 0
    library.fill(source.pointer, 4, source.stream.native)
    source.stream.synchronize()
    assert target.copy_to(bytearray(SIZE))[0] == 3


def test_an_import_names_its_stream_to_the_producer(cuda, library):
    for stream in (cuda.make_stream(), None):
        source = filled_later(library, cuda, 5)
        imported = pl.from_dlpack(source, stream)
        assert imported.pointer == source.pointer and peek(source.pointer) == 0
        imported.stream.synchronize()
        assert peek(source.pointer) == 5
    with pytest.raises(ValueError, match="on cuda:0, and the stream on cuda:1"):
        pl.from_dlpack(source, pl.Device.open("cuda:1").make_stream())


def test_an_import_goes_back_only_after_its_work(cuda, library):
    source = pl.Array.copy_of(bytes(SIZE), cuda.make_stream())
    imported = pl.from_dlpack(source, cuda.make_stream())
    library.fill(imported.pointer, 6, imported.stream.native)
    del imported
    assert peek(source.pointer) == 6


def test_drops_during_a_capture_neither_ruin_it_nor_leak(cuda, library):
    stream = cuda.make_stream()
    source = pl.Array(SIZE, "uint8", cuda.make_stream())
    imported = pl.from_dlpack(source, stream)
    library.fill(imported.pointer, 6, stream.native)
    view = pl.Buffer.uninitialized(SIZE, "uint8", source.stream).write(source.stream)
    assert view.array.__cuda_array_interface__
    graph = ctypes.c_void_p()
    library.call("cuStreamBeginCapture_v2", stream.native, 0)
    del imported, view
    library.call("cuStreamEndCapture", stream.native, ctypes.addressof(graph))
    library.call("cuGraphDestroy", graph.value)
    assert peek(source.pointer) == 6 and cuda.statistics().live_blocks == 1


def test_a_source_with_only_the_cuda_array_interface_is_waited_for(cuda, library):
    source = filled_later(library, cuda, 8)
    interface = {"version": 3, "shape": (SIZE,), "typestr": "|u1", "strides": None}
    interface |= {"data": (source.pointer, False), "stream": source.stream.native}
    foreign = type("Foreign", (), {"__cuda_array_interface__": interface})()
    assert peek(pl.Array.copy_of(foreign, cuda.make_stream()).pointer) == 8
    assert source.__cuda_array_interface__ == interface


def test_the_host_gets_device_memory_only_as_a_copy(cuda, library):
    array = filled_later(library, cuda, 7)
    with pytest.raises(TypeError, match="copy_to"):
        np.asarray(array)
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)
    assert np.from_dlpack(array, device="cpu")[-1] == 7
    assert np.asarray(pl.Buffer.copy_of(array).read_host())[-1] == 7


@pytest.mark.parametrize(("kind", "place"), [("pinned", (3, 0)), ("managed", (13, 0))])
@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_the_host_waits_for_memory_that_it_can_reach(cuda, library, kind, place, export):
    array = pl.Array(SIZE, "uint8", cuda.make_stream(), kind=kind)
    ctypes.memset(array.pointer, 0, 1)
    library.fill(array.pointer, 7, array.stream.native)
    assert array.__dlpack_device__() == place and export(array)[0] == 7


def test_a_wrapped_stream_is_kept_alive_until_its_last_array_is_freed(cuda, library):
    events = []

    class Theirs:
        ptr = library.make_stream()

        def __del__(self):
            events.append(cuda.statistics().live_blocks)
            library.call("cuStreamDestroy_v2", self.ptr)

    capsule = pl.Array(1, "int8", cuda.wrap_stream(Theirs())).__dlpack__()
    assert events == []
    del capsule
    assert events == [0]
    with pytest.raises(ValueError, match="per-thread"):
        pl.Array(1, "int8", cuda.wrap_stream(2))


def test_exit_and_fork_make_no_forbidden_call(cuda, python):
    python("""
        import os, sys
        stream = pl.Device.open("cuda:0").make_stream()
        array = pl.Array(8, "int8", stream)
        kept = array.__cuda_array_interface__, pl.from_dlpack(array), pl.Buffer.copy_of(b"x").read(stream)
        if os.fork() == 0:
            sys.exit(0)
        assert os.wait()[1] == 0
    """)


def test_peers_are_cards_of_one_driver(cuda, host):
    assert cuda.enable_peer_access(pl.Device.open("cuda:1")) and not cuda.enable_peer_access(host)


@pytest.mark.parametrize("cards", [1, 2])
def test_cupys_blocks_come_from_its_current_card_and_go_with_their_owner(cuda, cards):
    devices, current = [cuda, pl.Device.open("cuda:1")][:cards], [0]
    like_cupy = SimpleNamespace(
        runtime=SimpleNamespace(getDevice=lambda: current[0], getDeviceCount=lambda: cards),
        get_current_stream=lambda index: SimpleNamespace(ptr=0),
        Stream=lambda: SimpleNamespace(ptr=0),
        UnownedMemory=lambda ptr, size, owner, index: SimpleNamespace(size=size, owner=owner, index=index),
        MemoryPointer=lambda memory, offset: memory,
    )
    allocate = pl._core.cupy_allocator(like_cupy, lambda index: devices[index]._core, print, False).allocate
    for index in [*range(cards)] * 2:
        current[0] = index
        memory = allocate(1000)
        assert (memory.size, memory.index) == (1000, index)
        assert devices[index].holders() == (pl.Holder("cupy", 1000, 1),)
        del memory
        assert devices[index].holders() == ()


def test_another_process_reaches_a_block_in_moved_pages_from_either_card(cuda, python):
    stream = cuda.make_stream()
    blocks = [cuda.allocate(4 << 20, stream) for _ in range(4)]
    for block in blocks[::2]:
        cuda.deallocate(block, stream)
    moved = cuda.allocate(7 << 20, stream)
    ctypes.memset(moved, 5, 7 << 20)
    exported = pl._core.export_block(cuda._core, moved + 3)
    with pytest.raises(pl.Error, match="the process that exported it"):
        pl._core.import_block(cuda._core, exported)
    importing = f"pl._core.import_block(pl.Device.open('cuda:0')._core, {exported!r})"
    python(f"""
        import ctypes
        block = {importing}
        assert ctypes.string_at(block.address(), (7 << 20) - 3) == bytes([5]) * ((7 << 20) - 3)
        driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 1) == 0
        assert driver.cuCtxSetCurrent(context) == 0
        start = ctypes.c_void_p(block.address())
        assert driver.cuMemsetD8Async(start, 6, ctypes.c_size_t(1), None) == driver.cuCtxSynchronize() == 0
    """)
    assert ctypes.string_at(moved, 5) == bytes([5, 5, 5, 6, 5])

    for block in [moved, *blocks[1::2]]:
        cuda.deallocate(block, stream)
    cuda.trim(wait=True)
    python(f"""
        import pytest
        with pytest.raises(pl.Error, match="has freed the block"):
            {importing}
    """)


def test_a_handle_of_a_process_that_has_ended_says_so(cuda, python):
    exporter = python("""
        device = pl.Device.open("cuda:0")
        print(pl._core.export_block(device._core, device.allocate(1, device.make_stream())).hex())
    """)
    with pytest.raises(pl.Error, match="it has ended"):
        pl._core.import_block(cuda._core, bytes.fromhex(exporter.stdout))
