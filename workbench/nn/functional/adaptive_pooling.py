"""Pooling to a given output size. The windows follow from it, and may differ and overlap."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from workbench.core.dispatch import public_partial
from workbench.nn.arguments import Sizes, expect_rank, one_each, widened, with_names
from workbench.ops.composites import expect_floats, unnamed
from workbench.ops.pointwise.conditionals import minimum, where
from workbench.ops.randomness.random_tensors import rand
from workbench.ops.tensors.factories import arange, zeros
from workbench.spec import dtypes
from workbench.tensor import Tensor

# None keeps a dimension's size.
OutputSize: TypeAlias = int | Sequence[int | None]


def _output_sizes(input: Tensor, output_size: OutputSize, dims: int, function: str) -> list[int]:
    is_short = expect_floats(input, function).ndim <= dims
    spec = expect_rank(
        input, (dims + 1, dims + 2), function, ValueError if is_short and dims > 1 else RuntimeError
    )
    wanted = output_size if isinstance(output_size, Sequence) else [output_size] * dims
    if len(wanted) != dims or any(size is not None and size < 0 for size in wanted):
        raise RuntimeError(f"{function}: output_size must be {dims} sizes, got {output_size}")
    if 0 in spec.shape[-dims:]:
        raise RuntimeError(f"{function}: cannot pool an empty dimension of {spec}")
    pairs = zip(spec.shape[-dims:], wanted, strict=True)
    return [old if new is None else operator.index(new) for old, new in pairs]


def _windows(input: Tensor, dim: int, count: int) -> tuple[Tensor, Tensor]:
    """The positions `[count, longest]` in each window, and the windows' ends `[count, 1]`.

    Window `i` runs from `floor(i * size / count)` to `ceil((i + 1) * size / count)`.
    """
    size, parts = input.shape[dim], max(count, 1)
    longest = -(-(size + parts - math.gcd(size, parts)) // parts)
    scaled = arange(count, device=input.device).unsqueeze(1) * size
    ends = (scaled + (size + parts - 1)) // parts
    return scaled // parts + arange(longest, device=input.device), ends


def adaptive_average(dims: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """Average the last `dims` dimensions down to `output_size`."""
    sizes = _output_sizes(input, output_size, dims, f"adaptive_avg_pool{dims}d")
    if set(sizes) == {1}:
        return input.mean(tuple(range(-dims, 0)), keepdim=True)
    result = widened(unnamed(input))
    for dim, count in enumerate(sizes, input.ndim - dims):
        if count and input.shape[dim] % count == 0:
            result = result.unflatten(dim, (count, input.shape[dim] // count)).mean(dim + 1)
            continue
        positions, ends = _windows(input, dim, count)
        values = result.index_select(dim, minimum(positions, ends - 1).flatten())
        inside = (positions < ends).view(*positions.shape, *[1] * (input.ndim - dim - 1))
        values = where(inside, values.unflatten(dim, positions.shape), 0)
        result = (values / inside.sum(1, keepdim=True)).sum(dim + 1)
    return with_names(result.to(input.dtype), input.names)


adaptive_avg_pool1d = public_partial(
    "adaptive_avg_pool1d",
    adaptive_average,
    1,
    "Average `[batch, channel, length]` down to `output_size`.",
)
adaptive_avg_pool2d = public_partial(
    "adaptive_avg_pool2d",
    adaptive_average,
    2,
    "Average `[batch, channel, height, width]` down to `output_size`.",
)
adaptive_avg_pool3d = public_partial(
    "adaptive_avg_pool3d",
    adaptive_average,
    3,
    "Average `[batch, channel, depth, height, width]` down to `output_size`.",
)


def _max_at(input: Tensor, positions: Sequence[Tensor], return_indices: bool) -> Any:
    """Max-pool windows given by their positions `[..., count, length]` along each dimension."""
    dims = len(positions)
    leading, flat = input.shape[:-dims], zeros((), dtype=dtypes.int64, device=input.device)
    for dim, each in enumerate(positions):
        # Spread to [..., counts of all dimensions, lengths of all dimensions].
        shape = [1] * (2 * dims)
        shape[dim], shape[dims + dim] = each.shape[-2:]
        flat = flat * input.shape[dim - dims] + each.reshape(*each.shape[:-2], *shape)
    flat = flat.flatten(-dims)
    windows = flat.shape[-dims - 1 :]
    picks = flat.flatten(-dims - 1).expand(*leading, math.prod(windows))
    values, chosen = unnamed(input).flatten(-dims).gather(-1, picks).unflatten(-1, windows).max(-1)
    values = with_names(values, input.names)
    if not return_indices:
        return values
    indices = flat.expand(*leading, *windows).gather(-1, chosen.unsqueeze(-1)).squeeze(-1)
    return values, with_names(indices, input.names)


def _adaptive_max(
    dims: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    sizes = _output_sizes(input, output_size, dims, f"adaptive_max_pool{dims}d")
    if set(sizes) == {1}:
        found = [
            with_names(each.unflatten(-1, [1] * dims), input.names)
            for each in unnamed(input).flatten(-dims).max(-1, keepdim=True)
        ]
        return tuple(found) if return_indices else found[0]
    windows = [_windows(input, dim, count) for dim, count in enumerate(sizes, -dims)]
    # A short window repeats its last element, which cannot change its maximum.
    return _max_at(input, [minimum(at, ends - 1) for at, ends in windows], return_indices)


adaptive_max_pool1d = public_partial(
    "adaptive_max_pool1d",
    _adaptive_max,
    1,
    "Max-pool `[batch, channel, length]` down to `output_size`.",
)
adaptive_max_pool2d = public_partial(
    "adaptive_max_pool2d",
    _adaptive_max,
    2,
    "Max-pool `[batch, channel, height, width]` down to `output_size`.",
)
adaptive_max_pool3d = public_partial(
    "adaptive_max_pool3d",
    _adaptive_max,
    3,
    "Max-pool `[batch, channel, depth, height, width]` down to `output_size`.",
)


def _fractional_max(
    dims: int,
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    function, ratio, samples = f"fractional_max_pool{dims}d", output_ratio, _random_samples
    spec = expect_rank(input, (dims + 1, dims + 2), function)
    if output_size is None:
        ratios = ratio if isinstance(ratio, Sequence) else [ratio] * dims
        if ratio is None or len(ratios) != dims:
            raise ValueError(f"{function} needs an output_size, or {dims} output_ratio values")
        output_size = [int(n * (r or 0)) for n, r in zip(spec.shape[-dims:], ratios, strict=True)]
    counts = _output_sizes(input, one_each(output_size, dims, "output_size"), dims, function)
    batch = math.prod(spec.shape[: -dims - 1])
    if samples is None:
        samples = rand(batch, spec.shape[-dims - 1], dims, dtype=spec.dtype, device=spec.device)
    samples = samples.detach()[:batch].reshape(*spec.shape[:-dims], dims)
    # As in PyTorch, a plane's two samples go to the width first, and a volume's to the depth.
    offsets = samples.unbind(-1)[:: -1 if dims == 2 else 1]
    positions, lengths = [], one_each(kernel_size, dims, "kernel_size")
    for size, count, length, offset in zip(
        spec.shape[-dims:], counts, lengths, offsets, strict=True
    ):
        if min(count, length) <= 0 or count + length - 1 > size:
            raise RuntimeError(f"{function}: {counts} windows of {lengths} do not fit {spec}")
        step, offset = (size - length) / max(count - 1, 1), offset.unsqueeze(-1)
        shifted = (arange(count, device=spec.device) + offset) * step
        starts = shifted.long() - (offset * step).long()
        starts[..., -1] = size - length
        positions.append(starts.unsqueeze(-1) + arange(length, device=spec.device))
    return _max_at(input, positions, return_indices)


fractional_max_pool2d = public_partial(
    "fractional_max_pool2d",
    _fractional_max,
    2,
    "Max-pool an image with randomly uneven steps, which can shrink it by any ratio.",
)
fractional_max_pool3d = public_partial(
    "fractional_max_pool3d", _fractional_max, 3, "`fractional_max_pool2d` for a volume."
)
