"""Collective calls for the ranks of a job.

Every rank of `group` makes the same calls in the same order, and gets the same answer or the same exception,
so none waits for one that has turned back. `group` is a communicator of mpi4py, a process group of
torch.distributed, or a function that takes this rank's bytes and returns those of all ranks, in their order.
A rank that could not open its device passes None.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from . import _core
from ._device import Device
from ._errors import InvalidArgument
from ._records import MemoryKind, kind_number
from ._sizes import Size, budget_text, parse_size

__all__ = ["split_budget", "would_fit"]

_Gather = Callable[[bytes], Sequence[bytes]]
_Request = TypeVar("_Request")


def would_fit(group: object, device: Device | None, size: Size, *, kind: MemoryKind = "device") -> bool:
    """Whether all ranks' requests, which may differ, would be granted together. It reserves nothing.

    Each must be within its rank's budget, and those on one card within what that has free. Before saying no,
    ranks that share a card wait for queued work and trim.
    """
    ranks, name, request = _convene(group, device, lambda: (parse_size(size), kind_number(kind)))
    return _core.ranks_would_fit(ranks, name, *request)


def split_budget(group: object, device: Device | None, budget: Size) -> int:
    """Gives each rank an equal part of its card's `budget`, such as "70GiB" or "90%", and returns the bytes.

    If one rank cannot shrink that far, all raise OutOfMemory and keep the budget that they had.
    """
    return _core.ranks_split_budget(*_convene(group, device, lambda: _checked(budget_text(budget))))


def _checked(budget: str) -> str:
    _core.check_budget(budget)
    return budget


def _gather_of(group: Any) -> _Gather:
    mpi, distributed = sys.modules.get("mpi4py.MPI"), sys.modules.get("torch.distributed")
    if mpi is not None and isinstance(group, mpi.Intracomm):
        if not group or not mpi.Is_initialized() or mpi.Is_finalized():
            raise InvalidArgument("the communicator is null, or MPI is not running")
        return lambda mine: list(group.allgather(mine))
    if distributed is not None and isinstance(group, getattr(distributed, "ProcessGroup", ())):

        def gather(mine: bytes) -> list[bytes]:
            gathered = [b""] * group.size()
            distributed.all_gather_object(gathered, mine, group=group)
            return gathered

        return gather
    if callable(group):
        return lambda mine: list(group(mine))
    raise TypeError(
        "a group is an intra-communicator of mpi4py, a process group of torch.distributed (group.WORLD is "
        f"one after init_process_group) or a function that gathers, not {type(group).__name__}"
    )


def _convene(
    group: object, device: Device | None, read_request: Callable[[], _Request]
) -> tuple[tuple[int, _Gather], str, _Request]:
    """Counts the ranks, and tells all of them of the first one's bad argument."""
    gather = _gather_of(group)
    try:
        if not isinstance(device, Device):
            raise TypeError(f"expected a plimsoll.Device, not {type(device).__name__}")
        request = read_request()
    except (TypeError, ValueError) as error:
        raise _first_complaint(gather(str(error).encode(errors="replace") or b"a bad argument")) from error
    complaints = gather(b"")
    if any(complaints):
        raise _first_complaint(complaints)
    return (len(complaints), gather), device.name, request


def _first_complaint(complaints: Sequence[bytes]) -> InvalidArgument:
    rank = next((rank for rank, text in enumerate(complaints) if text), 0)
    return InvalidArgument(f"rank {rank}: {complaints[rank].decode()}")
