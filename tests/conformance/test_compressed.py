"""Compressed sparse layouts and quantization per channel, against PyTorch."""

import copy
import pickle

import numpy as np
import pytest
import torch

import workbench as wb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MATRIX = np.array([[0, 1, 0, 0, 2, 0], [0] * 6, [3, 0, 0, 0, 0, 4], [0, 5, 0, 0, 0, 0]], "f4")
LAYOUTS = {"csr": None, "csc": None, "bsr": (2, 2), "bsc": (2, 3)}


def compressed(library, name, values=MATRIX):
    layout = getattr(library, f"sparse_{name}")
    return library.tensor(values).to_sparse(layout=layout, blocksize=LAYOUTS[name])


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("values", [MATRIX, np.stack([MATRIX, 2 * MATRIX])], ids=["one", "batch"])
def test_parts_are_pytorchs(name, values):
    ours = compressed(wb, name, values)
    assert repr(ours).split() == repr(compressed(torch, name, values)).split()
    for same in (ours, ours.to_sparse(), copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        assert same.to_dense().tolist() == values.tolist()
    assert name in ours._repr_html_()


@pytest.mark.parametrize("name", LAYOUTS)
def test_arithmetic(name):
    s, dense, x = compressed(wb, name), wb.tensor(MATRIX), wb.arange(12.0).view(6, 2)
    for use in (
        lambda a: a @ x,
        lambda a: x.t() @ a.t(),
        lambda a: wb.mm(a.double(), x.double()),
        lambda a: a + a * 2 - a / 4,
        lambda a: dense + -a,
        lambda a: a.sum(),
    ):
        assert use(s).to_dense().tolist() == use(dense).tolist()
    assert ((s + s).layout, s.t().t().layout) == (s.layout, s.layout)
    with pytest.raises(NotImplementedError, match="to_dense"):
        s.cumsum(0)


def test_gradients():
    values = wb.tensor([1.0, 2.0], requires_grad=True)
    leaf = wb.sparse_csr_tensor([0, 1, 2], [1, 0], [1.0, 2.0], requires_grad=True)
    for s in (wb.sparse_csr_tensor([0, 1, 2], [1, 0], values), leaf):
        (s @ wb.tensor([10.0, 20.0])).sum().backward()
    assert values.grad.tolist() == leaf.grad.values().tolist() == [20, 10]
    assert leaf.grad.layout is wb.sparse_csr


def test_empty_and_hybrid():
    assert wb.zeros(2, 3).to_sparse_csc().ccol_indices().tolist() == [0, 0, 0, 0]
    hybrid = wb.sparse_csr_tensor(wb.tensor([0, 0, 1]).int(), [0], [[1, 2]])
    assert (hybrid.to_dense().tolist(), hybrid.dense_dim()) == ([[[0, 0]], [[1, 2]]], 1)
    assert hybrid.crow_indices().dtype is wb.int32


@pytest.mark.parametrize(
    ("starts", "columns", "message"),
    [
        ([0, 2, 1], [0], "must rise"),
        ([1, 1, 1], [0], "must rise"),
        ([0, 1, 1], [2], "found index 2"),
        ([0, 1, 1], [-1], "negative"),
        ([0, 1], [0], "does not suit"),
        ([0, 1, 2], [0, 1], "do not suit"),
    ],
)
def test_indices_are_checked(starts, columns, message):
    with pytest.raises(RuntimeError, match=message):
        wb.sparse_csr_tensor(starts, columns, [1.0], (2, 2))


def per_channel(library, values=MATRIX):
    scales, zero_points = library.tensor([0.3, 1, 0.01, 2]), library.tensor([0, 1, 2, -3])
    return library.quantize_per_channel(
        library.tensor(values), scales, zero_points, 0, library.qint8
    )


def test_quantizing_per_channel():
    ours, theirs = per_channel(wb), per_channel(torch)
    assert ours.int_repr().tolist() == theirs.int_repr().tolist()
    assert ours.dequantize().tolist() == theirs.dequantize().tolist()
    assert repr(ours).split() == repr(theirs).split()
    assert "qint8" in ours._repr_html_()


@pytest.mark.parametrize("make", [per_channel, lambda library, x: compressed(library, "csr", x)])
def test_as_a_modules_buffer(make):
    old, new = wb.nn.Module(), wb.nn.Module()
    old.register_buffer("x", make(wb, MATRIX))
    new.register_buffer("x", make(wb, 0 * MATRIX))
    new.load_state_dict(old.state_dict())
    assert repr(new.x) == repr(old.x)
