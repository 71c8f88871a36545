"""Writes by index: refusals that leave the target alone, and gradients at ties and zeros."""

import pytest

import workbench as wb

BAD_WRITES = {
    "index_add_": lambda x, index: x.index_add_(0, index, wb.ones(2)),
    "index_copy_": lambda x, index: x.index_copy_(0, index, wb.ones(2)),
    "index_fill_": lambda x, index: x.index_fill_(0, index, 1),
    "index_reduce_": lambda x, index: x.index_reduce_(0, index, wb.ones(2), "amax"),
    "put_": lambda x, index: x.put_(index, wb.ones(2)),
    "scatter_": lambda x, index: x.scatter_(0, index, 1),
    "scatter_reduce_": lambda x, index: x.scatter_reduce_(0, index, wb.ones(2), "mean"),
}


@pytest.mark.parametrize("name", BAD_WRITES)
@pytest.mark.parametrize("position", [3, -4, 2**62])
def test_an_index_out_of_range_raises_before_anything_is_written(name, position):
    x = wb.zeros(3)
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        BAD_WRITES[name](x, wb.tensor([0, position]))
    assert x.tolist() == [0, 0, 0]


NEW_TENSORS = {
    "gather": lambda x, index: x.gather(0, index),
    "take": lambda x, index: x.take(index),
    "take_along_dim": lambda x, index: x.take_along_dim(index, 0),
    "scatter": lambda x, index: x.scatter(0, index, 1),
    "scatter_add": lambda x, index: x.half().scatter_add(0, index, x.half()),
    "scatter_reduce": lambda x, index: x.scatter_reduce(0, index, x, "amax"),
}


@pytest.mark.parametrize("name", NEW_TENSORS)
@pytest.mark.parametrize("size", [0, 3])
def test_a_kernel_that_reads_the_index_itself_checks_it(name, size):
    for position in (3, -4, 2**62, -(2**63)):
        with pytest.raises((IndexError, RuntimeError), match=f"{position} is out of bounds|empty"):
            NEW_TENSORS[name](wb.zeros(size), wb.tensor([0, position]))


@pytest.mark.parametrize("name", NEW_TENSORS)
def test_an_index_may_change_before_the_backward_pass(name):
    x, index = wb.tensor([1.0, 2, 4], requires_grad=True), wb.tensor([2, 2])
    (expected,) = wb.autograd.grad(NEW_TENSORS[name](x, index).square().sum(), x)
    result = NEW_TENSORS[name](x, index)
    index.numpy()[:] = 2**40
    assert wb.autograd.grad(result.square().sum(), x)[0].equal(expected)


def test_a_mask_may_change_before_the_backward_pass():
    x, mask = wb.ones(2, 3, requires_grad=True), wb.tensor([[0, 1], [1, 1], [0, 0]]).bool().t()
    packed = x[mask] * wb.tensor([1, 2, 3])
    result = x.masked_scatter(mask, packed) + x.masked_select(mask).sum()
    mask.numpy()[:] = True
    result.sum().backward()
    assert x.grad.tolist() == [[1, 7, 1], [8, 9, 1]]


def test_masked_scatter_needs_enough_values():
    x = wb.zeros(3)
    with pytest.raises(RuntimeError, match="marks 3 elements"):
        x.masked_scatter_(x == 0, wb.ones(2))
    assert x.tolist() == [0, 0, 0]


def test_writes_reach_the_base_of_a_view():
    base = wb.zeros(2, 3)
    base.t().put_(wb.tensor([1, 1, -2]), wb.tensor([1.0, 2.0, 4.0]), accumulate=True)
    assert base.tolist() == [[0, 0, 4], [3, 0, 0]]


def test_only_the_values_that_take_part_share_the_gradient_of_a_maximum():
    start = wb.zeros(2, requires_grad=True)
    values = wb.tensor([0.0, 0.0, -1.0], requires_grad=True)
    index = wb.tensor([0, 0, 0])
    start.scatter_reduce(0, index, values, "amax", include_self=False).sum().backward()
    assert (start.grad.tolist(), values.grad.tolist()) == ([0, 1], [0.5, 0.5, 0])


def test_two_derivatives_of_a_product_with_zeros():
    values = wb.tensor([0.0, 3.0, 0.0, 0.0, 5.0], requires_grad=True)
    product = wb.tensor([2.0, 2.0]).scatter_reduce(0, wb.tensor([0, 0, 1, 1, 1]), values, "prod")
    (first,) = wb.autograd.grad(product.sum(), values, create_graph=True)
    assert first.tolist() == [6, 0, 0, 0, 0]
    assert wb.autograd.grad(first.sum(), values)[0].tolist() == [2, 2, 10, 10, 0]


def test_a_repeated_index_counts_once_for_the_fill_value():
    value = wb.tensor(1.0, requires_grad=True)
    wb.zeros(3, 2).index_fill(0, wb.tensor([0, 0, -1]), value).sum().backward()
    assert value.grad == 4


@pytest.mark.parametrize(
    ("shape", "wrap", "positions"),
    [
        ((2, 3), False, [0, 4]),
        ((6, 2), False, [0, 3]),
        ((6, 2), True, [0, 3, 6, 9]),
        ((2, 2, 2), False, [0, 7]),
    ],
)
def test_fill_diagonal(shape, wrap, positions):
    filled = wb.zeros(shape).fill_diagonal_(1, wrap)
    assert filled.flatten().nonzero().flatten().tolist() == positions


def test_resize_keeps_the_elements_that_were_in_memory():
    x = wb.arange(6)
    assert x.resize_(2, 2).tolist() == [[0, 1], [2, 3]]
    assert x.resize_(1000)[:6].tolist() == [0, 1, 2, 3, 4, 5]
    with pytest.raises(RuntimeError, match="cannot resize"):
        wb.ones(2, requires_grad=True).resize_(3)


@pytest.mark.parametrize("size", [2**15, 2**15 + 1])
def test_many_indices_reach_the_last_element_and_no_further(size):
    """The private copy of so many has a narrow dtype."""
    x, index = wb.arange(float(size), requires_grad=True), wb.arange(300_000) % size
    assert x.gather(0, index).equal(index) and x.take(index - size).equal(index)
    assert (0 * x).scatter_(0, index, index.float()).equal(x)
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.gather(0, index + (index == 7) * 2**16)


def test_an_expanded_index_is_still_private():
    x, column = wb.ones(3, 2, requires_grad=True), wb.tensor([[2], [2], [0]])
    taken = x.gather(0, column.expand(3, 2))
    column.zero_()
    taken.sum().backward()
    assert x.grad.tolist() == [[1, 1], [0, 0], [2, 2]]


def test_a_strided_or_expanded_mask_is_read_by_its_strides():
    x, mask = wb.arange(4), wb.tensor([True, False, False, True, True, False, False, True])
    assert mask[::2].nonzero().tolist() == [[0], [2]]
    assert x[mask[1::2]].tolist() == [1, 3]
    assert x.masked_select(wb.tensor(True)).tolist() == [0, 1, 2, 3]
