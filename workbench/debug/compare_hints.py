"""Guesses at why two arrays differ. Each is offered only if it explains every element."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, permutations

import numpy as np

from workbench.display.notation import brief
from workbench.display.snapshot import Array

MOST_PERMUTATIONS = 720
SHIFTS = (1, -1, 2, -2)
FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "a.conj()": np.conj,
    "a.abs()": np.abs,
    "a.relu()": lambda a: np.where(a.real < 0, 0, a),
    "a ** 2": np.square,
    "a.sqrt()": np.sqrt,
    "a.exp()": np.exp,
    "a.log()": np.log,
    "1 / a": np.reciprocal,
    "a.sigmoid()": lambda a: 1 / (1 + np.exp(-a)),
    "a.round()": np.round,
    "a.trunc()": lambda a: np.trunc(a.real),
}


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float
    equal_nan: bool = True

    def close(self, a: Array, b: Array) -> Array:
        """Which elements agree. Without any tolerance, integers are compared exactly."""
        if not self.rtol and not self.atol and a.dtype.kind in "biu" and b.dtype.kind in "biu":
            return np.asarray(a == b)
        return np.asarray(np.isclose(a, b, self.rtol, self.atol, self.equal_nan))

    def agree(self, a: Array, b: Array) -> bool:
        """Whether all agree. A wrong guess nearly always fails in the first few."""
        if a.shape != b.shape or not self.close(a.flat[:64], b.flat[:64]).all():
            return False
        return bool(self.close(a, b).all())


def hints(a: Array, b: Array, tolerance: Tolerance) -> list[str]:
    """The simplest explanation of the values, and where the differences lie."""
    if not a.size or not b.size:
        return []
    same = Tolerance(tolerance.rtol, tolerance.atol)
    if a.shape != b.shape:
        return [*islice(_reshaped(a, b, same), 1)]
    if same.agree(a, b):
        return ["they differ only in that NaN never equals NaN; equal_nan=True lets it"]
    differing = ~same.close(a, b)
    explanation = next(_rounded(a, b, differing), None)
    if np.count_nonzero(differing) > 1 and a.size > 2:
        explanation = explanation or next(_moved(a, b, same), None)
        explanation = explanation or next(_transformed(a, b, same), None)
    return [explanation] if explanation else list(_located(a, b, differing))


def _transposed(a: Array, b: Array, same: Tolerance) -> Iterator[str]:
    for order in islice(permutations(range(a.ndim)), 1, MOST_PERMUTATIONS):
        if same.agree(a.transpose(order), b):
            moved = tuple(axis for axis in range(a.ndim) if order[axis] != axis)
            call = f"transpose{moved}" if len(moved) == 2 else f"permute{order}"
            yield f"looks transposed: b is a.{'T' if a.ndim == 2 else call}"


def _reshaped(a: Array, b: Array, same: Tolerance) -> Iterator[str]:
    if a.size == b.size:
        if same.agree(a.reshape(b.shape), b):
            yield f"the same values in another shape: b is a.reshape({b.shape})"
        yield from _transposed(a, b, same)
        yield from _shuffled(a, b, same)
    for (small, part), (large, whole) in permutations([("a", a), ("b", b)]):
        sizes = list(zip(reversed(part.shape), reversed(whole.shape), strict=False))
        fits = part.ndim <= whole.ndim and all(size in (1, full) for size, full in sizes)
        if fits and same.agree(np.broadcast_to(part, whole.shape), whole):
            yield f"looks broadcast: {large} is {small}.expand({whole.shape})"
        if part.ndim == whole.ndim and all(size <= full for size, full in sizes):
            for share in (0, 1, 0.5):  # at the start, at the end, in the middle
                pairs = list(zip(part.shape, whole.shape, strict=True))
                starts = [int((full - size) * share) for size, full in pairs]
                window = [slice(at, at + size) for at, size in zip(starts, part.shape, strict=True)]
                if same.agree(whole[tuple(window)], part):
                    yield f"looks cropped: {small} is {large}{_subscript(window, whole.shape)}"


def _moved(a: Array, b: Array, same: Tolerance) -> Iterator[str]:
    yield from _transposed(a, b, same)
    if a.ndim == 2 and same.agree(a.T.reshape(b.shape), b):
        yield f"looks reshaped where a transpose was meant: b is a.T.reshape({b.shape})"
    if a.ndim == 2 and same.agree(a.reshape(b.shape[::-1]).T, b):
        yield f"looks reshaped where a transpose was meant: a is b.T.reshape({a.shape})"
    for axis in range(a.ndim):
        if same.agree(np.flip(a, axis), b):
            yield f"looks flipped: b is a.flip({axis})"
    if same.agree(np.flip(a), b):
        yield f"looks flipped: b is a.flip({tuple(range(a.ndim))})"
    for axis in range(a.ndim):
        for shift in SHIFTS:
            later, earlier = [[slice(0, size) for size in a.shape] for _ in range(2)]
            later[axis] = slice(abs(shift), a.shape[axis])
            earlier[axis] = slice(0, a.shape[axis] - abs(shift))
            of_b, of_a = (later, earlier) if shift > 0 else (earlier, later)
            overlap = a[tuple(of_a)]
            # An overlap that is short, or all one value, would match by chance.
            is_match = 2 * abs(shift) < a.shape[axis] and same.agree(overlap, b[tuple(of_b)])
            if is_match and (overlap != overlap.flat[0]).any():
                pieces = f"b{_subscript(of_b, a.shape)} is a{_subscript(of_a, a.shape)}"
                yield f"looks shifted by {abs(shift)}: {pieces}"
    yield from _shuffled(a, b, same)


def _shuffled(a: Array, b: Array, same: Tolerance) -> Iterator[str]:
    if same.close(a.max(), b.max()) and same.agree(np.sort(a, axis=None), np.sort(b, axis=None)):
        yield "the same values in another order"


def _rounded(a: Array, b: Array, differing: Array) -> Iterator[str]:
    if a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
        return
    if not (np.isfinite(a[differing]).all() and np.isfinite(b[differing]).all()):
        return
    share = np.abs(a[differing] - b[differing]).max() / np.abs(a[np.isfinite(a)]).max()
    for (rough, x), (exact, y) in permutations([("a", a), ("b", b)]):
        if y.dtype.kind == "f" and np.array_equal(x, y.astype(np.float16), equal_nan=True):
            yield f"looks rounded: {rough} is {exact}.half()"
        if y.dtype.kind == "f" and share < 2**-7:
            from ml_dtypes import bfloat16

            if np.array_equal(x, y.astype(bfloat16).astype(np.float32), equal_nan=True):
                yield f"looks rounded: {rough} is {exact}.bfloat16()"
    if share < 1e-4:
        yield f"may be rounding: differences reach {brief(float(share), 2)} of the largest value"


def _transformed(a: Array, b: Array, same: Tolerance) -> Iterator[str]:
    wide = np.result_type(a.dtype, b.dtype, np.float64)
    x, y = a.astype(wide).ravel(), b.astype(wide).ravel()
    same = Tolerance(max(same.rtol, 1e-9), same.atol)
    for name, values in (("b", y), ("a", x)):
        if (values == values[0]).all():
            yield f"{name} is {'all zero' if values[0] == 0 else 'one value throughout'}"
    if a.dtype.kind == b.dtype.kind == "b" and (a != b).all():
        yield "looks inverted: b is ~a"
    usable = np.isfinite(x) & np.isfinite(y)
    p, q = x[usable], y[usable]
    if p.size < 3:
        return
    factor, offset = np.vdot(p, q) / np.vdot(p, p), (q - p).mean()
    if same.agree(x * factor, y):
        yield f"looks scaled: b is {_scaled(factor, a.shape)}"
    if same.agree(x + offset, y):
        yield f"looks offset: b is a {_added(offset)}"
    # Any two values can be mapped to any other two, so that would explain nothing.
    if not np.isin(p, [p.min(), p.max()]).all():
        centred = p - p.mean()
        factor = np.vdot(centred, q) / np.vdot(centred, centred)
        offset = q.mean() - factor * p.mean()
        if same.agree(x * factor + offset, y):
            yield f"looks rescaled: b is a * {_number(factor)} {_added(offset)}"
    for text, function in FUNCTIONS.items():
        if same.agree(function(x[:64]), y[:64]) and same.agree(function(x), y):
            yield f"b is {text}"


def _scaled(factor: complex, shape: tuple[int, ...]) -> str:
    if abs(factor + 1) < 1e-5:
        return "-a"
    ratio = max(abs(factor), 1 / abs(factor))
    text = f"a * {_number(factor)}" if abs(factor) > 1 else f"a / {_number(1 / factor)}"
    if round(ratio, 3) in (math.prod(shape), *shape):
        return f"{text}, as between a sum and a mean"
    return text


def _number(value: complex) -> str:
    return f"({value:.6g})" if abs(value.imag) > 1e-9 * abs(value) else brief(float(value.real), 6)


def _added(value: complex) -> str:
    return f"- {_number(-value)}" if value.real < 0 else f"+ {_number(value)}"


def _located(a: Array, b: Array, differing: Array) -> Iterator[str]:
    for name, values in (("a", a), ("b", b)):
        if not np.isfinite(values[differing]).any():
            yield f"they differ only where {name} is NaN or infinite"
        elif np.count_nonzero(differing) > 1 and not values[differing].any():
            yield f"they differ only where {name} is zero, as after dropout or a mask"
    if np.count_nonzero(differing) < 4:  # So few are listed one by one.
        return
    window = []
    for axis in range(a.ndim):
        others = tuple(other for other in range(a.ndim) if other != axis)
        hit = np.flatnonzero(differing.any(axis=others))
        window.append(slice(int(hit[0]), int(hit[-1]) + 1))
    if 2 * differing[tuple(window)].size <= a.size:
        yield f"all differences lie in {_subscript(window, a.shape)}"
    elif a.ndim >= 2 and min(a.shape[-2:]) > 4 and not differing[..., 1:-1, 1:-1].any():
        yield "all differences lie on the border, as with other padding"


def _subscript(window: list[slice], shape: tuple[int, ...]) -> str:
    """Like "[2:, :, 3:4]"."""
    parts = [
        f"{part.start or ''}:{part.stop if part.stop < size else ''}"
        for part, size in zip(window, shape, strict=True)
    ]
    return f"[{', '.join(parts)}]"
