"""Resizing. Each dimension is resized on its own: a new value is a weighted sum of old ones."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from workbench.core import promotion
from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise, RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, operand, where
from workbench.kernels.program import Output, Program
from workbench.nn.arguments import Sizes, check_choice, widened, with_names
from workbench.nn.functional.adaptive_pooling import adaptive_average
from workbench.nn.functional.resampling import RESAMPLE, Taps
from workbench.ops.composites import expect_floats, unnamed
from workbench.ops.indexing.selection import Selection, tabulate, taker
from workbench.ops.pointwise import conditionals
from workbench.ops.tensors.factories import arange, counting
from workbench.spec import dtypes, shapes
from workbench.spec.caching import plan_cache
from workbench.spec.strides import contiguous_format, suggested_format
from workbench.tensor import Tensor

Scales = float | Sequence[float]
# The weight of a sample, given its distance in pixels.
Filter = Callable[[Tensor], Tensor]

# The numbers of spatial dimensions that each mode takes.
MODES = {
    **dict.fromkeys(("nearest", "nearest-exact", "area"), (1, 2, 3)),
    "linear": (1,),
    "bilinear": (2,),
    "trilinear": (3,),
    "bicubic": (2,),
    "lanczos": (2,),
}


def _cubic(distance: Expr, a: Expr | float = -0.75) -> Expr:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((distance - 5) * distance + 8) * distance * a - 4 * a
    return where(distance <= 1, near, far)


_CUBIC = Pointwise("cubic", promotion.floats, _cubic, settings=["a"])


def cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys' cubic filter, for distances from 0 to 2."""
    return _CUBIC.binary(distance, a)


def _lanczos(distance: Tensor) -> Tensor:
    angle = math.pi * distance
    return conditionals.where(
        distance == 0, 1, 3 * angle.sin() * (angle / 3).sin() / (angle * angle)
    )


# With antialiasing, the filters are those of Pillow; each is zero beyond its radius.
SMOOTHING: dict[str, tuple[int, Filter]] = {
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, lambda distance: cubic(distance, -0.5)),
    "lanczos": (3, _lanczos),
}


@plan_cache
def _plain_taps(type: dtypes.dtype, taps: int) -> Program:
    """The positions and weights `[tap, output]` of the 2 or 4 samples around each centre."""
    count, last = operand(0, dtypes.int64), operand(1, dtypes.int64)
    step, shift = (cast(operand(index, dtypes.float64), type) for index in (2, 3))
    index, is_cubic = scalar.element_index(), taps == 4
    # `index // count`, without a division, which would be the slowest step.
    tap = reduce(operator.add, [cast(index >= count * k, dtypes.int64) for k in range(1, taps)])
    centre = (cast(index - tap * count, type) + shift) * step - shift
    centre, offset = (centre, tap - 1) if is_cubic else (scalar.maximum(centre, 0), tap)
    left = scalar.minimum(scalar.floor(centre), cast(last, type))
    distance = abs(scalar.minimum(centre - left, 1) - cast(offset, type))
    position = scalar.maximum(scalar.minimum(cast(left, dtypes.int64) + offset, last), 0)
    weight = _cubic(distance) if is_cubic else 1 - distance
    inputs = (dtypes.int64, dtypes.int64, dtypes.float64, dtypes.float64)
    return Program("upsample", inputs, (Output(position, dtypes.int64), Output(weight, type)))


def _smoothing_taps(centres: Tensor, size: int, step: float, mode: str) -> tuple[Tensor, Tensor]:
    """When shrinking, the filter widens so that every input pixel counts."""
    (radius, weigh), stretch = SMOOTHING[mode], max(step, 1.0)
    offsets = arange(2 * math.ceil(radius * stretch) + 1, device=centres.device).unsqueeze(1)
    positions = (centres - radius * stretch + 1).floor().long().clamp(min=0) + offsets
    distances = ((positions - centres) / stretch).abs()
    weights = conditionals.where((distances < radius) & (positions < size), weigh(distances), 0)
    totals = weights.sum(0)
    return positions.clamp(max=size - 1), weights / conditionals.where(totals == 0, 1, totals)


