"""An op that remembers a plan, or has a short cut, gives what the long way round would give."""

import numpy as np
import pytest

import workbench as wb

GRID = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("count", [3, 600])
@pytest.mark.parametrize(("join", "expected"), [(wb.cat, np.concatenate), (wb.stack, np.stack)])
def test_joining_lists_of_mixed_layouts_and_dtypes(join, expected, count):
    kinds = [wb.tensor(GRID), wb.tensor(GRID.T.copy()).t(), wb.tensor(GRID).long()]
    for dim in (0, 1, 0):
        tensors = [kinds[index % 3] + index for index in range(count)]
        arrays = [GRID + index for index in range(count)]
        assert join(tensors, dim).tolist() == expected(arrays, dim).tolist()


def test_a_remembered_plan_does_not_excuse_a_wrong_argument():
    x = wb.ones(2, 2)
    assert wb.cat([x, x], 1).shape == (2, 4)
    with pytest.raises(TypeError):
        wb.cat([x, x], 1.0)
    assert x[wb.tensor([1])].shape == (1, 2)
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        x[wb.tensor([2])]


def test_numpy_scalars_are_converted_on_every_call():
    x = wb.tensor([1.0, 5.0])
    for _ in range(2):
        assert x.clamp(np.float32(2), np.int64(4)).tolist() == [2, 4]
        assert x.clone().add_(np.float64(1)).tolist() == [2, 6]
        with pytest.raises(TypeError, match="not str"):
            x.clamp("1", 2)


def test_a_mask_selects_alike_in_every_layout_and_its_gradient_outlives_it():
    for x in (wb.tensor(GRID), wb.tensor(GRID.T.copy()).t()):
        mask = x.requires_grad_() % 5 == 0
        chosen = x[mask]
        mask.zero_()
        chosen.sum().backward()
        assert chosen.tolist() == [0, 5, 10]
        assert x.grad.tolist() == (GRID % 5 == 0).tolist()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *((True, wb.bool), (255, wb.uint8), (-3, wb.int16), (-(2**31), wb.int32)),
        *((2**63 - 1, wb.int64), (0.5, wb.float16), (-0.25, wb.float32), (0.1, wb.float64)),
        (1 - 2j, wb.complex64),
    ],
)
def test_item_reads_the_element_of_a_view_as_a_python_number(value, dtype):
    found = wb.tensor([type(value)(0), value], dtype=dtype)[1].item()
    assert (found, type(found)) == (value, type(value))


def test_a_plan_follows_the_default_dtype():
    assert wb.tensor([0.5]).dtype is wb.float32
    wb.set_default_dtype(wb.float64)
    try:
        assert wb.tensor([0.5]).dtype is wb.arange(0, 1, 0.5).dtype is wb.float64
    finally:
        wb.set_default_dtype(wb.float32)


@pytest.mark.parametrize(
    ("factory", "fill"),
    [
        (lambda: wb.rand(5), wb.Tensor.uniform_),
        (lambda: wb.randn(5), wb.Tensor.normal_),
        (lambda: wb.randint(3, 90, (5,)), lambda x: x.random_(3, 90)),
    ],
)
def test_a_random_factory_draws_what_its_in_place_form_does(factory, fill):
    wb.manual_seed(0)
    made = factory()
    wb.manual_seed(0)
    assert made.tolist() == fill(wb.empty_like(made)).tolist()


@pytest.mark.parametrize(
    "choose", [lambda x: x.sort(), lambda x: x.topk(2), lambda x: x.median(0, keepdim=True)]
)
def test_the_indices_of_chosen_elements_may_be_overwritten_before_the_backward_pass(choose):
    x = wb.tensor([3.0, 1.0, 2.0], requires_grad=True)
    values, indices = choose(x)
    expected = [float(index in indices.tolist()) for index in range(3)]
    indices.fill_(10**9)
    values.sum().backward()
    assert x.grad.tolist() == expected


def test_a_mask_may_be_overwritten_after_an_assignment_or_be_its_target():
    start = wb.ones(3, requires_grad=True)
    x, mask = start * 1, wb.tensor([True, False, True])
    x[mask] = 5.0
    mask[mask] = False
    x.sum().backward()
    assert (x.tolist(), start.grad.tolist(), mask.any().item()) == ([5, 1, 5], [0, 1, 0], False)


@pytest.mark.parametrize(
    ("mode", "theirs"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_padding_two_dimensions_of_a_transposed_tensor(mode, theirs):
    padded = wb.nn.functional.pad(wb.tensor(GRID).t()[None], (2, 1, 0, 3), mode)
    assert padded[0].tolist() == np.pad(GRID.T, [(0, 3), (2, 1)], theirs).tolist()
