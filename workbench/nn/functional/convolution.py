"""Convolutions and transposed convolutions, over one, two or three dimensions."""

from __future__ import annotations

import operator

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public_partial
from workbench.ops.linear.convolutions import INPUT, OUTPUT, Geometry, Sliding
from workbench.ops.linear.matrix_products import check_factors
from workbench.spec.caching import plan_cache
from workbench.spec.shapes import Shape, ShapeLike, per_dimension
from workbench.spec.spec import Spec
from workbench.spec.strides import contiguous_format, suggested_format


def _sliding(
    function: str,
    dims: int,
    weight: Tensor,
    stride: ShapeLike,
    padding: ShapeLike,
    dilation: ShapeLike,
) -> Sliding:
    spec = expect_tensor(weight, function, "weight")
    if spec.ndim != dims + 2:
        raise RuntimeError(f"{function}: expected a {dims + 2}-D weight, got {spec}")
    return Sliding(
        spec.shape[2:],
        per_dimension(stride, dims, "stride"),
        per_dimension(padding, dims, "padding"),
        per_dimension(dilation, dims, "dilation"),
    )


def _batched(function: str, input: Tensor, dims: int) -> Tensor:
    spec = expect_tensor(input, function)
    if spec.ndim not in (dims + 1, dims + 2):
        raise RuntimeError(
            f"Expected {dims + 1}D (unbatched) or {dims + 2}D (batched) input to {function}, but "
            f"got {spec}"
        )
    return input if spec.ndim == dims + 2 else input.unsqueeze(0)


def _batched_and_named_like(result: Tensor, input: Tensor) -> Tensor:
    result = result if result.ndim == input.ndim else result.squeeze(0)
    return result.rename(*input.names) if input._spec.names else result


@plan_cache
def _geometry(
    function: str,
    x: Spec,
    w: Spec,
    bias: Spec | None,
    sliding: Sliding,
    groups: int,
    extra: Shape | None,
) -> Geometry:
    """Check a convolution, or with the `extra` size of its result a transposed one."""
    check_factors(function, [x, w] if bias is None else [x, w, bias])
    sliding.check(function)
    if groups <= 0 or w.shape[0] % groups or not w.shape[0]:
        raise RuntimeError(
            f"{function}: groups={groups} must divide the first dimension of the weight {w}"
        )
    channels = (w.shape[1] * groups, w.shape[0])
    wanted, produced = channels if extra is None else channels[::-1]
    if x.shape[1] != wanted:
        raise RuntimeError(
            f"{function}: given groups={groups} and the weight {w}, expected the input {x} to "
            f"have {wanted} channels, but got {x.shape[1]}"
        )
    if bias is not None and bias.shape != (produced,):
        raise RuntimeError(
            f"{function}: expected a bias of {produced} elements for the weight {w}, got {bias}"
        )
    if extra is None:
        lengths = sliding.counts(x.shape[2:])
    else:
        if any(
            not 0 <= more < max(step, gap)
            for more, step, gap in zip(extra, sliding.stride, sliding.dilation, strict=True)
        ):
            raise RuntimeError(
                f"{function}: output padding {extra} must be smaller than either stride or dilation"
            )
        rows = zip(
            x.shape[2:], sliding.stride, sliding.padding, sliding.extents(), extra, strict=True
        )
        lengths = tuple(
            (count - 1) * step - 2 * pad + extent + more for count, step, pad, extent, more in rows
        )
    if min(lengths) <= 0 or (0 in x.shape[2:] and 0 not in x.shape[:2]):
        raise RuntimeError(
            f"{function}: the input {x} is too small for the weight {w} with {sliding}"
        )
    result = (x.shape[0], produced, *lengths)
    input, output = (x.shape, result) if extra is None else (result, x.shape)
    layout = suggested_format(x.shape, x.strides)
    if layout is contiguous_format:
        layout = suggested_format(w.shape, w.strides)
    return Geometry(input, w.shape, output, sliding, groups, layout)


def _bias_spec(bias: Tensor | None, function: str) -> Spec | None:
    return None if bias is None else expect_tensor(bias, function, "bias")


def _convolve(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike | str = 0,
    dilation: ShapeLike = 1,
    groups: int = 1,
) -> Tensor:
    function = f"conv{dims}d"
    x = _batched(function, input, dims)
    sliding = _sliding(
        function, dims, weight, stride, 0 if isinstance(padding, str) else padding, dilation
    )
    if padding == "same":
        if set(sliding.stride) != {1}:
            raise RuntimeError(
                f"{function}: padding='same' is not supported for strided convolutions"
            )
        sliding = sliding._replace(padding=tuple(extent // 2 for extent in sliding.extents()))
    elif isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"{function}: Invalid padding string {padding!r}; use 'same' or 'valid'")
    geometry = _geometry(
        function,
        x._spec,
        weight._spec,
        _bias_spec(bias, function),
        sliding,
        operator.index(groups),
        None,
    )
    if padding == "same":  # An even kernel gets one less before than after.
        uneven = sliding._replace(padding=tuple((extent - 1) // 2 for extent in sliding.extents()))
        geometry = geometry._replace(
            sliding=uneven, output=geometry.output[:2] + geometry.input[2:]
        )
    result = OUTPUT(x, weight, bias, geometry)
    # As in PyTorch, no channels in means none out.
    return _batched_and_named_like(result if geometry.input[1] else result[:, :0], input)


def _convolve_transposed(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: ShapeLike = 1,
    padding: ShapeLike = 0,
    output_padding: ShapeLike = 0,
    groups: int = 1,
    dilation: ShapeLike = 1,
) -> Tensor:
    function = f"conv_transpose{dims}d"
    x = _batched(function, input, dims)
    sliding = _sliding(function, dims, weight, stride, padding, dilation)
    extra = per_dimension(output_padding, dims, "output_padding")
    geometry = _geometry(
        function,
        x._spec,
        weight._spec,
        _bias_spec(bias, function),
        sliding,
        operator.index(groups),
        extra,
    )
    result = INPUT(x, weight, geometry)
    return _batched_and_named_like(
        result if bias is None else result + bias.rename(None).view(-1, *[1] * dims), input
    )


conv1d = public_partial(
    "conv1d", _convolve, 1, "Slide `weight[out, in / groups, ...]` over `input[batch, in, length]`."
)
conv2d = public_partial(
    "conv2d",
    _convolve,
    2,
    "Slide `weight[out, in / groups, ...]` over `input[batch, in, height, width]`.",
)
conv3d = public_partial(
    "conv3d",
    _convolve,
    3,
    "Slide `weight[out, in / groups, ...]` over `input[batch, in, depth, height, width]`.",
)


conv_transpose1d = public_partial(
    "conv_transpose1d",
    _convolve_transposed,
    1,
    "The transpose of `conv1d`, with `weight[in, out / groups, ...]`. A stride enlarges.",
)
conv_transpose2d = public_partial(
    "conv_transpose2d",
    _convolve_transposed,
    2,
    "The transpose of `conv2d`, with `weight[in, out / groups, ...]`. A stride enlarges.",
)
conv_transpose3d = public_partial(
    "conv_transpose3d",
    _convolve_transposed,
    3,
    "The transpose of `conv3d`, with `weight[in, out / groups, ...]`. A stride enlarges.",
)
