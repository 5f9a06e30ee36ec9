import torch
from common import LONG_CYCLES
from torch.distributed.fsdp import fully_shard

import plimsoll


def _train(loader_fills: bool) -> list[float]:
    torch.manual_seed(0)
    layers = [fully_shard(torch.nn.Linear(1024, 1024).cuda()) for _ in range(3)]
    model = fully_shard(torch.nn.Sequential(*layers))
    optimizer, loader = torch.optim.SGD(model.parameters(), lr=0.01), torch.cuda.Stream()
    for _ in range(3):
        model(torch.ones(4, 1024, device="cuda")).mean().backward()
        torch.cuda._sleep(LONG_CYCLES)
        optimizer.step()
        optimizer.zero_grad()
        with torch.cuda.stream(loader):
            _batches = [torch.full((1 << 20,), 1e9, device="cuda") for _ in range(40 * loader_fills)]
        torch.cuda.synchronize()
    return [each.to_local().sum().item() for each in model.parameters()]


def gradients_survive_a_stream_that_prefetches() -> None:
    """FSDP2 makes gradients on a stream of its own, and the optimizer reads them without record_stream."""
    plimsoll.torch.install()
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    assert _train(loader_fills=False) == _train(loader_fills=True)
    torch.distributed.destroy_process_group()
