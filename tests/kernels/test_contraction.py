"""Every way of arranging a contraction on the CPU gives the exact sums, and writes nothing else."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import workbench as wb
from workbench.kernels import scalar
from workbench.kernels.cpu import arrangement
from workbench.kernels.cpu.contraction import bind, with_epilogue
from workbench.kernels.expression import operand
from workbench.kernels.faults import Fault
from workbench.kernels.geometry import Axis, Contraction
from workbench.kernels.prepare import arrange_contraction, arrange_loop
from workbench.kernels.program import Output, Program
from workbench.kernels.work import LoopWork
from workbench.spec.devices import CPU

GROUPS = "ab", "cd", "ef", "gh"  # Batch, rows, columns and depth have two axes each.
OPERANDS = "abcdgh", "abghef", "abef", "abcdef"


def address(array):
    return array.ctypes.data


def random_operand(rng, shape):
    """Small integers, so that sums are exact, with axes in any order and perhaps gaps."""
    strides, reach = [0] * len(shape), int(rng.choice([1, 1, 1, 2]))
    for dim in rng.permutation(len(shape)) if rng.random() < 0.6 else range(len(shape))[::-1]:
        strides[dim] = 4 * reach
        reach = reach * shape[dim] + int(rng.choice([0, 0, 3]))
    memory = rng.integers(-4, 5, reach + 128).astype(np.float32)
    return memory, as_strided(memory[64:], shape, strides)


def random_case(rng, unit=1):
    totals = [rng.choice(each) for each in ([1, 1, 4], [1, 9, 70, 300], [2, 40, 150], [3, 50, 900])]
    sizes = {}
    for (outer, inner), total in zip(GROUPS, totals, strict=True):
        sizes[outer] = int(rng.choice([1, 1, 2, 5])) if total > 1 else 1
        sizes[inner] = max(1, int(total * rng.uniform(0.7, 1.3)) // sizes[outer])
    sizes["g"], sizes["h"] = (x if x == 1 else x - x % unit for x in (sizes["g"], sizes["h"]))
    memories, arrays = zip(
        *(random_operand(rng, [sizes[letter] for letter in each]) for each in OPERANDS), strict=True
    )

    def axis(letter):
        pairs = zip(arrays, OPERANDS, strict=True)
        steps = [array.strides[on.index(letter)] // 4 if letter in on else 0 for array, on in pairs]
        return Axis(sizes[letter], tuple(steps))

    groups = (tuple(map(axis, group)) for group in GROUPS)
    work = arrange_contraction(Contraction(wb.float32, *groups, bool(rng.integers(2))))
    return work, arrays, memories[3]


@pytest.mark.parametrize("threads", [1, 3])
def test_every_arrangement_is_exact(threads, request):
    before = wb.get_num_threads()
    request.addfinalizer(lambda: wb.set_num_threads(before))
    wb.set_num_threads(threads)
    for seed in range(30):
        rng = np.random.default_rng([seed, threads])
        work, (a, b, bias, out), memory = random_case(rng)
        blank = memory.copy()
        out[...] = np.einsum("{},{}->{}".format(*OPERANDS[:2], OPERANDS[3]), a, b, optimize=True)
        out += work.has_bias * bias[:, :, None, None]
        expected = memory.copy()
        for plan in arrangement.arrangements(work):
            memory[:] = blank
            addresses = address(a), address(b), work.has_bias * address(bias), address(out)
            assert bind(plan).run(*addresses) == 0
            assert np.array_equal(memory, expected), (seed, plan)


@pytest.mark.parametrize("dtype", [wb.bfloat16, wb.float16])
def test_every_arrangement_of_a_half_type_rounds_once(dtype):
    for seed in range(16):
        # Some processors take an even depth in pairs.
        work, arrays, _ = random_case(np.random.default_rng(seed), unit=1 + seed % 2)
        # The same strides, over memory of the half type.
        a, b, bias, out = (wb.from_numpy(each) for each in arrays)
        halves = [
            wb.empty_strided(x.shape, x.stride(), dtype=dtype).copy_(x) for x in (a, b, bias, out)
        ]
        exact = wb.einsum("{},{}->{}".format(*OPERANDS[:2], OPERANDS[3]), a, b)
        expected = (exact + work.has_bias * bias[:, :, None, None]).to(dtype)
        for plan in arrangement.arrangements(work._replace(dtype=dtype)):
            halves[3].fill_(7)
            assert bind(plan).run(*(each.data_ptr() for each in halves)) == 0
            assert wb.equal(halves[3], expected), (seed, plan)


@pytest.mark.parametrize(("rows", "dtype"), [(1, wb.float32), (3, wb.float32), (1, wb.bfloat16)])
def test_a_few_rows_times_a_large_matrix(rows, dtype):
    rng = np.random.default_rng(0)
    x, w, bias = (rng.integers(-4, 5, shape) for shape in [(2, rows, 77), (2, 103, 77), (103,)])
    given = [wb.tensor(each, dtype=dtype) for each in (x, w, bias)]
    pairs = [
        (wb.nn.functional.linear(given[0][0], given[1][0], given[2]), x[0] @ w[0].T + bias),
        (given[0] @ given[1].mT, x @ w.mT),
        (given[1] @ given[0].mT, w @ x.mT),
    ]
    assert all(wb.equal(found, wb.tensor(exact).to(dtype)) for found, exact in pairs)


@pytest.mark.parametrize("padding", [0, 1, (1, 0)])
@pytest.mark.parametrize("size", [(4, 33, 21, 17), (18, 32, 7, 8)])
def test_winograd_is_exact_on_small_integers(size, padding):
    wb.manual_seed(0)
    x, w, bias = (wb.randint(-3, 4, shape) for shape in [size, (35, size[1], 3, 3), (35,)])
    w = w if padding == (1, 0) else 2 * w + 1  # A weight of 0 has it multiply directly.
    results = []
    for dtype in (wb.float32, wb.float64):  # Only the first takes that path.
        leaves = [each.to(dtype).requires_grad_() for each in (x, w, bias)]
        out = wb.nn.functional.conv2d(*leaves, padding=padding)
        results.append([out, *wb.autograd.grad(out, leaves, out.detach() % 3)])
    assert all(wb.equal(found.double(), exact) for found, exact in zip(*results, strict=True))


def test_winograd_keeps_a_nan_in_its_windows():
    x = wb.ones(2, 32, 20, 20)
    x[0, 0, 5, 6] = float("nan")
    spoilt = wb.nn.functional.conv2d(x, wb.ones(32, 32, 3, 3), padding=1).isnan()
    assert spoilt.sum() == 32 * 9 and spoilt[0, :, 4:7, 5:8].all()


def test_winograd_keeps_an_infinity():
    x = wb.ones(2, 32, 20, 20)
    x[1, 3, 5, 6] = float("inf")
    out = wb.nn.functional.conv2d(x, wb.ones(32, 32, 3, 3), padding=1)
    assert out.isposinf().sum() == 32 * 9 and not out.isnan().any()


def test_a_masked_convolution_sees_nothing_of_the_future():
    x, w = wb.randn(2, 32, 20, 20, requires_grad=True), wb.randn(32, 32, 3, 3)
    w[:, :, 1, 1:] = w[:, :, 2] = 0
    wb.nn.functional.conv2d(x, w, padding=1)[:, :, 7:9, 7].sum().backward()
    assert (x.grad.abs().sum((0, 1)) > 0).sum() == 7


@pytest.mark.parametrize("shape", [(3, 70, 131), (200, 7, 9)])
def test_a_transposing_copy(shape):
    x = wb.randn(shape)
    assert np.array_equal(x.mT.contiguous().numpy(), x.numpy().mT)


def product_of(rows, depth, columns):
    axes = [(rows, (depth, 0, 0, columns)), (columns, (0, 1, 0, 1)), (depth, (1, columns, 0, 0))]
    return arrange_contraction(Contraction(wb.float32, (), *((Axis(*x),) for x in axes), False))


def loop_over(shape, result_strides, other_strides, out_strides):
    x, other = operand(0, wb.float32), operand(1, wb.float32)
    value = scalar.require(x < 1e6, Fault.INDEX, scalar.maximum(x + other, 0))
    program = Program("after", (wb.float32,) * 2, (Output(value, wb.float32),))
    strides = result_strides, other_strides, out_strides
    return arrange_loop(LoopWork(CPU, program, shape, strides, ()))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(50, 7, 32), (301, 700, 320)])
@pytest.mark.parametrize("is_broadcast", [False, True])
def test_an_epilogue_sees_each_finished_element(rows, depth, columns, is_broadcast):
    rng, dense = np.random.default_rng(0), (columns, 1)
    shapes = (rows, depth), (depth, columns), (1 if is_broadcast else rows, columns)
    a, b, other = (rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes)
    product, out = np.empty((2, rows, columns), np.float32)
    loop = loop_over((rows, columns), dense, (0, 1) if is_broadcast else dense, dense)
    launch = with_epilogue(product_of(rows, depth, columns), loop)
    arguments = [address(a), address(b), 0, *map(address, (product, product, other, out))]
    assert launch.run(*arguments) == 0
    np.testing.assert_array_equal(out, np.maximum(a @ b + other, 0))
    a[-1, 0] = b[0, -1] = 1e4
    assert launch.run(*arguments) == Fault.INDEX


def test_no_epilogue_for_a_loop_that_goes_down_the_columns():
    loop = loop_over((64, 64), (64, 1), (1, 64), (1, 64))
    assert with_epilogue(product_of(64, 64, 64), loop) is None
