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


# Each uses the first element of a vector `COUNT` times.
SPREADERS = {
    "index": lambda x: x[FIRST],
    "gather": lambda x: x.gather(0, FIRST),
    "index_select": lambda x: x.index_select(0, FIRST),
    "take": lambda x: x.take(FIRST),
    "expand": lambda x: x.expand(COUNT),
    "broadcast": lambda x: x + wb.zeros(COUNT, dtype=x.dtype),
    "repeat": lambda x: x.repeat(COUNT),
    "repeat_interleave": lambda x: x.repeat_interleave(wb.tensor([COUNT])),
    "as_strided": lambda x: x.as_strided((COUNT,), (0,)),
    "assignment": lambda x: wb.zeros(COUNT, dtype=x.dtype).index_put((wb.arange(COUNT),), x),
    "masked_fill": lambda x: wb.zeros(COUNT, dtype=x.dtype).masked_fill(FIRST == 0, x[0]),
    "cumsum": lambda x: wb.cat([x, x.new_zeros(COUNT - 1)]).cumsum(0),
    "cumprod": lambda x: wb.cat([x, x.new_ones(COUNT - 1)]).cumprod(0),
    "cummax": lambda x: wb.cat([x, x.new_zeros(COUNT - 1)]).cummax(0).values,
    "matmul": lambda x: x.new_ones(COUNT, 1) @ x,
    "kron": lambda x: wb.kron(x, x.new_ones(COUNT)),
    "cat": lambda x: wb.cat([x] * COUNT),
    "stack of a result": lambda x: wb.stack([x * 1] * COUNT),
}


@pytest.mark.parametrize("op", SPREADERS)
def test_gradients(op):
    x = wb.ones(1, dtype=wb.bfloat16, requires_grad=True)
    SPREADERS[op](x).sum().backward()
    assert (x.grad.dtype, x.grad.item()) == (wb.bfloat16, 3008)


def test_the_gradient_of_overlapping_windows():
    x = wb.ones(1200, dtype=wb.bfloat16, requires_grad=True)
    x.unfold(0, 600, 1).sum().backward()
    assert x.grad[600].item() == 600


def test_duplicates_in_a_sparse_tensor():
    sparse = wb.sparse_coo_tensor(FIRST[None], wb.ones(COUNT).bfloat16(), (1,))
    assert sparse.to_dense().item() == sparse.coalesce().values().item() == 3008
