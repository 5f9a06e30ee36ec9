"""Plays the same random programs with and without Plimsoll, in every mode of `install` and of `run`.

PLIMSOLL_TEST_SEEDS sets the number of programs.
"""

import functools
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import plimsoll

SEEDS = [str(seed) for seed in range(1, 1 + int(os.environ.get("PLIMSOLL_TEST_SEEDS", "4")))]
RIGHT = {"wrong_reads": 0, "misaligned": 0, "deadlocks": 0, "violations": []}
RUN = [sys.executable, "-B", "-m", "plimsoll", "run", "-q"]

# The options of `install`, those of `run`, the environment, and whether the budget is far off.
MODES = {
    "install": ({}, None, {}, True),
    "install_budget": ({"budget": "384MiB"}, None, {}, False),
    "install_overflow": ({"budget": "96MiB", "overflow": True}, None, {}, False),
    "install_plain": ({}, None, {"PLIMSOLL_MAP_PAGES": "0"}, True),
    "install_idle": ({}, None, {"PLIMSOLL_IDLE_MS": "4"}, True),
    "install_under_run": ({}, ["--budget", "8GiB"], {}, True),
    "run": (None, [], {}, True),
    "run_budget": (None, ["--budget", "8GiB"], {}, True),
    "run_heap": (None, ["--budget", "8GiB", "--heap"], {}, True),
    "run_no_free_wait": (None, ["--budget", "8GiB", "--no-free-wait"], {}, True),
    "run_legacy_ipc": (None, ["--budget", "8GiB", "--heap", "--legacy-ipc"], {}, True),
    "run_overflow": (None, ["--budget", "96MiB", "--overflow", "host"], {}, False),
}


def observe(framework, folder, install, run, environment, has_room):
    player = [sys.executable, "-B", str(Path(__file__).with_name("player.py")), framework]
    front = [] if run is None else [*RUN, "-o", str(folder / "run.trace"), *run, "--"]
    # Streams that share one of the card's queues would wait for each other's gates.
    environment = os.environ | environment | {"CUDA_DEVICE_MAX_CONNECTIONS": "32"}
    environment["STAND_IN_FREE_WAITS_FIRST"] = "1"
    command = [*front, *player, json.dumps(install), json.dumps(has_room), *SEEDS]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=40 * len(SEEDS))
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


@functools.cache
def observe_without_plimsoll(framework, has_room):
    return observe(framework, None, None, None, {}, has_room)


def compare(framework, mode, folder):
    without = observe_without_plimsoll(framework, MODES[mode][3])
    assert all(seen == RIGHT for seen in without.values()), f"the programs themselves are wrong: {without}"
    assert observe(framework, folder, *MODES[mode]) == without


@pytest.mark.parametrize("mode", MODES)
def test_c10_on_the_stand_in(mode, tmp_path):
    compare("c10", mode, tmp_path)


@pytest.mark.parametrize("mode", [mode for mode in MODES if mode.startswith("install")])
def test_cupys_allocator_on_the_stand_in(mode, tmp_path):
    observed = observe("like_cupy", tmp_path, *MODES[mode])
    assert observed == dict.fromkeys(observed, RIGHT)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_on_a_gpu(framework, mode, tmp_path):
    if not any(device.name.startswith("cuda:") for device in plimsoll.Device.list().devices):
        pytest.skip("lacks its device")
    if importlib.util.find_spec(framework) is None:
        pytest.skip(f"needs {framework}")
    compare(framework, mode, tmp_path)
