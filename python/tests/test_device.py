import pickle

import plimsoll as pl
import pytest

MIB = 1 << 20


@pytest.fixture
def device() -> pl.Device:
    device = pl.Device.open("host")
    device.set_budget("16MiB")
    return device


def test_a_refusal_has_its_figures_and_holders(device: pl.Device) -> None:
    stream = device.make_stream()
    pointer = device.allocate("10MiB", stream, label="weights")
    assert device.holders() == (pl.Holder("weights", 10 * MIB, 1),)
    with pytest.raises(MemoryError, match="weights") as caught:
        device.allocate(10 * MIB, stream)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.shortage == pl.Shortage(10 * MIB, 16 * MIB, 20 * MIB)
    device.deallocate(pointer, stream)
    with pytest.raises(pl.Error) as misuse:
        device.deallocate(pointer, stream)
    assert misuse.value.code == pl.ErrorCode.DOUBLE_FREE
    assert device.statistics().live_bytes == 0
