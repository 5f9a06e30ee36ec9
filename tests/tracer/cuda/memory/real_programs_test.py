"""Runs PyTorch, CuPy and cuBLAS under `plimsoll run` on a GPU, and holds the report against their own counts.

Usage: real_programs_test.py PLIMSOLL
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PLIMSOLL = sys.argv.pop(1)
MIB = 1 << 20

PYTORCH = """
import torch
torch.manual_seed(0)
def scale(step):
    return torch.rand(4 << 20 + step % 4, device="cuda") * 3
total = sum(scale(step).double().sum().item() for step in range(100))
figures = torch.cuda.memory_stats()
peaks = figures["reserved_bytes.all.peak"], figures["allocated_bytes.all.peak"]
print(total.hex(), *peaks, figures["num_device_alloc"])
"""

PYTORCH_LEAK = """
import torch
kept = []
def train():
    kept.append(torch.ones(8 << 20, device="cuda"))
    kept[-1].sum().item()
for _ in range(60):
    train()
"""

CUPY = """
import cupy, numpy
arrays = [cupy.asarray(numpy.full(size << 20, size, "float32")) for size in (8, 16, 32)]
total = sum(float((array * 2)[-1]) for array in arrays)
print(total.hex(), cupy.get_default_memory_pool().total_bytes())
"""

CUBLAS = """
import ctypes, numpy
from cuda.pathfinder import load_nvidia_dynamic_lib as load
runtime, blas = (ctypes.CDLL(load(name).abs_path) for name in ("cudart", "cublas"))
def check(status):
    assert status == 0, status
side, size, ref = 4096, ctypes.c_size_t(64 << 20), ctypes.byref
handle, a, c = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
check(blas.cublasCreate_v2(ref(handle)))
check(runtime.cudaMalloc(ref(a), size))
check(runtime.cudaMalloc(ref(c), size))
values = numpy.ones(side * side, "float32")
host = ctypes.c_void_p(values.ctypes.data)
check(runtime.cudaMemcpy(a, host, size, 1))
one, zero = ctypes.c_float(1), ctypes.c_float(0)
check(blas.cublasSgemm_v2(handle, 0, 0, side, side, side, ref(one), a, side, a, side, ref(zero), c, side))
check(runtime.cudaMemcpy(host, c, size, 2))
print(values.min(), values.max())
"""


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), f"{module} is not installed")


def run(source, *options, status=0, **environment):
    with tempfile.TemporaryDirectory() as folder:
        program, trace = Path(folder, "program.py"), Path(folder, "trace")
        program.write_text(source)
        command = [PLIMSOLL, "run", "--quiet", "--output", trace, *options, "--", sys.executable, program]
        ended = subprocess.run(
            command, capture_output=True, text=True, env=os.environ | environment, check=False
        )
        assert ended.returncode == status, ended.stderr
        return ended.stdout.split(), json.loads(
            subprocess.check_output([PLIMSOLL, "report", "--json", trace])
        )


def alarms(report):
    return [finding["kind"] for finding in report["findings"] if finding["alarm"]]


class RealPrograms(unittest.TestCase):
    @needs("torch")
    def test_pytorch_has_its_own_totals_and_results(self):
        (total, peak_bytes, tensor_bytes, allocations), report = run(PYTORCH)
        self.assertEqual(report["peak_live_bytes"], int(peak_bytes))
        pinned = 1  # For item().
        self.assertIn(report["allocations"] - int(allocations), (0, pinned))
        self.assertEqual(alarms(report), [])

        budget = int(tensor_bytes) * 2 // 3
        tight = ("--budget", str(budget), "--overflow", "host")
        # The first is paged by tensor and the second by segment. The third maps pages that cannot move. What
        # does not fit the pool of the last is paged.
        for mode, is_paged in (
            ("expandable_segments:False", True),
            ("backend:native", True),
            ("backend:native,expandable_segments:True", False),
            ("backend:cudaMallocAsync", True),
        ):
            with self.subTest(mode):
                (again, *_), report = run(PYTORCH, *tight, PYTORCH_ALLOC_CONF=mode)
                self.assertEqual(again, total)
                if is_paged:
                    # Paged blocks are live on either side, so the peak is the whole job's.
                    self.assertGreater(report["peak_live_bytes"], budget)
                    (device,) = (each for each in report["processes"][0]["devices"] if each["paging"])
                    self.assertLessEqual(device["peak_held_bytes"], budget)
                else:
                    self.assertLessEqual(report["peak_live_bytes"], budget)
                self.assertIn("overflow", [finding["kind"] for finding in report["findings"]])

    @needs("torch")
    def test_a_leak_in_pytorch_has_its_line(self):
        _, report = run(PYTORCH_LEAK)
        self.assertEqual(alarms(report), ["leak"])
        self.assertEqual(report["findings"][0]["site"], "train (program.py:5)")

    @needs("cupy")
    def test_cupy_has_its_own_totals(self):
        (_, held_bytes), report = run(CUPY)
        self.assertEqual(report["peak_live_bytes"], int(held_bytes))
        self.assertEqual(report["copied_bytes"], 4 * (8 + 16 + 32) * MIB + 3 * 4)
        self.assertEqual(alarms(report), [])

    @needs("cupy")
    def test_cublas_is_counted_and_the_least_budget_runs(self):
        values, report = run(CUBLAS)
        self.assertEqual(values, ["4096.0", "4096.0"])
        (vendor,) = report["findings"]
        self.assertEqual(vendor["kind"], "vendor_memory")
        self.assertEqual(report["peak_live_bytes"], 128 * MIB + vendor["bytes"])
        self.assertEqual(run(CUBLAS, "--budget", str(report["least_budget_bytes"]))[0], values)
        _, refused = run(CUBLAS, "--budget", "130MiB", status=1)
        self.assertEqual(alarms(refused), ["out_of_memory"])


if __name__ == "__main__":
    unittest.main()
