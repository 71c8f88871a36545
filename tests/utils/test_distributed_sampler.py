import pytest

import workbench as wb
from workbench.utils.data.distributed import DistributedSampler


def shares(size, ranks, epoch=0, **options):
    samplers = [DistributedSampler(range(size), ranks, rank, **options) for rank in range(ranks)]
    for sampler in samplers:
        sampler.set_epoch(epoch)
        assert len(sampler) == len(list(sampler))
    return [list(sampler) for sampler in samplers]


def test_shares_are_padded_or_cut_to_one_length():
    assert shares(7, 3, shuffle=False) == [[0, 3, 6], [1, 4, 0], [2, 5, 1]]
    assert shares(7, 3, shuffle=False, drop_last=True) == [[0, 3], [1, 4], [2, 5]]
    assert shares(2, 5, shuffle=False) == [[0], [1], [0], [1], [0]]
    assert shares(2, 3, drop_last=True) == shares(0, 3) == [[], [], []]


def test_ranks_deal_out_the_order_that_one_process_gets():
    (whole,), (even, odd) = shares(20, 1), shares(20, 2)
    assert sorted(whole) == list(range(20)) != whole
    assert (even, odd) == (whole[::2], whole[1::2])


def test_the_order_follows_only_the_seed_and_the_epoch():
    first, state = shares(20, 2), wb.get_rng_state()
    assert shares(20, 2, epoch=1) != first != shares(20, 2, seed=5)
    assert wb.equal(wb.get_rng_state(), state)
    wb.manual_seed(9)
    assert shares(20, 2) == first


def test_bad_ranks():
    with pytest.raises(ValueError, match="Invalid rank 2"):
        wb.utils.data.DistributedSampler(range(4), 2, 2)
    with pytest.raises(ValueError, match="init_process_group"):
        DistributedSampler(range(4))