_SAMPLES = taker("upsample")
_FIXED_POINT_SUM = RowOp("upsample", promotion.any_dtype, lambda x, weight: rows.sum(x * weight))


def _weigh_bytes(samples: Tensor, positions: Tensor, weights: Tensor, dim: int) -> Tensor:
    """With weights of 16 bits, as PyTorch has them, so that every pixel rounds the same way."""
    if len(weights) in (2, 4):  # Without antialiasing, taps beyond an edge count as one.
        is_new = positions.diff(dim=0, prepend=positions[:1] - 1) != 0
        weights = is_new * ((positions[:, None] == positions) * weights).sum(1)
    bits = ((2**15 - 0.5) / weights.max()).log2().ceil().clamp(max=23) - 1
    whole = ((weights.abs() * 2**bits + 0.5).floor() * weights.sign()).int()
    total, bits = _FIXED_POINT_SUM((dim,), False, samples, whole)[0], bits.int()
    return ((total + 2 ** (bits - 1)) >> bits).clamp(0, 255).byte()


def _resample(
    input: Tensor,
    dim: int,
    count: int,
    step: float,
    mode: str,
    align_corners: bool,
    antialias: bool,
) -> Tensor:
    spec = input._spec
    size, before, after = spec.shape[dim], spec.shape[:dim], spec.shape[dim + 1 :]
    if align_corners:
        step = (size - 1) / (count - 1) if count > 1 else 0.0
    exact = dtypes.float64 if spec.dtype is dtypes.uint8 else spec.dtype
    along = (count,) + (1,) * len(after)
    if antialias:
        centres = (arange(count, dtype=exact, device=spec.device) + 0.5) * step - 0.5
        taps = _smoothing_taps(centres, size, step, mode)
        positions, weights = (each.view(-1, *along) for each in taps)
    else:
        count_of_taps, shift = 4 if mode == "bicubic" else 2, 0.0 if align_corners else 0.5
        program, table = _plain_taps(exact, count_of_taps), (count_of_taps, *along)
        positions, weights = tabulate(program, table, spec.device, count, size - 1, step, shift)
    if spec.dtype is not dtypes.uint8:
        return RESAMPLE(input, Taps(positions, weights, dim, size))
    shape = (*before, *positions._spec.shape[:2], *after)
    carried = (*range(dim), None, None, *range(dim + 1, spec.ndim))
    samples = _SAMPLES(input, Selection((positions,), (dim,), shape, carried))
    return _weigh_bytes(samples, positions, weights, dim)


def _nearest_position(output: Expr, shift: Expr, step: Expr, last: Expr) -> Expr:
    output, shift, step = (cast(each, dtypes.float32) for each in (output, shift, step))
    return scalar.minimum(cast((output + shift) * step, dtypes.int64), last)


_NEAREST = Pointwise(
    "upsample_nearest", promotion.any_dtype, _nearest_position, own_dtype=["shift", "step"]
)


def _nearest(input: Tensor, dim: int, count: int, step: float, is_exact: bool) -> Tensor:
    size = input.shape[dim]
    if not is_exact and count in (size, 2 * size):  # Even if the scale was slightly more.
        step = size / count
    outputs = counting((count,), input.device)
    return input.index_select(dim, _NEAREST(outputs, 0.5 if is_exact else 0.0, step, size - 1))


def _one_for_each(value: Any, input: Tensor, argument: str) -> Sequence[Any]:
    values = value if isinstance(value, Sequence) else [value] * (input.ndim - 2)
    if len(values) != input.ndim - 2:
        raise ValueError(
            f"interpolate: {argument} needs a value for each dimension of {input._spec} after the "
            f"batch and the channel, got {value}"
        )
    return values


