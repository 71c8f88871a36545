import copy
import pickle

import pytest

import workbench as wb


def quantized(dtype=wb.quint8):
    return wb.quantize_per_tensor(wb.tensor([[-9.0, -0.3], [1.1, 1e12]]), 0.5, 10, dtype)


@pytest.mark.parametrize(
    ("dtype", "integers", "size"),
    [
        (wb.quint8, [[0, 9], [12, 255]], 1),
        (wb.qint8, [[-8, 9], [12, 127]], 1),
        (wb.qint32, [[-8, 9], [12, 2**31 - 1]], 4),
    ],
)
def test_values_are_rounded_and_clamped(dtype, integers, size):
    q = quantized(dtype)
    assert (q.dtype, q.is_quantized, q.element_size()) == (dtype, True, size)
    assert (q.q_scale(), q.q_zero_point(), q.qscheme()) == (0.5, 10, wb.per_tensor_affine)
    assert q.int_repr().tolist() == integers
    assert wb.dequantize(q)[0, 1].item() == q[0, 1].item() == -0.5


def test_views_keep_the_grid():
    q = quantized()
    assert q.T.flatten().dequantize().tolist() == q.dequantize().T.flatten().tolist()
    assert q.to("meta").dtype is wb.quint8
    assert q.to(q) is q.to(wb.quint8) is q
    assert q.rename("a", "b").dequantize().names == ("a", "b")


@pytest.mark.parametrize(
    "call",
    [
        lambda q: q + 1,
        lambda q: q.sum(),
        lambda q: q.float(),
        lambda q: q.numpy(),
        lambda q: q.view(wb.int8),
        lambda q: wb.zeros_like(q),
        lambda q: wb.ones(2, 2) @ q,
        lambda q: wb.ones(2).to(q.dtype),
        lambda q: q.requires_grad_(),
    ],
)
def test_the_integers_are_never_taken_for_values(call):
    with pytest.raises((RuntimeError, TypeError), match=r"quint8|dequantize"):
        call(quantized())


@pytest.mark.parametrize(
    ("value", "scale", "zero_point", "message"),
    [
        (1.0, 0.0, 0, "scale"),
        (1.0, wb.nan, 0, "scale"),
        (1.0, 1.0, 256, "zero_point"),
        (wb.nan, 1.0, 0, "NaN"),
        (1, 1.0, 0, "float32"),
    ],
)
def test_bad_arguments(value, scale, zero_point, message):
    with pytest.raises(RuntimeError, match=message):
        wb.quantize_per_tensor(wb.tensor([value]), scale, zero_point, wb.quint8)


@pytest.mark.parametrize("again", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(again):
    q = quantized()
    twin = again(q)
    assert twin.equal(q)
    assert again(q.dtype) is q.dtype
    twin.copy_(wb.zeros(2, 2))
    assert not twin.equal(q)


def test_display_shows_values_and_the_grid():
    assert "scale 0.5 · zero point 10" in quantized()._repr_html_()
    assert "122.5" in str(quantized().show())
