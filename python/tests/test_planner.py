import itertools
import random
import signal
import time

import pytest

import plimsoll as pl


def random_buffers(seed, count):
    chance = random.Random(seed)
    starts = [chance.randrange(count) for _ in range(count)]
    return [
        pl.PlanBuffer(
            (start, start + chance.randint(1, count // 2)), chance.randint(1, 999), chance.choice((1, 8, 24))
        )
        for start in starts
    ]


@pytest.mark.parametrize("seed", range(10))
def test_plans_are_valid_and_repeatable(seed):
    buffers = random_buffers(seed, 20)
    plan = pl.make_plan(iter(buffers), work_limit=2000, seed=seed)
    assert plan == pl.make_plan(buffers, work_limit=2000, seed=seed, thread_count=1)
    placed = list(zip(buffers, plan.offsets, strict=True))
    assert all(offset % buffer.alignment == 0 for buffer, offset in placed)
    for (a, at_a), (b, at_b) in itertools.combinations(placed, 2):
        if a.lifetime[0] < b.lifetime[1] and b.lifetime[0] < a.lifetime[1]:
            assert at_a + a.bytes <= at_b or at_b + b.bytes <= at_a
    assert (
        plan.lower_bound_bytes <= plan.peak_bytes == max(offset + buffer.bytes for buffer, offset in placed)
    )
    assert pl.check_plan(buffers, plan.offsets) is None
    assert pl.check_plan(buffers, plan.offsets, capacity_bytes=plan.peak_bytes - 1)


def test_gaps_pins_and_capacity():
    buffers = [pl.PlanBuffer((0, 9), "1KiB", gaps=[(3, 6)], pinned_offset=8), pl.PlanBuffer((3, 6), 1030)]
    plan = pl.make_plan(buffers)
    assert (plan.offsets[0], plan.peak_bytes, plan.is_optimal, plan.fits) == (8, 1032, True, True)
    assert pl.make_plan(buffers, capacity_bytes="1KiB").fits is False
    for bad in (pl.PlanBuffer((2, 1), 1), pl.PlanBuffer((0, 1), -1), pl.PlanBuffer((0, 1 << 63), 1)):
        with pytest.raises(pl.InvalidArgument, match="buffer 2"):
            pl.make_plan([*buffers, bad])


def test_a_long_search_ends_on_request_and_on_a_signal():
    buffers = random_buffers(1, 600)
    start = time.monotonic()
    seen = []
    plan = pl.make_plan(buffers, time_limit=60, progress=lambda now: seen.append(now) or False)
    assert not plan.is_optimal and plan.peak_bytes <= seen[0].peak_bytes

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    with pytest.raises(KeyboardInterrupt):
        pl.make_plan(buffers, time_limit=60, thread_count=1)
    signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - start < 30
