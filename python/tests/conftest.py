import gc
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator

import pytest

import plimsoll as pl


def leak_checked(name: str, budget: str) -> Iterator[pl.Device]:
    """A device whose blocks must all be freed by the end of the test."""
    device = pl.Device.open(name)
    device.set_budget(budget)
    device.trim(wait=True)
    device.reset_peaks()
    yield device
    device.set_pressure_callback(None)
    device.set_spilling(False)
    gc.collect()
    assert device.holders() == ()


@pytest.fixture
def host() -> Iterator[pl.Device]:
    yield from leak_checked("host:0", "16MiB")


@pytest.fixture
def other_host() -> Iterator[pl.Device]:
    yield from leak_checked("host:1", "16MiB")


@pytest.fixture
def cuda(request: pytest.FixtureRequest) -> Iterator[pl.Device]:
    products = {info.name: info.product for info in pl.Device.list().devices}
    is_stand_in = "stand-in" in products.get("cuda:0", "").lower()
    if request.node.get_closest_marker("stand_in") and not is_stand_in:
        pytest.skip("needs the stand-in")
    if request.node.get_closest_marker("gpu") and (is_stand_in or "cuda:0" not in products):
        pytest.skip("lacks its device")
    yield from leak_checked("cuda:0", "16MiB" if is_stand_in else "2GiB")


@pytest.fixture
def python(tmp_path: object) -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs a program in a new interpreter, which must end well and quietly."""

    def run(program: str, **options: object) -> subprocess.CompletedProcess[str]:
        command = [
            sys.executable,
            "-B",
            "-W",
            "ignore:This process",
            "-c",
            "import plimsoll as pl\n" + textwrap.dedent(program),
        ]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=tmp_path, **options)
        assert result.returncode == 0 and not result.stderr, result.stderr
        return result

    return run
