import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from support.markup import visible_text
from workbench.debug import compare

pytestmark = pytest.mark.filterwarnings("error")

A = np.random.default_rng(0).normal(size=(12, 12)).astype(np.float32)
CUBE, WIDE = A.reshape(4, 6, 6), A[:6]


def with_value(index, value):
    changed = A.copy()
    changed[index] = value
    return changed


@pytest.mark.parametrize(
    ("a", "b", "hint"),
    [
        (A, A.T, "looks transposed: b is a.T"),
        (WIDE, WIDE.T, "looks transposed: b is a.T"),
        (CUBE, CUBE.transpose(0, 2, 1), "looks transposed: b is a.transpose(1, 2)"),
        (CUBE, CUBE.transpose(1, 2, 0), "looks transposed: b is a.permute(1, 2, 0)"),
        (WIDE, WIDE.T.reshape(6, 12), "looks reshaped where a transpose was meant"),
        (A[:, :1], A[:, 0], "the same values in another shape: b is a.reshape((12,))"),
        (A[0], A[[0, 0, 0]], "looks broadcast: b is a.expand((3, 12))"),
        (A, A[1:-1, 1:-1], "looks cropped: b is a[1:11, 1:11]"),
        (A, A[:, ::-1], "looks flipped: b is a.flip(1)"),
        (A, np.roll(A, 1, 1), "looks shifted by 1: b[:, 1:] is a[:, :11]"),
        (A, np.sort(A), "the same values in another order"),
        (A, -A, "looks scaled: b is -a"),
        (A, A / 12, "looks scaled: b is a / 12, as between a sum and a mean"),
        (A, A * 2.5, "looks scaled: b is a * 2.5"),
        (A, A - 3, "looks offset: b is a - 3"),
        (A, A * 2 + 1, "looks rescaled: b is a * 2 + 1"),
        (A, np.exp(A), "b is a.exp()"),
        (A + 1j * A.T, A - 1j * A.T, "b is a.conj()"),
        (A, 0 * A, "b is all zero"),
        (A > 0, A <= 0, "looks inverted: b is ~a"),
        (A, A.astype(np.float16).astype(np.float32), "looks rounded: b is a.half()"),
        (A.astype(ml_dtypes.bfloat16).astype(np.float32), A, "looks rounded: a is b.bfloat16()"),
        (A, A + 2e-5 * A.T, "may be rounding"),
        (A, with_value((3, 4), np.nan), "they differ only where b is NaN or infinite"),
        (A, with_value(A.T > 1, 0), "they differ only where b is zero"),
        (A, with_value(11, 7), "all differences lie in [11:, :]"),
        (A, np.pad(A[1:-1, 1:-1], 1, "edge"), "all differences lie on the border"),
        (with_value(0, np.nan), with_value(0, np.nan), "they differ only in that NaN never"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hints(a, b, hint):
    result = compare(a, b)
    assert not result
    assert result.hints[0].startswith(hint)
    assert hint in repr(result) and hint in visible_text(result)


@pytest.mark.parametrize("shape", [(3,), (2, 2), (12, 12), (3, 4, 5)])
def test_unrelated_values_get_no_hint(shape):
    for seed in range(10):
        assert compare(*np.random.default_rng(seed).normal(size=(2, *shape))).hints == []


def test_differences_are_counted_and_located():
    b = with_value((2, 3), 50)
    b[7, 1] += 1
    result = compare(wb.tensor(A, requires_grad=True), b)
    assert (result.mismatches, result.worst) == (2, (2, 3))
    assert "2 of 144 differ" in repr(result) and "[7, 1]" in visible_text(result)
    assert compare(A, b, atol=2).mismatches == 1


def test_agreement_follows_the_coarser_dtype():
    assert "equal" in repr(compare(A, A))
    assert compare(A, A.astype(np.float16)) and not compare(A, A.astype(np.float16), rtol=0)
    assert compare([np.inf, np.nan], [np.inf, np.nan], equal_nan=True)
    assert not compare([np.inf], [-np.inf])


def test_integers_are_compared_exactly():
    result = compare([2**62, 5], [2**62 + 1, 5])
    assert result.mismatches == 1
    assert repr(result).splitlines()[-1].split() == ["[0]", str(2**62), str(2**62 + 1), "-1"]
    assert repr(compare(np.uint8([0]), np.uint8([255]))).endswith("-255")


def test_names_are_matched():
    a = wb.tensor(A).refine_names("row", "column")
    assert compare(a, a.align_to("column", "row"))


def test_other_kinds_are_compared_by_value():
    dense = wb.eye(3)
    assert compare(dense.to_sparse(), wb.quantize_per_tensor(dense, 0.5, 0, wb.quint8))
    unknown = compare(dense, dense.to("meta"))
    assert unknown.mismatches is None and "the shapes are equal" in visible_text(unknown)


SHAPES = [(), (0,), (3, 0), (1,), (5,), (150,), (3, 20), (2,) * 8]
FILLS = [0, True, np.nan, np.inf, 1.7e308, -1.7e308, 1j, 2**63 - 1, np.int8(-128)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_nothing_raises(shape):
    noise = np.random.default_rng(0).normal(size=shape)
    samples = [noise, noise > 0, noise * 1j, *(np.full(shape, fill) for fill in FILLS)]
    for at, a in enumerate(samples):
        for b in [*samples[at % 3 :: 3], np.ones((2, 3)), 1.0]:
            result = compare(a, b)
            assert result._verdict in visible_text(result) and result._verdict in repr(result)


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match=r"b must be a tensor.* not str"):
        compare(A, "A")
    with pytest.raises(ValueError, match="cannot be negative"):
        compare(A, A, rtol=-1)
