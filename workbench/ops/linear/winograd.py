"""The three directions of a 3 x 3 convolution by Winograd's method, where that is quicker."""

from __future__ import annotations

from workbench.core.base import Tensor, allocate, restride
from workbench.core.fused import run_fused
from workbench.kernels.cpu import winograd as kernels
from workbench.kernels.geometry import round_up
from workbench.modes import is_transforming, on_ops
from workbench.spec.devices import CPU
from workbench.spec.dtypes import float32, int32
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, contiguous_spec

# With fewer channels, transforming the images takes longer than it saves; with fewer tiles,
# transforming the weights does.
_FEWEST_CHANNELS, _FEWEST_TILES, _SHORTEST_SIDE = 32, 128, 4


def pays(like: Spec, weight: Shape, output: Shape) -> bool:
    """For a convolution of one group, with no stride or dilation."""
    if weight[2:] != (3, 3) or like.dtype is not float32 or like.device is not CPU:
        return False
    channels, tiles = min(weight[:2]), kernels.tiles_in(output)
    is_large = channels >= _FEWEST_CHANNELS and tiles >= max(_FEWEST_TILES, channels)
    return is_large and min(output[2:]) >= _SHORTEST_SIDE and not (on_ops and is_transforming())


def _matrices(like: Spec, *shape: int) -> Tensor:
    """Their rows are an odd number of cache lines apart, so they do not compete in the cache."""
    room = allocate(like.with_shape((*shape[:-1], round_up(shape[-1], 16) | 16)))
    return restride(room, shape, room._spec.strides)


def convolve(
    x: Tensor, w: Tensor, bias: Tensor | None, out: Tensor, padding: Shape, is_flipped: bool
) -> Tensor:
    """Fill `out`, from weights `[in, out, 3, 3]`."""
    points = _matrices(w._spec, kernels.POINTS, *w._spec.shape[:2])
    is_odd = allocate(contiguous_spec((), int32, CPU))
    run_fused(kernels.weight_transform(w._spec, points._spec, is_flipped), w, points, is_odd)
    specs = x._spec, w._spec, points._spec, None if bias is None else bias._spec, out._spec
    run_fused(kernels.convolution(*specs, padding, is_flipped), x, w, points, is_odd, bias, out)
    return out


def weight_gradient(x: Tensor, y: Tensor, padding: Shape) -> Tensor:
    inputs, outputs = x._spec.shape[1], y._spec.shape[1]
    parts = kernels.parts_for(x._spec, y._spec)
    sums = _matrices(x._spec, parts, kernels.POINTS, inputs, outputs)
    run_fused(kernels.weight_gradient(x._spec, y._spec, sums._spec, padding), x, y, sums)
    points = sums.sum(0) if parts > 1 else sums[0]
    result = allocate(x._spec.with_shape((outputs, inputs, 3, 3)))
    target = result.transpose(0, 1)
    run_fused(kernels.weight_transform(target._spec, points._spec, False, True), target, points)
    return result
