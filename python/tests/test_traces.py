import json
import os
import signal
import subprocess
import sys

import pytest

import plimsoll as pl

MIB = 1 << 20


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-B", "-m", "plimsoll", *arguments], capture_output=True, text=True
    )


def test_a_recording_replays_and_reports(python, tmp_path, monkeypatch):
    python("""
        with pl.record("-a b.trace"):
            stream = pl.Device.open("host").make_stream()
            arrays = [pl.Array(6 << 20, "uint8", stream) for _ in range(2)]
            del arrays
        pl.Array(64 << 20, "uint8", stream)
        assert pl.replay("-a b.trace", device="host").data["warnings"] == []
    """)
    monkeypatch.chdir(tmp_path)
    replay = pl.replay("-a b.trace", device="host", least=True, verify=True)
    assert (replay.fits, replay.events, replay.peak_live_bytes) == (True, 4, 12 * MIB)
    assert replay.least_budget_bytes == 12 * MIB
    refused = pl.replay(tmp_path / "-a b.trace", device="host", budget="10MiB")
    assert not refused.fits and "budget" in refused.failure
    report = pl.report("-a b.trace", html=tmp_path / "page.html")
    assert (report.peak_live_bytes, report.findings) == (12 * MIB, ())
    assert "<html" in (tmp_path / "page.html").read_text()


def test_a_late_recording_and_a_bad_trace_are_refused(host, tmp_path):
    path = tmp_path / "late.trace"
    with pytest.raises(pl.InvalidArgument, match="before the first device"), pl.record(path):
        pass
    assert not path.exists()
    for call in (pl.replay, pl.report):
        with pytest.raises(pl.InvalidArgument, match=r"late\.trace"):
            call(path)


def test_a_process_has_one_trace(python):
    program = """
        try:
            with pl.record("second.trace"):
                pass
        except pl.InvalidArgument as error:
            print(error)
    """
    assert "PLIMSOLL_TRACE" in python(program, env=os.environ | {"PLIMSOLL_TRACE": "first.trace"}).stdout


def test_the_module_is_the_command(tmp_path):
    assert command("--version").stdout.split() == ["plimsoll", pl.__version__]
    assert "host:0" in [
        device["name"] for device in json.loads(command("devices", "--json").stdout)["devices"]
    ]
    assert command("replay").returncode == 2
    status = command(
        "run", "--output", str(tmp_path / "run.trace"), "--", "grep", "SigIgn", "/proc/self/status"
    )
    assert int(status.stdout.split()[1], 16) & (1 << signal.SIGPIPE - 1) == 0
