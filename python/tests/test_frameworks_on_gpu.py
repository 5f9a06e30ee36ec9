"""Runs each public function in scenarios/ in a process of its own, as an allocator cannot be removed."""

import ast
import functools
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import plimsoll
from plimsoll._paths import COMMAND

FOLDER = Path(__file__).parent / "scenarios"
NEEDS = {
    "torch_blocks": ["torch"],
    "torch_graphs": ["torch", "triton"],
    "torch_sharding": ["torch"],
    "cupy_arrays": ["cupy"],
    "numba_arrays": ["numba_cuda"],
    "together": ["torch", "cupy", "numba_cuda"],
    "unchanged_torch": ["torch"],
    "unchanged_arrays": ["cupy", "numba_cuda"],
}
SCENARIOS = [
    (module, node.name)
    for module in NEEDS
    for node in ast.parse((FOLDER / f"{module}.py").read_text()).body
    if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
]


@functools.cache
def has_gpu() -> bool:
    return any(device.name.startswith("cuda:") for device in plimsoll.Device.list().devices)


@pytest.mark.gpu
@pytest.mark.parametrize(("module", "scenario"), SCENARIOS)
def test_scenario(module: str, scenario: str, tmp_path: Path) -> None:
    if not has_gpu():
        pytest.skip("lacks its device")
    if missing := [name for name in NEEDS[module] if importlib.util.find_spec(name) is None]:
        pytest.skip(f"needs {', '.join(missing)}")
    program = f"import sys; sys.path.append({str(FOLDER)!r}); import {module}; {module}.{scenario}()"
    command = [sys.executable, "-B", "-X", "faulthandler", "-c", program]
    if module.startswith("unchanged"):
        run = [COMMAND, "run", "-q", "-o", tmp_path / "trace", "--heap", "--budget", "2GiB", "--"]
        command = [*run, "env", "-u", "PYTHONPATH", *command]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    # Outside a run, the first block that overflows tells the user how to get paging.
    has_notice = scenario.endswith("keeps_its_own_allocator") or "overflow" in scenario
    assert done.stderr.count("plimsoll: ") == int(has_notice), done.stderr
