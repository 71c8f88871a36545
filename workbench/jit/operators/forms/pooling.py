"""Forms of the pooling layers."""

from typing import Any

from workbench.jit.operators.forms.collecting import forms_in
from workbench.jit.operators.namespace import aten
from workbench.tensor import Tensor


def _stride(stride: Any, kernel_size: Any) -> Any:
    if stride is None:
        return kernel_size
    return stride


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    step = _stride(stride, kernel_size)
    if return_indices:
        return aten.max_pool1d_with_indices(input, kernel_size, step, padding, dilation, ceil_mode)
    return aten.max_pool1d(input, kernel_size, step, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    step = _stride(stride, kernel_size)
    if return_indices:
        return aten.max_pool2d_with_indices(input, kernel_size, step, padding, dilation, ceil_mode)
    return aten.max_pool2d(input, kernel_size, step, padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    step = _stride(stride, kernel_size)
    if return_indices:
        return aten.max_pool3d_with_indices(input, kernel_size, step, padding, dilation, ceil_mode)
    return aten.max_pool3d(input, kernel_size, step, padding, dilation, ceil_mode)


def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Any:
    step = _stride(stride, kernel_size)
    return aten.avg_pool1d(input, kernel_size, step, padding, ceil_mode, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    step = _stride(stride, kernel_size)
    return aten.avg_pool2d(
        input, kernel_size, step, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    step = _stride(stride, kernel_size)
    return aten.avg_pool3d(
        input, kernel_size, step, padding, ceil_mode, count_include_pad, divisor_override
    )


def _size_or_own(size: Any, input: Tensor, dim: int) -> Any:
    if size is None:
        return input.size(dim)
    return size


def _output_size(input: Tensor, size: Any, dims: int) -> Any:
    """In a tuple of sizes, None keeps the input's."""
    if isinstance(size, tuple):
        if dims == 2:
            return [_size_or_own(size[0], input, -2), _size_or_own(size[1], input, -1)]
        depth, height = _size_or_own(size[0], input, -3), _size_or_own(size[1], input, -2)
        return [depth, height, _size_or_own(size[2], input, -1)]
    return size


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Any:
    return aten.adaptive_avg_pool2d(input, _output_size(input, output_size, 2))


def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Any:
    return aten.adaptive_avg_pool3d(input, _output_size(input, output_size, 3))


def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    results = aten.adaptive_max_pool1d(input, output_size)
    if return_indices:
        return results
    return results[0]


def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    results = aten.adaptive_max_pool2d(input, _output_size(input, output_size, 2))
    if return_indices:
        return results
    return results[0]


def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    results = aten.adaptive_max_pool3d(input, _output_size(input, output_size, 3))
    if return_indices:
        return results
    return results[0]


def _each(value: Any, dims: int) -> Any:
    if isinstance(value, (int, float)):
        return [value] * dims
    return list(value)


def _unpooled_size(
    input: Tensor, dims: int, kernel: Any, stride: Any, padding: Any, size: Any
) -> Any:
    if size is not None:
        return list(size)[-dims:]
    lengths, steps, pads = (
        _each(kernel, dims),
        _each(_stride(stride, kernel), dims),
        _each(padding, dims),
    )
    return [(input.size(d - dims) - 1) * steps[d] + lengths[d] - 2 * pads[d] for d in range(dims)]


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Any:
    size = _unpooled_size(input, 1, kernel_size, stride, padding, output_size)
    return aten.max_unpool2d(input.unsqueeze(-1), indices.unsqueeze(-1), [size[0], 1]).squeeze(-1)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Any:
    size = _unpooled_size(input, 2, kernel_size, stride, padding, output_size)
    return aten.max_unpool2d(input, indices, size)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Any:
    size = _unpooled_size(input, 3, kernel_size, stride, padding, output_size)
    return aten.max_unpool3d(input, indices, size, _stride(stride, kernel_size), padding)


def _root_of_sum(mean: Tensor, kernel_size: Any, dims: int, norm_type: Any) -> Any:
    count = 1
    for length in _each(kernel_size, dims):
        count *= length
    return (mean.sign() * mean.abs().relu() * count).pow(1.0 / norm_type)


def lp_pool1d(
    input: Tensor, norm_type: Any, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Any:
    mean = avg_pool1d(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
    return _root_of_sum(mean, kernel_size, 1, norm_type)


def lp_pool2d(
    input: Tensor, norm_type: Any, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Any:
    mean = avg_pool2d(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
    return _root_of_sum(mean, kernel_size, 2, norm_type)


def lp_pool3d(
    input: Tensor, norm_type: Any, kernel_size: Any, stride: Any = None, ceil_mode: bool = False
) -> Any:
    mean = avg_pool3d(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
    return _root_of_sum(mean, kernel_size, 3, norm_type)


FORMS = forms_in(globals())
