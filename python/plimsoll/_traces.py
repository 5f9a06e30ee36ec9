"""Recording, and the command's `replay` and `report` as data.

Those two run the command in another process, so they leave this one's heaps and budgets alone.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from . import _core, _snapshots
from ._errors import Error, ErrorCode, InvalidArgument
from ._paths import COMMAND
from ._sizes import Size, budget_text

PathLike = str | os.PathLike[str]
_FITS, _DOES_NOT_FIT, _BAD_INPUT = 0, 1, 2


@dataclass(frozen=True, slots=True)
class Replay:
    """The result of `plimsoll replay`."""

    fits: bool
    events: int
    peak_live_bytes: int
    peak_held_bytes: int
    pages_moved: int
    least_budget_bytes: int | None
    """None unless it was asked for and the device is large enough."""
    failure: str | None
    """Why it does not fit."""
    data: dict[str, Any] = field(repr=False)
    """All that the command prints with --json."""


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault, such as "leak" or "backlog"."""

    kind: str
    bytes: int
    site: str
    data: dict[str, Any] = field(repr=False)
    """Also its evidence and remedy."""


@dataclass(frozen=True, slots=True)
class Report:
    """The result of `plimsoll report`."""

    peak_live_bytes: int
    findings: tuple[Finding, ...]
    data: dict[str, Any] = field(repr=False)
    """All that the command prints with --json."""


@contextlib.contextmanager
def record(path: PathLike) -> Iterator[None]:
    """Writes a trace of all devices during a `with` block, which must begin before any device is opened."""
    _core.start_recording(os.fsencode(path))
    try:
        yield
    finally:
        _core.stop_recording()


def _ask(*arguments: str) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if name != "PLIMSOLL_TRACE"}
    command = [str(COMMAND)]
    if any(map(_snapshots.is_pickle, arguments)):
        start = "import sys; sys.path.insert(0, sys.argv.pop(1)); from plimsoll.__main__ import main; main()"
        command = [sys.executable, "-P", "-c", start, os.path.dirname(os.path.dirname(__file__))]
    result = subprocess.run(
        [*command, *arguments, "--json"], capture_output=True, env=environment, check=False
    )
    if result.returncode in (_FITS, _DOES_NOT_FIT):
        answer: dict[str, Any] = json.loads(result.stdout)
        return answer
    message = result.stderr.decode(errors="replace").strip().removeprefix("plimsoll: ")
    if result.returncode == _BAD_INPUT:
        raise InvalidArgument(message)
    raise Error(message or f"{COMMAND} ended with status {result.returncode}", ErrorCode.DRIVER_FAILURE)


def _operand(path: PathLike) -> str:
    name = os.fspath(path)
    return "./" + name if name.startswith("-") else name


def replay(
    trace: PathLike,
    *,
    device: str = "auto",
    budget: Size | None = None,
    least: bool = False,
    verify: bool = False,
    recorded_device: str | None = None,
) -> Replay:
    """Runs a trace or an RMM-style CSV through a heap. `least` finds the smallest budget that runs."""
    options = [f"--device={device}", *["--least"] * least, *["--verify"] * verify]
    if budget is not None:
        options.append(f"--budget={budget_text(budget)}")
    if recorded_device is not None:
        options.append(f"--recorded-device={recorded_device}")
    data = _ask("replay", _operand(trace), *options)
    known: dict[str, Any] = {"least_budget_bytes": None, "data": data} | data
    return Replay(*(known[each.name] for each in fields(Replay)))


def report(trace: PathLike, *more: PathLike, html: PathLike | None = None) -> Report:
    """The findings in a trace, or in those of several ranks. With `html` it also writes the page."""
    options = [] if html is None else [f"--html={os.fspath(html)}"]
    data = _ask("report", *map(_operand, (trace, *more)), *options)
    findings = tuple(Finding(each["kind"], each["bytes"], each["site"], each) for each in data["findings"])
    return Report(data["peak_live_bytes"], findings, data)
