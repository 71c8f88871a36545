"""Cases in which tensor libraries are known to give a wrong number without complaint."""

import pytest

import workbench as wb

pytestmark = pytest.mark.usefixtures("both_paths")
T = wb.tensor


def gradient(function, values):
    x = T(values, requires_grad=True)
    function(x).sum().backward()
    return x.grad.tolist()


def test_promotion():
    assert (T([1]) * T([1.0])).dtype is wb.float32
    assert (T([1.0]) + T(1.0, dtype=wb.float64)).dtype is wb.float32
    assert (T([1]) / 2).dtype is wb.float32
    assert wb.ones(2, 2, dtype=wb.bool).triu().dtype is wb.bool
    total = T([200, 200], dtype=wb.uint8).sum()
    assert (total.dtype, total.item()) == (wb.int64, 400)


def test_overwriting_a_saved_output_is_an_error():
    y = wb.ones(3, requires_grad=True).exp()
    y[0] = 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_gradient_through_a_write_to_a_view():
    def scale_the_start(x):
        y = x * 1
        y[:2].mul_(3)
        return y

    assert gradient(scale_the_start, [1.0, 2.0, 3.0]) == [3, 3, 1]


def test_repeated_indices():
    assert gradient(lambda x: x[[0, 0, 1]], [1.0, 2.0, 3.0]) == [2, 1, 0]
    x = wb.zeros(3)
    x[[0, 0, 1]] += 1
    assert x.tolist() == [1, 1, 0]


def test_an_integer_is_no_advanced_index():
    assert wb.zeros(2, 3, 4)[0, :, [1, 2]].shape == (3, 2)


def test_overlapping_writes_are_refused():
    x = wb.arange(4.0)
    with pytest.raises(RuntimeError, match="single memory location"):
        x[1:].add_(x[:-1])
    with pytest.raises(RuntimeError, match="single memory location"):
        x[:1].expand(3).add_(1)
    assert x.tolist() == [0, 1, 2, 3]
    assert x[:1].expand(3).fill_(7).tolist() == [7, 7, 7]


def test_an_overlap_that_pytorch_misses_reads_the_old_values():
    x = wb.arange(8.0)
    x[2::2].add_(x[:-2:2])
    assert x.tolist() == [0, 1, 2, 3, 6, 5, 10, 7]


def test_one_row_can_be_assigned_to_all():
    x = wb.arange(4).view(2, 2)
    x[:] = x[1]
    assert x.tolist() == [[2, 3], [2, 3]]


def test_two_tensors_over_one_array_overlap_too():
    values = wb.arange(6.0).numpy()
    wb.from_numpy(values[1:]).add_(wb.from_numpy(values[:-1]))
    assert values.tolist() == [0, 1, 3, 5, 7, 9]


def test_gradients_at_kinks():
    assert gradient(wb.relu, [0.0]) == [0]
    assert gradient(lambda x: x.clamp(min=0), [0.0]) == [1]
    assert gradient(lambda x: wb.maximum(x, T(0.0)), [0.0]) == [0.5]
    assert gradient(wb.prod, [2.0, 0.0, 3.0]) == [0, 6, 0]


def test_complex_gradient():
    assert gradient(lambda z: z.abs() ** 2, [3 + 4j]) == [pytest.approx(6 + 8j)]


def test_choosing_between_complex_values_keeps_both_parts():
    assert wb.where(T([True, False]), T(1 + 2j), T(3 + 4j)).tolist() == [1 + 2j, 3 + 4j]


def test_gradients_never_share_memory():
    a, b = wb.ones(3, requires_grad=True), wb.ones(3, requires_grad=True)
    given = wb.ones(3)
    (a + b).backward(given)
    assert len({a.grad.data_ptr(), b.grad.data_ptr(), given.data_ptr()}) == 3
    a.grad = b.grad = None
    ((a + b) * 2).sum().backward()
    a.grad.zero_()
    assert b.grad.tolist() == [2, 2, 2]


def test_copies_and_gradients_align_by_name():
    values = wb.arange(4.0).view(2, 2).rename("b", "a")
    x = wb.zeros(2, 2, names=("a", "b"), requires_grad=True)
    (x * 1).backward(values)
    assert x.grad.tolist() == x.detach().copy_(values).tolist() == [[0, 2], [1, 3]]
    with pytest.raises(RuntimeError, match="paired"):
        wb.zeros(2, 2, names=("a", "c")).copy_(values)


def test_a_factor_of_zero_drops_its_term():
    ones, unknown = wb.ones(1, 1), wb.full((1, 1), wb.nan)
    assert wb.addmm(unknown, ones, ones, beta=0).item() == 1
    assert wb.addmm(ones, unknown, ones, alpha=0).item() == 1


def test_variance_and_median():
    x = T([1.0, 2.0, 3.0, 4.0])
    assert x.var().item() == pytest.approx(5 / 3)
    assert x.median().item() == 2


@pytest.mark.parametrize("shape", [(2_000_000, 2), (2_000_000, 8), (2_000_000,)])
def test_long_sums_do_not_drift(shape):
    assert wb.full(shape, 0.1).sum(0).flatten()[0].item() == pytest.approx(200000, rel=1e-6)
