"""A job of four ranks on one card. Its argument says what joins them: mpi4py, gloo, pytorch or pipes."""

import gc
import multiprocessing
import os
import sys
from collections.abc import Callable

import pytest
from common import MIB

import plimsoll as pl

RANKS = 4
SHARE = 32 * MIB


def _agree(group: object, rank: int, device: pl.Device) -> None:
    assert pl.ranks.split_budget(group, device, RANKS * SHARE) == SHARE == device.budget_bytes
    assert pl.ranks.would_fit(group, device, SHARE)
    assert not pl.ranks.would_fit(group, device, 2 * SHARE if rank == 2 else 0)
    assert pl.ranks.would_fit(group, device, MIB, kind="pinned")
    with pytest.raises(pl.InvalidArgument, match=r"rank 3: .*furlongs"):
        pl.ranks.would_fit(group, device, "8 furlongs" if rank == 3 else 1)
    with pytest.raises(pl.InvalidArgument, match=r"rank 1: .*NoneType"):
        pl.ranks.split_budget(group, None if rank == 1 else device, "1GiB")

    # Each request is within its budget, and together they pass the card.
    device.set_budget(device.info.total_bytes)
    assert not pl.ranks.would_fit(group, device, device.info.total_bytes // 3)
    assert pl.ranks.split_budget(group, device, "40%") == pytest.approx(device.info.total_bytes / 10)
    pl.ranks.split_budget(group, device, RANKS * SHARE)


def _work(group: object, rank: int, device: pl.Device, allocate: Callable[[int], object]) -> None:
    kept = allocate((rank + 1) * 4 * MIB)
    assert pl.ranks.would_fit(group, device, 16 * MIB)
    assert not pl.ranks.would_fit(group, device, 20 * MIB)
    with pytest.raises(pl.OutOfMemory, match="rank 2: ") as refusal:
        pl.ranks.split_budget(group, device, RANKS * 10 * MIB)
    assert refusal.value.shortage.needed_budget_bytes == 12 * MIB and device.budget_bytes == SHARE
    del kept


def _with_arrays(group: object, rank: int) -> None:
    device = pl.Device.open()
    _agree(group, rank, device)
    _work(group, rank, device, lambda size: pl.Array(size, "uint8", device.default_stream()))


def mpi4py() -> None:
    from mpi4py import MPI

    _with_arrays(MPI.COMM_WORLD, MPI.COMM_WORLD.rank)
    with pytest.raises(pl.InvalidArgument, match="null"):
        pl.ranks.would_fit(MPI.Intracomm(), pl.Device.open(), 1)


def _leave_gloo() -> None:
    import torch.distributed as distributed

    # Caught exceptions keep gloo's threads alive, and one that drops a tensor while Python ends aborts.
    gc.collect()
    distributed.destroy_process_group()


def gloo() -> None:
    import torch.distributed as distributed

    with pytest.raises(TypeError, match="init_process_group"):
        pl.ranks.would_fit(distributed.group.WORLD, None, 1)
    distributed.init_process_group("gloo")
    _with_arrays(distributed.group.WORLD, distributed.get_rank())
    _leave_gloo()


def pytorch() -> None:
    import torch
    import torch.distributed as distributed

    pl.torch.install()
    distributed.init_process_group("gloo")
    group, rank, device = distributed.group.WORLD, distributed.get_rank(), pl.Device.open("cuda:0")
    _agree(group, rank, device)
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2 * SHARE, dtype=torch.uint8, device="cuda:0")

    def summed(size: int) -> object:
        tensor = torch.full((size,), rank + 1, dtype=torch.uint8, device="cuda:0")
        distributed.all_reduce(tensor[:MIB])
        assert tensor[MIB - 1 : MIB + 1].tolist() == [1 + 2 + 3 + 4, rank + 1]
        return tensor

    _work(group, rank, device, summed)
    del group
    _leave_gloo()


def pipes() -> None:
    context = multiprocessing.get_context("fork")
    inboxes = [[context.SimpleQueue() for _ in range(RANKS)] for _ in range(RANKS)]

    def run(rank: int) -> None:
        def gather(mine: bytes) -> list[bytes]:
            for inbox in inboxes:
                inbox[rank].put(mine)
            return [queue.get() for queue in inboxes[rank]]

        os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)))
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(RANKS)))
        with pl.record("job.%r.trace"):
            _with_arrays(gather, rank)

    ranks = [context.Process(target=run, args=(rank,), daemon=True) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join(30)
        assert process.exitcode == 0


if __name__ == "__main__":
    {job.__name__: job for job in (mpi4py, gloo, pytorch, pipes)}[sys.argv[1]]()
