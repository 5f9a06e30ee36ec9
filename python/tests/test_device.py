import pickle
import random
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest

import plimsoll as pl

MIB = 1 << 20


def test_a_refusal_has_its_figures_and_holders(host):
    stream = host.make_stream()
    pointer = host.allocate("10MiB", stream, label="weights")
    assert host.holders() == (pl.Holder("weights", 10 * MIB, 1),)
    assert host.would_fit("6MiB") and not host.would_fit("7MiB")
    with pytest.raises(MemoryError, match="weights") as caught:
        host.allocate(10 * MIB, stream)
    error = pickle.loads(pickle.dumps(caught.value))
    assert type(error) is pl.OutOfMemory and str(error) == str(caught.value)
    assert error.shortage == pl.Shortage(10 * MIB, 16 * MIB, 20 * MIB)
    with pytest.raises(pl.OutOfMemory):
        host.set_budget("8MiB")
    assert host.budget_bytes == 16 * MIB
    host.deallocate(pointer, stream)


@pytest.mark.parametrize(
    ("budget", "expected"), [("8MiB", 8 * MIB), ("1g", 1 << 30), ("20 MB", 20_000_000), (np.int64(MIB), MIB)]
)
def test_a_budget_is_a_number_or_text(host, budget, expected):
    host.set_budget(budget)
    assert host.budget_bytes == pl.parse_size(budget) == expected
    host.set_budget("50%")
    assert host.budget_bytes == host.info.total_bytes // 2


def test_bad_input_is_refused_with_its_cause(host, other_host):
    stream = host.make_stream()
    for call, words in [
        (lambda: host.set_budget("8 furlongs"), "furlongs"),
        (lambda: host.set_budget(-1), "-1"),
        (lambda: host.allocate(1 << 64, stream), "2\\*\\*64"),
        (lambda: host.allocate(1, stream, alignment=3), "alignment 3"),
        (lambda: host.allocate(1, stream, kind="fast"), "pinned"),
        (lambda: host.allocate(1, stream, timeout=float("nan")), "nan"),
        (lambda: other_host.allocate(1, stream), "belongs to host:0"),
        (lambda: other_host.wrap_stream(stream), "belongs to host:0"),
        (lambda: host.wrap_stream(0x1234), "another device"),
    ]:
        with pytest.raises(ValueError, match=words) as caught:
            call()
        assert caught.value.code == pl.ErrorCode.INVALID_ARGUMENT
    for call in (lambda: host.allocate(1.5, stream), lambda: host.allocate(1, 0), lambda: pl.Device("host")):
        with pytest.raises(TypeError):
            call()
    with pytest.raises(pl.Error) as caught:
        pl.Device.open("abacus")
    assert pickle.loads(pickle.dumps(caught.value)).code == pl.ErrorCode.NO_DEVICE


def test_a_bad_free_raises(host):
    stream = host.make_stream()
    pointer = host.allocate(1024, stream)

    def code_of(bad):
        with pytest.raises(pl.Error) as caught:
            host.deallocate(bad, stream)
        return caught.value.code

    assert code_of(pointer + 8) == pl.ErrorCode.INTERIOR_POINTER
    assert code_of(8) == pl.ErrorCode.FOREIGN_POINTER
    host.deallocate(pointer, stream)
    assert code_of(pointer) == pl.ErrorCode.DOUBLE_FREE


def test_handles_of_one_device_share_it(host):
    array = pl.Array(8, "uint8", host.default_stream())
    again = pl.Device.open("host")
    assert again == host and len({again, host}) == 1 and again.statistics().live_bytes == array.nbytes
    assert host.info in pl.Device.list().devices
    with pytest.raises(pl.Error) as caught:
        pl.Device.open("host", budget="1GiB")
    assert caught.value.code == pl.ErrorCode.BUDGET_CONFLICT


def test_a_label_stays_text_even_where_it_is_cut(host):
    arrays = [
        pl.Array(n, "uint8", host.default_stream(), label=text) for n, text in ((2, "{%s}é"), (1, "€" * 999))
    ]
    first, cut = host.holders()
    assert first.label == "{%s}é" and cut.label.startswith("€€€") and len(arrays) == 2


@pytest.mark.parametrize("seed", range(5))
def test_the_statistics_follow_a_model(host, seed):
    chance = random.Random(seed)
    streams = [host.make_stream() for _ in range(3)]
    live, peak = {}, 0
    for _ in range(300):
        if live and chance.random() < 0.45:
            pointer = chance.choice(list(live))
            host.declare_use(pointer, chance.choice(streams))
            host.deallocate(pointer, chance.choice(streams))
            del live[pointer]
        else:
            size = chance.randint(1, chance.choice((4096, 5 * MIB)))
            try:
                live[host.allocate(size, chance.choice(streams))] = size
            except pl.OutOfMemory as error:
                assert (
                    error.shortage.requested_bytes == size and error.shortage.needed_budget_bytes > 16 * MIB
                )
        peak = max(peak, sum(live.values()))
        now = host.statistics()
        assert (now.live_bytes, now.live_blocks, now.peak_live_bytes) == (sum(live.values()), len(live), peak)
        parts = now.live_bytes + now.cached_bytes + now.waiting_bytes + now.stranded_bytes
        assert parts == now.held_bytes <= now.budget_bytes
    for pointer in live:
        host.deallocate(pointer, streams[0])
    held = host.statistics().held_bytes
    assert host.trim(wait=True) == held and host.statistics().held_bytes == 0


