"""Displays of real tensors, of every dtype and kind."""

import numpy as np
import pytest

import workbench as wb
from support.markup import visible_text

DTYPES = {each for each in vars(wb).values() if isinstance(each, wb.dtype)}
QUANTIZED = {each for each in DTYPES if each.name.startswith("q")}
SHAPES = [(), (0,), (2, 0), (5,), (20, 30), (2,) * 8]


def show_all(tensor):
    assert tensor.dtype.name in visible_text(tensor)
    assert "tensor(" in repr(tensor)
    if not tensor.is_sparse:
        assert visible_text(tensor.show(n=3)) and visible_text(tensor.show(kind="histogram"))
        assert visible_text(wb.debug.storage(tensor))
    assert visible_text(wb.debug.graph(tensor))
    assert bool(wb.debug.compare(tensor, tensor, equal_nan=True)) != tensor.is_meta


@pytest.mark.parametrize("dtype", sorted(DTYPES - QUANTIZED, key=str), ids=str)
def test_every_dtype_shows(dtype):
    for shape in SHAPES:
        values = np.random.default_rng(0).uniform(0, 9, shape)
        show_all(wb.tensor(np.asarray(values).astype(dtype.numpy)))
        show_all(wb.empty(shape, dtype=dtype, device="meta"))
        if dtype.is_floating_point or dtype.is_complex:
            show_all(wb.tensor(np.full(shape, np.nan, dtype.numpy), requires_grad=True))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_kind_shows(shape):
    dense = wb.ones(shape)
    show_all(dense.to_sparse())
    show_all(wb.nn.Parameter(dense))
    for dtype in QUANTIZED:
        show_all(wb.quantize_per_tensor(dense, 0.5, 0, dtype))
