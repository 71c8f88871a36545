"""Forms of the layers of `nn.functional` that take other arguments than their operators do."""

from typing import Any

from workbench.jit.operators.forms.collecting import forms_in
from workbench.jit.operators.forms.pooling import _each
from workbench.jit.operators.namespace import aten
from workbench.tensor import Tensor


def relu(input: Tensor, inplace: bool = False) -> Any:
    return aten.relu_(input) if inplace else aten.relu(input)


def relu6(input: Tensor, inplace: bool = False) -> Any:
    return aten.relu6_(input) if inplace else aten.relu6(input)


def selu(input: Tensor, inplace: bool = False) -> Any:
    return aten.selu_(input) if inplace else aten.selu(input)


def silu(input: Tensor, inplace: bool = False) -> Any:
    return aten.silu_(input) if inplace else aten.silu(input)


def mish(input: Tensor, inplace: bool = False) -> Any:
    return aten.mish_(input) if inplace else aten.mish(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Any:
    return aten.hardsigmoid_(input) if inplace else aten.hardsigmoid(input)


def hardswish(input: Tensor, inplace: bool = False) -> Any:
    return aten.hardswish_(input) if inplace else aten.hardswish(input)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Any:
    return aten.elu_(input, alpha) if inplace else aten.elu(input, alpha)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Any:
    return aten.celu_(input, alpha) if inplace else aten.celu(input, alpha)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    return (
        aten.leaky_relu_(input, negative_slope)
        if inplace
        else aten.leaky_relu(input, negative_slope)
    )


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Any:
    return (
        aten.hardtanh_(input, min_val, max_val)
        if inplace
        else aten.hardtanh(input, min_val, max_val)
    )


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Any:
    return (
        aten.threshold_(input, threshold, value)
        if inplace
        else aten.threshold(input, threshold, value)
    )


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Any:
    return (
        aten.rrelu_(input, lower, upper, training)
        if inplace
        else aten.rrelu(input, lower, upper, training)
    )


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    return aten.dropout_(input, p, training) if inplace else aten.dropout(input, p, training)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    return (
        aten.feature_dropout_(input, p, training)
        if inplace
        else aten.feature_dropout(input, p, training)
    )


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Any:
    return (
        aten.alpha_dropout_(input, p, training)
        if inplace
        else aten.alpha_dropout(input, p, training)
    )


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Any:
    return (
        aten.feature_alpha_dropout_(input, p, training)
        if inplace
        else aten.feature_alpha_dropout(input, p, training)
    )


def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if input.dim() == 3:
        return dropout2d(input, p, training, inplace)
    return dropout2d(input.unsqueeze(0), p, training, inplace).squeeze(0)


def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if input.dim() == 5:
        return dropout2d(input, p, training, inplace)
    return dropout2d(input.unsqueeze(0), p, training, inplace).squeeze(0)


def gelu(input: Tensor, approximate: str = "none") -> Any:
    return aten.gelu(input, approximate=approximate)


def softsign(input: Tensor) -> Any:
    return input / (input.abs() + 1)


def tanhshrink(input: Tensor) -> Any:
    return input - input.tanh()


def _softmax_dim(input: Tensor, dim: int | None) -> int:
    if dim is None:
        return 0 if input.dim() in [0, 1, 3] else 1
    return dim


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return aten.softmax(input, _softmax_dim(input, dim), dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return aten.softmax(-input, _softmax_dim(input, dim), dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None
) -> Any:
    return aten.log_softmax(input, _softmax_dim(input, dim), dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1.0, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Any:
    soft = ((logits - aten.empty_like(logits).exponential_().log()) / tau).softmax(dim)
    if hard:
        return (
            aten.zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1.0) - soft.detach() + soft
        )
    return soft


def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Any:
    return input / aten.linalg_vector_norm(input, p, dim, True).clamp_min(eps)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    return aten.batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps, True
    )


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    return aten.instance_norm(
        input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, True
    )


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Any:
    squares = (input * input).flatten(2).unsqueeze(1)
    padded = aten.constant_pad_nd(squares, [0, 0, size // 2, (size - 1) // 2])
    mean = aten.avg_pool2d(padded, [size, 1], [1, 1]).reshape_as(input)
    return input / (mean * alpha + k).pow(beta)


def _padding_row(weight: Tensor, padding_idx: int | None) -> int:
    if padding_idx is None:
        return -1
    return padding_idx if padding_idx >= 0 else padding_idx + weight.size(0)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    if max_norm is not None:
        aten.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    return aten.embedding(
        weight, input, _padding_row(weight, padding_idx), scale_grad_by_freq, sparse
    )


def _code(word: str, choices: list[str]) -> int:
    for code in range(len(choices)):
        if choices[code] == word:
            return code
    raise ValueError("expected one of " + ", ".join(choices) + ", got " + word)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Any:
    if max_norm is not None:
        aten.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    if offsets is None:
        starts = aten.arange(
            0, input.numel(), input.size(1), dtype=input.dtype, device=input.device
        )
        has_last = False
    else:
        starts, has_last = offsets, include_last_offset
    weights = None if per_sample_weights is None else per_sample_weights.flatten()
    how = _code(mode, ["sum", "mean", "max"])
    return aten.embedding_bag(
        weight,
        input.flatten(),
        starts,
        scale_grad_by_freq,
        how,
        sparse,
        weights,
        has_last,
        padding_idx,
    )[0]


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    recompute = _is_true(recompute_scale_factor)
    if mode != "nearest-exact" and not antialias:
        return aten.__interpolate(input, size, scale_factor, mode, align_corners, recompute, False)
    # That operator knows nothing of these two.
    dims, corners = input.dim() - 2, _is_true(align_corners)
    sizes: list[int] | None = None
    scales: list[float] | None = None
    if size is not None:
        sizes = _each(size, dims)
    elif recompute:
        sizes = [int(input.size(d + 2) * _each(scale_factor, dims)[d]) for d in range(dims)]
    else:
        scales = [float(each) for each in _each(scale_factor, dims)]
    if mode == "bilinear":
        return aten._upsample_bilinear2d_aa(input, sizes, corners, scales)
    if mode == "bicubic":
        return aten._upsample_bicubic2d_aa(input, sizes, corners, scales)
    if mode == "lanczos":
        return aten._upsample_lanczos2d_aa(input, sizes, corners, scales)
    if antialias:
        raise ValueError("antialias is only for the modes bilinear, bicubic and lanczos")
    if dims == 1:
        return aten._upsample_nearest_exact1d(input, sizes, scales)
    if dims == 2:
        return aten._upsample_nearest_exact2d(input, sizes, scales)
    return aten._upsample_nearest_exact3d(input, sizes, scales)


def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Any:
    return interpolate(input, size, scale_factor, "bilinear", True)


def _is_true(flag: bool | None) -> bool:
    if flag is None:
        return False
    return flag


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Any:
    sampling = _code(mode, ["bilinear", "nearest", "bicubic"])
    border = _code(padding_mode, ["zeros", "border", "reflection"])
    return aten.grid_sampler(input, grid, sampling, border, _is_true(align_corners))


def affine_grid(theta: Tensor, size: Any, align_corners: bool | None = None) -> Any:
    return aten.affine_grid_generator(theta, size, _is_true(align_corners))


def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    return aten.im2col(input, kernel_size, dilation, padding, stride)


def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Any:
    return aten.col2im(input, output_size, kernel_size, dilation, padding, stride)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    return aten.scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )


FORMS = {
    **forms_in(globals()),
    "logsigmoid": "aten::log_sigmoid",
    "upsample": interpolate,
    "upsample_nearest": interpolate,
}
