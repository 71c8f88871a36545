"""Half types add up in float32 wherever many values land in one place."""

import pytest

import workbench as wb

COUNT = 3000
FIRST = wb.zeros(COUNT, dtype=wb.int64)
ADDERS = {
    "scatter_add": lambda x, ones: x.scatter_add(0, FIRST, ones),
    "scatter_ a number": lambda x, ones: x.scatter_(0, FIRST, 1, reduce="add"),
    "scatter_reduce": lambda x, ones: x.scatter_reduce(0, FIRST, ones, "sum"),
    "index_add_": lambda x, ones: x.index_add_(0, FIRST, ones),
    "index_put": lambda x, ones: x.index_put((FIRST,), ones, accumulate=True),
    "put_": lambda x, ones: x.put_(FIRST, ones, accumulate=True),
}


@pytest.mark.parametrize("size", [2, 2 * COUNT])
@pytest.mark.parametrize("op", ADDERS)
def test_scatters(op, size):
    result = ADDERS[op](wb.full((size,), 16).bfloat16(), wb.ones(COUNT).bfloat16())
    assert result.dtype is wb.bfloat16
    assert result.tolist() == [3008] + [16] * (size - 1)  # 3016 lies halfway to 3024.


def test_a_scattered_mean_may_pass_through_a_sum_that_is_too_large():
    values = wb.full((COUNT,), 100).half()
    mean = wb.zeros(1).half().index_reduce(0, FIRST, values, "mean", include_self=False)
    assert (mean.dtype, mean.item()) == (wb.float16, 100)
