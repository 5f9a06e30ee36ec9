import pytest
from launch import PYTHON, TORCHRUN, run_job

import plimsoll as pl


def test_four_ranks_agree_over_any_gather(tmp_path):
    run_job(PYTHON, "pipes", "host", tmp_path)


@pytest.mark.stand_in
@pytest.mark.usefixtures("cuda")
def test_four_ranks_share_a_card(tmp_path):
    run_job(PYTHON, "pipes", "cuda:0", tmp_path)


@pytest.mark.gpu
@pytest.mark.usefixtures("cuda")
def test_four_ranks_of_torchrun_share_a_gpu(tmp_path):
    pytest.importorskip("torch")
    pl.torch.build()
    run_job(TORCHRUN, "pytorch", "cuda:0", tmp_path)


def test_a_group_that_fails_or_is_none_changes_nothing(host):
    def failing_late(mine):
        if mine:
            raise ConnectionError("a rank has left")
        return [mine]

    with pytest.raises(ConnectionError, match="has left"):
        pl.ranks.split_budget(failing_late, host, "8MiB")
    for reply in ([b""], [], [None]):
        with pytest.raises(pl.InvalidArgument, match="bytes of each rank"):
            pl.ranks.split_budget(lambda mine, reply=reply: reply if mine else [mine], host, "8MiB")
    with pytest.raises(TypeError, match="mpi4py"):
        pl.ranks.split_budget(None, host, "8MiB")
    assert host.budget_bytes == 16 << 20
    assert pl.ranks.split_budget(lambda mine: [mine], host, "8MiB") == host.budget_bytes == 8 << 20