def test_blocks_sleep_and_wake(host):
    stream = host.make_stream()
    weights = pl.Array(10 * MIB, "uint8", stream, label="weights")
    weights.copy_from(bytes([7]) * (10 * MIB))
    assert host.sleep("weights") >= 10 * MIB
    assert (host.statistics().held_bytes, host.statistics().sleeping_bytes) == (0, 10 * MIB)
    found = bytearray(10 * MIB)
    with pytest.raises(pl.InvalidArgument, match="asleep"):
        weights.copy_to(found)
    other = pl.Array(10 * MIB, "uint8", stream)
    with pytest.raises(pl.OutOfMemory, match="cannot wake"):
        host.wake(label="weights")
    del other
    host.wake()
    weights.copy_to(found)
    stream.synchronize()
    assert found == bytes([7]) * (10 * MIB)


@pytest.mark.parametrize("name", ["prefetch", "evict"])
def test_prefetch_and_evict_find_the_bytes_of_an_array(host, name):
    stream = host.make_stream()
    move = getattr(stream, name)
    array = pl.Array((4, 64), "float32", stream)

    def view(offset, shape, strides=None):
        fields = {
            "data": (array.pointer + offset, False),
            "shape": shape,
            "strides": strides,
            "typestr": "<f4",
        }
        return type("View", (), {"__cuda_array_interface__": fields})()

    for whole in (array, view(0, (4, 64)), view(768, (4, 64), (-256, 4)), view(252, (4,), (256,))):
        move(whole)
    move(array, 100)
    move(array.pointer, "1KiB")
    for too_long in ((view(4, (4, 64)),), (view(256, (4,), (256,)),), (array.pointer, 1025)):
        with pytest.raises(pl.InvalidArgument, match="within one block"):
            move(*too_long)
    with pytest.raises(pl.InvalidArgument, match="has only 1024 bytes"):
        move(array, 1025)
    with pytest.raises(pl.InvalidArgument, match="needs a size"):
        move(array.pointer)
    with pytest.raises(TypeError, match="not an address"):
        move([1])


def test_the_pressure_callback_can_make_room(host):
    stream = host.make_stream()
    cache = [pl.Array(10 * MIB, "uint8", stream)]
    seen = []
    host.set_pressure_callback(lambda shortage: (seen.append(shortage), cache and cache.pop())[1])
    kept = pl.Array(12 * MIB, "uint8", stream)
    assert seen == [pl.Shortage(kept.nbytes, 16 * MIB, 22 * MIB)]
    with pytest.raises(pl.OutOfMemory):
        host.allocate("12MiB", stream)


def test_a_failing_pressure_callback_is_reported(host, monkeypatch):
    reports = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    host.set_pressure_callback(lambda shortage: 1 / 0)
    stream = host.make_stream()
    kept = pl.Array(10 * MIB, "uint8", stream)
    with pytest.raises(pl.OutOfMemory):
        host.allocate(kept.nbytes, stream)
    assert reports == [ZeroDivisionError]


def test_a_waiting_request_lets_other_threads_run(host):
    stream = host.make_stream()
    pointer = host.allocate("12MiB", stream)
    freeing = threading.Thread(target=lambda: (time.sleep(0.2), host.deallocate(pointer, stream)))
    freeing.start()
    host.deallocate(host.allocate("12MiB", stream, timeout=30), stream)
    freeing.join()


def test_a_reservation_serves_only_those_who_name_it(host, other_host):
    stream = host.make_stream()
    arena = host.reserve("11MiB")
    assert arena.capacity_bytes == host.statistics().reserved_bytes == 12 * MIB
    assert host.would_fit("10MiB", arena=arena) and not host.would_fit("10MiB")
    array = pl.Array(10 * MIB, "uint8", stream, arena=arena)
    assert arena.statistics().live_bytes == array.nbytes
    with pytest.raises(pl.OutOfMemory) as caught:
        host.allocate("4MiB", stream, arena=arena)
    assert caught.value.shortage.budget_bytes == arena.capacity_bytes
    with pytest.raises(pl.InvalidArgument, match="belongs to host:0"):
        other_host.allocate(1, other_host.default_stream(), arena=arena)
    with pytest.raises(pl.OutOfMemory):
        host.reserve("6MiB")

    del arena, caught
    assert not host.would_fit("10MiB")
    del array
    assert host.would_fit("16MiB")


def test_every_request_takes_the_same_options(host):
    stream = host.make_stream()
    for request in (
        host.would_fit,
        partial(host.allocate, stream=stream),
        partial(pl.Array, dtype="int8", stream=stream),
    ):
        for options, words in [
            ({"alignment": 3}, "alignment 3"),
            ({"affinity": "host"}, "for managed memory"),
            ({"affinity": "near"}, "neither"),
            ({"read_mostly": True}, "for managed memory"),
            ({"kind": "pinned", "overflow": True}, "for device memory"),
        ]:
            with pytest.raises(pl.InvalidArgument, match=words):
                request(1, **options)
        for options in ({"colour": "red"}, {"arena": host}, {"label": 7}):
            with pytest.raises(TypeError):
                request(1, **options)
    assert host.would_fit("20MiB", overflow=True)
    array = pl.Array(20 * MIB, "uint8", stream, overflow=True, alignment=MIB)
    assert host.statistics().overflow_bytes == array.nbytes and array.pointer % MIB == 0


def test_a_block_can_be_freed_without_its_stream(host):
    pointer = host.allocate(1024, host.make_stream())
    host.deallocate_after_all(pointer)
    with pytest.raises(pl.Error) as caught:
        host.deallocate_after_all(pointer)
    assert caught.value.code == pl.ErrorCode.DOUBLE_FREE
