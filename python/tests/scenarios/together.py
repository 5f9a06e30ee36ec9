import contextlib
import io
from pathlib import Path

import cupy
import numpy
import pytest
import torch
from common import GIB, LONG_CYCLES, MIB, gpu
from numba import cuda

import plimsoll


def _install_all() -> None:
    plimsoll.torch.install()
    plimsoll.cupy.install(budget="1GiB")
    plimsoll.numba.install(budget=GIB)


def each_takes_most_of_the_budget_in_turn() -> None:
    _install_all()
    count = GIB * 7 // 10
    for turn in range(1, 5):
        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.full((count,), turn, dtype=torch.uint8, device="cuda")
            torch.cuda._sleep(LONG_CYCLES // 4)
            largest = tensor.max()
            del tensor
        with cupy.cuda.Stream(non_blocking=True):
            array = cupy.full(count, 200, cupy.uint8)
            assert int(array.min()) == 200
            del array
        cuda.device_array(count, numpy.uint8)
        torch.cuda.synchronize()
        assert largest.item() == turn
    assert gpu().statistics().peak_held_bytes <= gpu().budget_bytes == GIB


def _output_of_example(page: str) -> str:
    manual = (Path(__file__).resolve().parents[3] / "docs" / page).read_text()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(manual.split("```python\n")[1].split("```")[0], {})
    return output.getvalue()


def the_example_of_the_manual_runs() -> None:
    assert _output_of_example("frameworks.md") == "pytorch 1 GiB\ncupy 8 MiB\n"


def the_first_page_for_pytorch_runs() -> None:
    output = _output_of_example("start-pytorch.md")
    assert output.startswith("held at most") and "would have been enough" in output


def statistics_show_each_client_and_arrays_pass_between_them() -> None:
    _install_all()
    tensor = torch.ones(300 * MIB, dtype=torch.uint8, device="cuda")
    array = cupy.zeros(200 * MIB, cupy.uint8)
    third = cuda.device_array(100 * MIB, numpy.uint8)
    holders = [(holder.label, holder.live_bytes) for holder in gpu().holders()]
    assert holders == [("pytorch", 300 * MIB), ("cupy", 200 * MIB), ("numba", 100 * MIB)]
    with pytest.raises(torch.OutOfMemoryError, match=r"pytorch.*cupy.*numba"):
        torch.empty(GIB // 2, dtype=torch.uint8, device="cuda")
    with pytest.raises(plimsoll.Error, match="all frameworks share it"):
        plimsoll.torch.install(budget="2GiB")

    torch.from_dlpack(array).add_(5)
    cupy.add(array[: 100 * MIB], cupy.from_dlpack(tensor)[: 100 * MIB], out=cupy.asarray(third))
    assert torch.as_tensor(third, device="cuda").min().item() == 6
