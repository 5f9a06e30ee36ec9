"""The job on the host device, under the real launchers. CMake runs those whose packages it finds."""

import os

from launch import PYTHON, TORCHRUN, run_job


def test_mpi4py(tmp_path):
    run_job([*os.environ["PLIMSOLL_MPIRUN"].split(), "4", *PYTHON], "mpi4py", "host", tmp_path)


def test_torchrun(tmp_path):
    run_job(TORCHRUN, "gloo", "host", tmp_path)