def _sizes_and_steps(
    input: Tensor, size: Sizes | None, scale_factor: Scales | None, recompute: bool
) -> list[tuple[int, float]]:
    """Each spatial dimension's new size, and the distance between its samples in old pixels."""
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: exactly one of size and scale_factor should be defined")
    if size is not None and recompute:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size")
    old = input.shape[2:]
    if size is not None:
        new = shapes.integers(list(_one_for_each(size, input, "size")))
    else:
        scales = _one_for_each(scale_factor, input, "scale_factor")
        new = tuple(math.floor(each * scale) for each, scale in zip(old, scales, strict=True))
    if min(*old, *new) <= 0:
        raise RuntimeError(
            f"interpolate: sizes should be greater than 0, got {new} for {input._spec}"
        )
    if size is None and not recompute:
        return [(count, 1 / float(scale)) for count, scale in zip(new, scales, strict=True)]
    return [(count, each / count) for count, each in zip(new, old, strict=True)]


@public
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions of `[batch, channel, ...]` after the first two.

    `mode` is `"nearest"`, `"nearest-exact"`, `"area"`, `"linear"`, `"bilinear"`, `"trilinear"`,
    `"bicubic"` or `"lanczos"`. With `align_corners`, the centres of the corner pixels stay in
    place; otherwise their outer edges do. `antialias` blurs as it shrinks an image.
    """
    spec = expect_tensor(input, "interpolate")
    check_choice(mode, MODES, "mode", NotImplementedError)
    is_nearest = mode.startswith("nearest")
    if align_corners is not None and (is_nearest or mode == "area"):
        raise ValueError(
            f"align_corners can only be set with the interpolating modes, not {mode!r}"
        )
    if spec.ndim - 2 not in MODES[mode]:
        wanted = " or ".join(f"{dims + 2}D" for dims in MODES[mode])
        raise NotImplementedError(f"interpolate: mode {mode!r} needs {wanted} input, got {spec}")
    if antialias and mode not in SMOOTHING:
        raise ValueError(f"antialias is only for the modes {list(SMOOTHING)}, not {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("mode 'lanczos' needs antialias=True and no align_corners")
    plan = _sizes_and_steps(input, size, scale_factor, bool(recompute_scale_factor))
    if mode == "area":
        return adaptive_average(len(plan), input, [count for count, _ in plan])
    if spec.dtype is not dtypes.uint8:
        expect_floats(input, "interpolate")

    # Channels that are last stay so, and are then gathered a whole pixel at a time.
    channels_last = suggested_format(spec.shape, spec.strides) is not contiguous_format
    result = unnamed(input).movedim(1, -1) if channels_last else unnamed(input)
    if not is_nearest:
        result = widened(result)
    for dim, (count, step) in reversed(list(enumerate(plan, 1 if channels_last else 2))):
        if is_nearest:
            result = _nearest(result, dim, count, step, mode == "nearest-exact")
        elif count != result.shape[dim] or (mode == "bicubic" and not antialias):
            result = _resample(result, dim, count, step, mode, bool(align_corners), antialias)
    result = result.movedim(-1, 1) if channels_last else result
    is_untouched = result._storage is input._storage
    return with_names(result.to(spec.dtype, copy=is_untouched), spec.names)


def _deprecated(name: str) -> None:
    warnings.warn(f"{name} is deprecated; use interpolate", stacklevel=3)


@public
def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Scales | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The old name of `interpolate`."""
    _deprecated("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


@public
def upsample_nearest(
    input: Tensor, size: Sizes | None = None, scale_factor: Scales | None = None
) -> Tensor:
    """The old name of `interpolate(..., mode="nearest")`."""
    _deprecated("upsample_nearest")
    return interpolate(input, size, scale_factor)


@public
def upsample_bilinear(
    input: Tensor, size: Sizes | None = None, scale_factor: Scales | None = None
) -> Tensor:
    """The old name of `interpolate(..., mode="bilinear", align_corners=True)`."""
    _deprecated("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)
