import gzip
import json
import os
import pickle
import random
import subprocess
import sys

import pytest

import plimsoll as pl
from plimsoll import _snapshots
from plimsoll._paths import COMMAND

MIB = 1 << 20
BASE = 0x7F00_0000_0000


def frames(function, line):
    return [
        {"filename": "??", "line": 0, "name": "torch::unwind::unwind()"},
        {"filename": "/site-packages/torch/nn/linear.py", "line": 9, "name": "forward"},
        {"filename": "/home/train.py", "line": line, "name": function},
    ]


def entry(action, offset, size, stack=(), time_us=0):
    return {"action": action, "addr": BASE + offset * MIB, "size": size * MIB, "stream": 0} | {
        "frames": list(stack),
        "time_us": 1_700_000_000_000_000 + time_us,
    }


def block(size, state="active_allocated", stack=()):
    return {"size": size * MIB, "requested_size": size * MIB, "state": state, "frames": list(stack)}


def snapshot():
    """The history misses the start of 30 MiB of weights, and of 10 MiB that it frees."""
    weights, step = frames("load", 3), frames("<step>", 7)
    history = [
        entry("segment_alloc", 40, 60, time_us=1),
        entry("alloc", 40, 50, step, time_us=2),
        entry("free_requested", 30, 10, time_us=3),
        entry("free_completed", 30, 10, time_us=4),
        {"action": "oom", "size": 500 * MIB, "stream": 0, "device_free": 0, "frames": step},
    ]
    segments = [
        {
            "address": BASE,
            "total_size": 40 * MIB,
            "blocks": [block(30, stack=weights), block(10, "inactive")],
        },
        {"address": BASE + 40 * MIB, "total_size": 60 * MIB, "blocks": [block(50), block(10, "inactive")]},
    ]
    return {
        "segments": [each | {"device": 1, "stream": 0} for each in segments],
        "device_traces": [[], history],
    }


def command(*words):
    return subprocess.run([sys.executable, "-B", "-m", "plimsoll", *words], capture_output=True, text=True)


@pytest.fixture
def saved(tmp_path):
    def save(value, encode=pickle.dumps):
        path = tmp_path / "a snapshot.pickle"
        path.write_bytes(encode(value))
        return str(path)

    return save


@pytest.mark.parametrize("encode", [pickle.dumps, lambda value: gzip.compress(pickle.dumps(value, 2))])
def test_a_report_has_the_tensors_the_segments_and_the_lines(saved, encode):
    report = pl.report(saved(snapshot(), encode))
    (device,) = report.data["processes"][0]["devices"]
    assert (device["name"], device["peak_live_bytes"], device["peak_held_bytes"]) == (
        "cuda:1",
        90 * MIB,
        100 * MIB,
    )
    assert [(each.kind, each.site) for each in report.findings] == [("out_of_memory", "<step> (train.py:7)")]
    assert "load (train.py:3)" in json.dumps(report.data)
    assert report.data["warnings"] == []


def test_the_command_replays_and_compares_under_the_files_name(saved):
    path = saved(snapshot())
    replay = json.loads(command("replay", path, "--device", "host", "--json").stdout)
    assert replay["peak_live_bytes"] == 90 * MIB
    done = command("report", path, f"--compare={path}")
    assert done.returncode == 0, done.stderr
    assert "a snapshot.pickle" in done.stdout


def test_one_without_a_history_has_its_blocks(saved):
    assert pl.report(saved(snapshot() | {"device_traces": []})).peak_live_bytes == 80 * MIB


def test_the_bare_command_says_what_reads_it(saved):
    done = subprocess.run([COMMAND, "report", saved(snapshot())], capture_output=True, text=True)
    assert done.returncode == 2
    assert "python -m plimsoll report" in done.stderr


def test_a_pickle_that_names_a_function_is_refused_and_not_run(saved, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    done = command("report", saved(snapshot() | {"more": Call()}))
    assert done.returncode == 2
    assert "posix.mkdir" in done.stderr
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("encode", [pickle.dumps, lambda value: gzip.compress(pickle.dumps(value))])
def test_one_past_the_limit_is_refused(saved, monkeypatch, encode):
    monkeypatch.setattr(_snapshots, "LARGEST_BYTES", 2000)
    path = saved(snapshot() | {"more": bytes(3000)}, encode)
    with pytest.raises(pl.InvalidArgument, match="max_entries"), _snapshots.converted([path]):
        pass


def test_a_damaged_index_takes_no_memory(saved):
    with pytest.raises(pl.InvalidArgument, match="MemoryError"):
        pl.report(saved(b"\x80\x02}r\xff\xff\xff\x0f.", bytes))


def test_other_data_is_refused_with_the_cause(saved):
    for value, cause in [([1], "no segments"), ({"segments": [{"blocks": []}]}, "no 'address'")]:
        with pytest.raises(pl.InvalidArgument, match=cause):
            pl.report(saved(value))


def test_random_damage_is_read_or_refused(saved):
    whole, chance = pickle.dumps(snapshot()), random.Random(1)
    refusals = 0
    for _ in range(200):
        damaged = bytearray(whole[: chance.choice([len(whole), chance.randrange(3, len(whole))])])
        damaged[chance.randrange(2, len(damaged))] = chance.randrange(256)
        try:
            with _snapshots.converted([saved(damaged, bytes)]) as variables:
                assert len(variables) == 1
        except pl.InvalidArgument as error:
            refusals += 1
            assert "a snapshot.pickle: " in str(error)
    assert 100 < refusals < 200
