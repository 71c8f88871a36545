"""Every arrangement of threads, against NumPy. Shapes are chosen to leave ragged ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import workbench as wb
from workbench.core.execution import execute
from workbench.kernels import rows
from workbench.kernels.cuda import loops
from workbench.kernels.expression import operand, where
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes

pytestmark = pytest.mark.usefixtures("any_cuda")

# Many short rows; rows that fill a block; one that is split; then the same across memory.
ROWS = [((21, 3), 1), ((5, 37), 1), ((1, 601), 1), ((3, 70), 0), ((37, 5), 0), ((403, 2), 0)]


def sample(*shape, dtype=np.float32):
    values = np.random.default_rng(0).normal(size=shape)
    return (
        (values * 40).astype(np.int64).astype(dtype)
        if np.dtype(dtype).kind in "iub"
        else values.astype(dtype)
    )


def on_gpu(array):
    return wb.from_numpy(array).cuda()


def host(tensor):
    return tensor.cpu().numpy()


@pytest.mark.parametrize("count", [1, 19, 301])
def test_pointwise(count):
    x = sample(count)
    assert_array_equal(host(on_gpu(x) * 2.5), x * np.float32(2.5))


def test_strides_and_broadcasting():
    x, y = sample(3, 4, 5), sample(4, 1)
    result = on_gpu(x).permute(2, 1, 0)[::2] + on_gpu(y)
    assert_array_equal(host(result), x.transpose(2, 1, 0)[::2] + y)


def test_in_place_leaves_the_gaps_alone():
    x = sample(31, 20)
    on = on_gpu(x)
    on[:, 1::2].mul_(3)
    x[:, 1::2] *= 3
    assert_array_equal(host(on), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8])
def test_vectors_at_every_alignment(dtype):
    x = sample(9, 41, dtype=dtype)
    on = on_gpu(x)
    on[:, 1:37].add_(on[0, :36].clone())
    x[:, 1:37] += x[0, :36].copy()
    assert_array_equal(host(on), x)


@pytest.mark.parametrize("shape", [(5, 65), (1, 605)])
def test_rows_of_vectors(shape):
    x = sample(*shape)
    on, x = on_gpu(x)[:, 1:], x[:, 1:]
    assert_allclose(host(on.softmax(1)), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert_array_equal(host(on.argmax(1)), x.argmax(1))


def test_numbers_out_of_range():
    assert host(on_gpu(sample(1)) * 1e300)[0] == np.inf
    with pytest.raises((OverflowError, RuntimeError)):
        on_gpu(np.arange(3)) + 2**70


def test_counters():
    assert wb.arange(5, 45, 2, device="cuda").tolist() == list(range(5, 45, 2))


@pytest.mark.parametrize(("shape", "dim"), ROWS)
def test_sum(shape, dim):
    x = sample(*shape)
    assert_allclose(host(on_gpu(x).sum(dim)), x.sum(dim, np.float64), rtol=2e-7)


def test_sum_over_separate_dimensions():
    x = sample(5, 3, 4, 9)
    assert_allclose(host(on_gpu(x).sum((0, 2))), x.sum((0, 2), np.float64), rtol=2e-7)
    assert_allclose(host(on_gpu(x).sum((1, 3))), x.sum((1, 3), np.float64), rtol=2e-7)


def test_sum_of_nothing_and_of_infinities():
    assert wb.empty(3, 0, device="cuda").sum(1).tolist() == [0, 0, 0]
    x = np.array([[1, np.inf, 2], [np.inf, 0, -np.inf], [3e38, 3e38, 0]], np.float32)
    assert_array_equal(host(on_gpu(x).sum(1)), [np.inf, np.nan, np.inf])


@pytest.mark.parametrize(("shape", "dim"), ROWS[1:3] + ROWS[4:5])
def test_several_passes(shape, dim):
    x = sample(*shape)
    assert_allclose(
        host(on_gpu(x).softmax(dim)), np.exp(x) / np.exp(x).sum(dim, keepdims=True), rtol=3e-6
    )


@pytest.mark.parametrize(("shape", "dim"), [ROWS[1], ROWS[5]])
def test_maximum_with_ties_and_nan(shape, dim):
    x = sample(*shape).round()
    x[-1, -1] = np.nan
    values, indices = on_gpu(x).max(dim)
    assert_array_equal(host(values), x.max(dim))
    assert_array_equal(host(indices), x.argmax(dim))


@pytest.mark.parametrize(("shape", "dim"), ROWS)
def test_scan(shape, dim):
    x = sample(*shape, dtype=np.int64)
    assert_array_equal(host(on_gpu(x).cumsum(dim)), x.cumsum(dim))


def test_scan_keeps_its_operands_in_order():
    latest = rows.Fold("latest", lambda type: [0], lambda a, b: [where(b[0] != 0, b[0], a[0])])
    program = Program(
        "fill", (wb.int64,), (Output(latest.running(operand(0, wb.int64)), wb.int64),)
    )
    x = np.arange(601) * (np.arange(601) % 170 == 3)
    out = on_gpu(x * 0)
    execute(program, x.shape, on_gpu(x), out, reduced=(0,))
    assert_array_equal(host(out), np.maximum.accumulate(x))


def test_scans_and_folds_of_each_other():
    x = sample(601, dtype=np.int64)
    element = operand(0, wb.int64)
    once = rows.SUM.running(element - rows.max(element))
    for value, expected in [
        (once - rows.min(once), np.cumsum(x - x.max()) - np.cumsum(x - x.max()).min()),
        (rows.SUM.running(once), np.cumsum(x - x.max()).cumsum()),
    ]:
        out = on_gpu(x * 0)
        execute(
            Program("scans", (wb.int64,), (Output(value, wb.int64),)),
            x.shape,
            on_gpu(x),
            out,
            reduced=(0,),
        )
        assert_array_equal(host(out), expected)


def test_a_fold_of_booleans():
    output = Output(rows.max(operand(0, wb.bool)), wb.bool, per_row=True)
    x, out = on_gpu(np.arange(600).reshape(2, 300) == 555), on_gpu(np.zeros((2, 1), bool))
    execute(Program("any", (wb.bool,), (output,)), (2, 300), x, out, reduced=(1,))
    assert out.tolist() == [[False], [True]]


def test_sixty_four_bit_indices(monkeypatch):
    monkeypatch.setattr(loops, "_LONGEST_NARROW", 0)
    x = sample(3, 4, 150, dtype=np.int64)
    assert_array_equal(host(on_gpu(x).permute(2, 0, 1)[:9].contiguous()), x.transpose(2, 0, 1)[:9])
    assert on_gpu(x)[:, ::2, 1:].sum().item() == x[:, ::2, 1:].sum()


def test_gather():
    x, index = sample(7, 5), np.array([6, 0, 0, -2])
    assert_array_equal(host(on_gpu(x)[on_gpu(index)]), x[index])


@pytest.mark.parametrize("type", dtypes.ALL, ids=lambda type: type.name)
def test_scatter_adds_every_value(type):
    index = np.arange(23) % 5 % 3
    values = (np.arange(23) % 4 - 1 + (1j if type.is_complex else 0)).astype(type.numpy)
    expected = np.arange(7).astype(type.numpy)
    target = on_gpu(expected)
    target[1:].scatter_add_(0, on_gpu(index), on_gpu(values))
    np.add.at(expected[1:], index, values)
    assert target.tolist() == expected.tolist()


@pytest.mark.parametrize("type", [wb.float32, wb.float64, wb.int8], ids=lambda type: type.name)
def test_scatter_by_another_fold(type):
    index, values = np.arange(23) % 3, sample(23, dtype=type.numpy)
    output = Output(operand(1, type), type, into=0, offset=operand(2, wb.int64), combine=rows.MAX)
    expected = np.full(3, -100, type.numpy)
    target = on_gpu(expected)
    program = Program("scatter_max", (type, type, wb.int64), (output,))
    execute(program, index.shape, target[0], on_gpu(values), on_gpu(index))
    np.maximum.at(expected, index, values)
    assert_array_equal(host(target), expected)


@pytest.mark.parametrize("shape", [(4, 1), (3, 32), (2, 33), (1, 150)])
def test_sort_is_stable(shape):
    x = sample(*shape, dtype=np.int64) // 20
    assert_array_equal(host(on_gpu(x).argsort(dim=1, stable=True)), x.argsort(1, kind="stable"))


def test_a_fault_waits_for_the_next_read_and_harms_nothing():
    x = on_gpu(sample(4))
    x[on_gpu(np.array([1, 4, -9]))]
    with pytest.raises(IndexError, match="index out of range in index, which was queued earlier"):
        x.cpu()
    assert_array_equal(host(x), sample(4))


def test_synchronize_raises_the_first_fault():
    counts = on_gpu(np.arange(3))
    counts // counts
    counts[counts + 1]
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        wb.cuda.synchronize()
    wb.cuda.synchronize()
