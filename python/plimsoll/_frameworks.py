"""What the frameworks' allocators share: one budget, and devices that are opened at their first use."""

import contextlib
import functools
import importlib
import threading
import warnings
from collections.abc import Callable
from types import ModuleType

from . import _core
from ._errors import Error, ErrorCode, InvalidArgument
from ._sizes import Size, budget_text

lock = threading.RLock()
"""Guards each installation, and the names below."""

enables_peers = True
"""A run lets the devices reach each other's pages by itself. Its program may want to enable peers, and CUDA
refuses to do so twice."""

_budget: str | None = None
_followers: list[Callable[[str], None]] = []
_devices: dict[int, _core.Device] = {}


def load(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        message = f"cannot import {module} ({error}): install {package} for this Python"
        raise Error(message, ErrorCode.UNSUPPORTED) from error


def no_gpu(framework: str, cause: str = "") -> Error:
    return Error(
        f"{framework} finds no NVIDIA GPU{f' ({cause})' if cause else ''}, so Plimsoll was not installed. "
        "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or call install() only where there is a GPU",
        ErrorCode.NO_DEVICE,
    )


def check_options(budget: Size | None, overflow: bool) -> str | None:
    """Returns the budget for `use_budget`, and changes nothing."""
    if not isinstance(overflow, bool):
        raise TypeError(f"overflow must be True or False, not {overflow!r}")
    if budget is None:
        return None
    text = budget_text(budget)
    _core.check_budget(text)
    with contextlib.suppress(InvalidArgument):
        text = str(_core.parse_size(text))
    if _budget not in (None, text):
        raise Error(
            f"an earlier install() chose the budget {_for_people(_budget)}, and all frameworks share it, so "
            f"it cannot be {_for_people(text)}: leave the budget out, or call Device.set_budget",
            ErrorCode.BUDGET_CONFLICT,
        )
    return text


def _for_people(budget: str | None) -> str | None:
    return _core.format_size(int(budget)) if budget is not None and budget.isdigit() else budget


def use_budget(budget: str | None) -> None:
    """Makes it the budget of each device that any framework has used, or uses later."""
    global _budget
    if budget is None or budget == _budget:
        return
    for index in _devices:
        _open(index, budget)
    for follower in _followers:
        follower(budget)
    _budget = budget


def follow_budget(follower: Callable[[str], None]) -> None:
    """For an allocator that opens its devices by itself."""
    if _budget is not None:
        follower(_budget)
    _followers.append(follower)


def _open(index: int, budget: str | None) -> _core.Device:
    return _core.open_device(f"cuda:{index}", None, budget, 0, None, None)


def device_as_it_is(index: int) -> _core.Device:
    """For a process that only receives another's memory."""
    return _open(index, None)


def _open_late(index: int) -> _core.Device:
    """The program may have chosen another budget since install(). To insist would fail every array."""
    try:
        return _open(index, _budget)
    except Error as error:
        if error.code != ErrorCode.BUDGET_CONFLICT:
            raise
    opened = _open(index, None)
    kept = _core.format_size(opened.budget_bytes())
    warnings.warn(
        f"cuda:{index} is already in use, so it keeps its budget of {kept} in place of the one given to "
        "install(). Device.set_budget changes it",
        RuntimeWarning,
        stacklevel=2,
    )
    return opened


@functools.cache
def device(index: int) -> _core.Device:
    with lock:
        if index not in _devices:
            opened = _open_late(index)
            # CuPy and Numba enable peers through CUDA, which does not cover mapped pages.
            for peer in _devices.values() if enables_peers else ():
                opened.enable_peer_access(peer)
            _devices[index] = opened
        return _devices[index]
