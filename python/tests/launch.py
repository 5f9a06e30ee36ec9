"""Starts scenarios/ranks_job.py, and reads the traces of its ranks."""

import os
import subprocess
import sys
from pathlib import Path

import plimsoll as pl

JOB = Path(__file__).parent / "scenarios" / "ranks_job.py"
PYTHON = [sys.executable, "-B"]
TORCHRUN = [
    *PYTHON,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=4",
]
MIB = 1 << 20


def run_job(launcher, transport, device, folder):
    environment = os.environ | {
        "PLIMSOLL_DEVICE": device,
        "GLOO_SOCKET_IFNAME": "lo",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    if transport != "pipes":
        environment["PLIMSOLL_TRACE"] = "job.%r.trace"
    done = subprocess.run(
        [*launcher, JOB, transport], cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr

    report = pl.report(*folder.glob("job.*.trace"))
    peaks = {member["name"]: member["peak_live_bytes"] for member in report.data["balance"]["members"]}
    assert peaks == {f"rank {rank}": (rank + 1) * 4 * MIB for rank in range(4)}
    assert report.peak_live_bytes == 16 * MIB
