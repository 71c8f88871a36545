"""Bad input raises PyTorch's exception class, shows the operands, and changes nothing."""

import math

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F

# `x` is a float32[2, 3] and `n` an int64[3], and both must be as they were afterwards.
CASES = [
    ("x + wb.ones(4)", RuntimeError, r"float32\[2, 3\] and float32\[4\]"),
    ("x.add_(wb.ones(5, 2, 3))", RuntimeError, r"\[5, 2, 3\]"),
    ("x + wb.ones(3, device='meta')", RuntimeError, "same device"),
    ("x + 'text'", TypeError, "unsupported operand"),
    ("wb.exp([1.0])", TypeError, "must be Tensor"),
    ("n.add_(0.5)", RuntimeError, "float32 can't be cast"),
    ("n.div_(2)", RuntimeError, "can't be cast"),
    ("n.floor_divide_(wb.tensor([1, 1, 0]))", RuntimeError, "ZeroDivisionError"),
    ("n % 0", RuntimeError, "ZeroDivisionError"),
    ("n + 2**70", OverflowError, "too large|too big"),
    ("n.fill_(1e30)", RuntimeError, "overflow"),
    ("n.requires_grad_()", RuntimeError, r"int64\[3\]"),
    ("wb.add(x, x, out=n)", RuntimeError, "can't be cast"),
    ("x @ x", RuntimeError, r"float32\[2, 3\] and float32\[2, 3\]"),
    ("x @ n", RuntimeError, "same dtype"),
    ("x.sum(2)", IndexError, "Dimension out of range"),
    ("x.sum((0, -2))", RuntimeError, "multiple times"),
    ("x[:0].max()", RuntimeError, "no element"),
    ("x.view(4)", RuntimeError, "invalid for input of size 6"),
    ("x.t().view(6)", RuntimeError, "reshape"),
    ("x.expand(2, 4)", RuntimeError, r"float32\[2, 3\]"),
    ("x.permute(0, 0)", RuntimeError, "multiple times"),
    ("x[2]", IndexError, "index 2 is out of bounds"),
    ("x[0, 0, 0]", IndexError, "too many indices"),
    ("x[::-1]", ValueError, "step"),
    ("x[0.5]", IndexError, "valid indices"),
    ("x[wb.ones(2)]", IndexError, "float32"),
    ("x[wb.ones(3, dtype=wb.bool)]", IndexError, "mask"),
    ("x[[0, 2**62]] = 7.0", IndexError, "out of bounds"),
    ("x[:, [0, 1, -4]] = 7.0", IndexError, "index -4"),
    ("x[0] = wb.ones(2)", RuntimeError, r"float32\[2\]"),
    ("x.scatter_(1, wb.tensor([[0], [3]]), 7.0)", RuntimeError, "index 3"),
    ("x.as_strided((3, 3), (3, 1))", RuntimeError, "out of bounds"),
    ("x.as_strided((2,), (-1,), 3)", RuntimeError, "strides"),
    ("x.as_strided((2, 2), (2**63, 2**63))", RuntimeError, "strides"),
    ("x.narrow(1, 2, 2)", RuntimeError, "narrow"),
    ("x.copy_(wb.ones(7))", RuntimeError, r"float32\[7\]"),
    ("wb.cat([x, x.t()])", RuntimeError, r"float32\[3, 2\]"),
    ("wb.zeros(-1)", RuntimeError, "negative"),
    ("wb.zeros(2**40, 2**40)", RuntimeError, "overflow"),
    ("wb.zeros(2**50)", RuntimeError, "allocate"),
    ("wb.zeros([1] * 65)", RuntimeError, "at most 64"),
    ("wb.zeros(2, dtype='float128')", TypeError, "float128"),
    ("wb.zeros(2, device='tpu')", RuntimeError, "tpu"),
    ("wb.zeros(2, 2, names=('a', 'a'))", RuntimeError, "twice"),
    ("x.item()", RuntimeError, "6 elements"),
    ("bool(x)", RuntimeError, "ambiguous"),
    ("x.sum().backward()", RuntimeError, "does not require grad"),
    ("x.to('meta').tolist()", NotImplementedError, "meta"),
    ("F.linear(x, wb.ones(4, 2))", RuntimeError, r"float32\[4, 2\]"),
    ("F.conv1d(x, wb.ones(1, 2, 5))", RuntimeError, "too small"),
    ("F.conv1d(x, wb.ones(1, 3, 1))", RuntimeError, "3 channels"),
    ("F.conv1d(x, wb.ones(1, 2, 1), stride=0)", RuntimeError, "greater than zero"),
    ("F.max_pool1d(x, 4)", RuntimeError, "too small"),
    ("F.embedding(n, x)", IndexError, "index 2"),
    ("F.cross_entropy(x, wb.tensor([0, 3]))", IndexError, "Target 3"),
    ("F.cross_entropy(x, n)", ValueError, r"int64\[3\]"),
    ("F.layer_norm(x, (2,))", RuntimeError, r"float32\[2, 3\]"),
]


@pytest.mark.parametrize(("statement", "error", "message"), CASES, ids=[case[0] for case in CASES])
def test_refusal(statement, error, message):
    x, n = wb.arange(6.0).view(2, 3), wb.arange(3)
    with pytest.raises(error, match=message):
        exec(statement, {"wb": wb, "F": F, "x": x, "n": n})
    assert (x.tolist(), n.tolist()) == ([[0, 1, 2], [3, 4, 5]], [0, 1, 2])
    assert x._version == n._version == 0


@pytest.mark.usefixtures("both_paths")
@pytest.mark.filterwarnings("error")
def test_floating_point_trouble_is_silent():
    x = wb.tensor([1.0, -1.0, 0.0])
    np.testing.assert_array_equal((x / 0).numpy(), [math.inf, -math.inf, math.nan])
    assert (x * 3e38 * 10).tolist() == [math.inf, -math.inf, 0]
    assert (x * 1e6).half().tolist() == [math.inf, -math.inf, 0]
    assert wb.tensor([1e300]).item() == math.inf
    assert (wb.tensor([1 + 1j]) / 0).isinf().item()


def test_huge_steps_stay_inside_the_buffer():
    x = wb.arange(6.0).view(1, 1, 6)
    assert x[..., :: 2**62].tolist() == [[[0]]]
    assert F.conv1d(x, wb.ones(1, 1, 1), stride=2**62).tolist() == [[[0]]]
    assert F.max_pool1d(x, 2, stride=2**62).tolist() == [[[1]]]


def test_read_only_memory_cannot_be_written():
    values = np.arange(3.0)
    values.flags.writeable = False
    x = wb.from_numpy(values)
    for write in (x.zero_, x[1:].exp_, x.data.neg_, lambda: wb.neg(x, out=x)):
        with pytest.raises(RuntimeError, match="read-only"):
            write()
    assert not x.numpy().flags.writeable
