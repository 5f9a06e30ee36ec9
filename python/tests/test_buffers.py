import random

import numpy as np
import pytest

import plimsoll as pl

MIB = 1 << 20


@pytest.mark.parametrize("seed", range(4))
def test_buffers_that_spill_follow_a_model(host, other_host, seed):
    chance = random.Random(seed)
    streams = [None, host.make_stream(), host.make_stream(), other_host.make_stream()]
    host.set_budget("4MiB")
    host.set_spilling(True)
    models = [np.full((12, 1 << 15), number, np.int32) for number in range(4)]
    buffers = [pl.Buffer.copy_of(model, label="modelled") for model in models]
    for step in range(120):
        index, stream = chance.randrange(4), chance.choice(streams)
        part = slice(chance.randint(-13, 13), chance.choice((None, chance.randint(-13, 13))))
        model, buffer = models[index][part], buffers[index]
        how = chance.choice(("read", "write", "read_write", "prefetch"))
        view = getattr(buffer, how)(stream, part) if stream else getattr(buffer, how + "_host")(part)
        if how == "prefetch":
            continue
        with view:
            if how != "write":
                assert np.array_equal(chance.choice((np.asarray, np.from_dlpack))(view), model)
            if how != "read":
                model[:] = step
                view.array.copy_from(model)
    assert sum(buffer.statistics().spills for buffer in buffers) > 0
    assert host.statistics().peak_held_bytes <= 4 * MIB


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, lambda view: view.array])
def test_a_view_stays_open_while_an_array_of_it_lives(host, export):
    stream = host.make_stream()
    buffer = pl.Buffer.uninitialized(4, "int8", stream, label="counts")
    with buffer.write(stream) as view:
        kept = export(view)
    with pytest.raises(ValueError, match="closed"):
        np.asarray(view)
    for call, words in (
        (buffer.read_host, r"counts.*test_buffers\.py:\d+"),
        (lambda: buffer.evict(host), "open"),
    ):
        with pytest.raises(pl.Error, match=words) as caught:
            call()
        assert caught.value.code == pl.ErrorCode.VIEW_CONFLICT
    np.asarray(kept)[:] = 7
    del kept
    buffer.evict(host)
    assert host.statistics().live_bytes == 0
    assert np.asarray(buffer.read_host()).tolist() == [7] * 4


def test_an_array_outlives_its_buffer(host):
    values = np.asarray(pl.Buffer.copy_of(np.arange(MIB)).read(host.make_stream()))
    host.trim(wait=True)
    assert values[-1] == MIB - 1 and not values.flags.writeable


def test_only_stale_parts_move_and_strict_ones_only_on_request(host):
    stream = host.make_stream()
    buffer = pl.Buffer.copy_of(np.zeros((8, 16)), strict=True)
    with pytest.raises(pl.Error) as caught:
        buffer.read(stream)
    assert caught.value.code == pl.ErrorCode.IMPLICIT_MOVE
    buffer.prefetch(stream, slice(0, 2))
    buffer.prefetch(stream)
    assert buffer.read(stream).array.shape == (8, 16)
    assert buffer.statistics() == pl.BufferStatistics(moves=2, moved_bytes=buffer.nbytes, spills=0)
    with pytest.raises(ValueError, match="slice"):
        buffer.read(stream, slice(0, 8, 2))
    with pytest.raises(TypeError, match="Stream"):
        buffer.read(None)


def test_pins_and_priorities_choose_what_spills(host):
    stream = host.make_stream()
    host.set_spilling(True)
    pinned, dear, cheap = (pl.Buffer.uninitialized(4 * MIB, "uint8", stream) for _ in range(3))
    pinned.pin()
    pinned.set_priority(-5)
    dear.set_priority(5)
    pl.Array(8 * MIB, "uint8", stream)
    assert [buffer.statistics().spills for buffer in (pinned, dear, cheap)] == [0, 0, 1]
    with pytest.raises(pl.OutOfMemory):
        pl.Array(14 * MIB, "uint8", stream)
    pinned.unpin()
    pl.Array(14 * MIB, "uint8", stream)


def test_spilling_takes_its_options(python):
    python("""
        host, system = pl.Device.open("host", budget="4MiB"), pl.Device.open("system")
        stream = host.make_stream()
        for pinned_bytes, is_pinned in (("8MiB", True), (0, False)):
            host.set_spilling(True, pinned_bytes=pinned_bytes, notice=False)
            buffer = pl.Buffer.uninitialized(4 << 20, "uint8", stream)
            buffer.write(stream).close()
            pl.Array(4 << 20, "uint8", stream)
            assert buffer.statistics().spills == 1
            del buffer
            host.trim(wait=True)  # This also gives back the device's pinned memory, but no other.
            assert (system.statistics().held_bytes == 0) == is_pinned
    """)
