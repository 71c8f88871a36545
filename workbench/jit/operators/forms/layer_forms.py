"""The functions of `nn.functional` that are more than one operator with its arguments rearranged.

A form lists the parameters that it needs. Their order and defaults come from the real function.
"""

from typing import Any

from workbench.jit.operators.codes import BAG_MODES
from workbench.jit.operators.forms import aten_arguments
from workbench.jit.operators.namespace import aten
from workbench.nn.arguments import narrowed, one_each, widened
from workbench.nn.functional.reducing import chosen_reduction, reduced
from workbench.nn.utils.rnn import PackedSequence
from workbench.tensor import Tensor


def _repeated(value: Any, dims: int) -> Any:
    return [value] * dims if isinstance(value, (int, float)) else list(value)


def normalize(input: Tensor, p: float, dim: Any, eps: float) -> Any:
    wide = widened(input)
    return narrowed(wide / aten.linalg_vector_norm(wide, p, dim, True).clamp_min(eps), input)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    sparse: bool,
) -> Any:
    if max_norm is not None:
        aten.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    row = -1
    if padding_idx is not None:
        row = padding_idx if padding_idx >= 0 else padding_idx + weight.size(0)
    return aten.embedding(weight, input, row, scale_grad_by_freq, sparse)


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None,
    max_norm: float | None,
    norm_type: float,
    scale_grad_by_freq: bool,
    mode: str,
    sparse: bool,
    per_sample_weights: Tensor | None,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Any:
    if input.dim() != (2 if offsets is None else 1):
        raise ValueError("embedding_bag needs offsets for 1D input, and none for 2D")
    if max_norm is not None:
        aten.embedding_renorm_(weight.detach(), input, max_norm, norm_type)
    if offsets is None:
        offsets = aten.arange(input.size(0), dtype=input.dtype, device=input.device) * input.size(1)
        include_last_offset = False
    weights = None if per_sample_weights is None else per_sample_weights.flatten()
    code = aten_arguments.code(mode, BAG_MODES, "mode")
    how = scale_grad_by_freq, code, sparse, weights, include_last_offset
    return aten.embedding_bag(weight, input.flatten(), offsets, *how, padding_idx)[0]


def interpolate(
    input: Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute_scale_factor: bool | None,
    antialias: bool,
) -> Any:
    recompute = bool(recompute_scale_factor)
    if mode != "nearest-exact" and not antialias:
        return aten.__interpolate(input, size, scale_factor, mode, align_corners, recompute, False)
    # That operator knows nothing of these two.
    dims, corners = input.dim() - 2, bool(align_corners)
    sizes: list[int] | None = None
    scales: list[float] | None = None
    if size is not None:
        sizes = list(one_each(size, dims, "size"))
    elif recompute:
        sizes = [int(input.size(d + 2) * _repeated(scale_factor, dims)[d]) for d in range(dims)]
    else:
        scales = [float(scale) for scale in _repeated(scale_factor, dims)]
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


def fractional_pool(dims: int) -> Any:
    """The form of `fractional_max_pool2d` or `fractional_max_pool3d`."""
    operator = getattr(aten, f"fractional_max_pool{dims}d")

    def pool(
        input: Tensor,
        kernel_size: Any,
        output_size: Any,
        output_ratio: Any,
        return_indices: bool,
        _random_samples: Any,
    ) -> Any:
        if output_size is None:
            ratios = _repeated(output_ratio, dims)
            output_size = [int(input.size(d - dims) * ratios[d]) for d in range(dims)]
        if _random_samples is None:
            shape = [input.size(0) if input.dim() == dims + 2 else 1, input.size(-dims - 1), dims]
            _random_samples = aten.rand(shape, dtype=input.dtype, device=input.device)
        result = operator(input, kernel_size, output_size, _random_samples.to(input.dtype))
        return result if return_indices else result[0]

    return pool


def error_loss(operator: Any) -> Any:
    """The form of `l1_loss` or `mse_loss`, whose operators take no weight."""

    def loss(
        input: Tensor, target: Tensor, size_average: Any, reduce: Any, reduction: str, weight: Any
    ) -> Any:
        reduction = chosen_reduction(size_average, reduce, reduction)
        if weight is None:
            return operator(input, target, aten_arguments.reduction(reduction))
        losses = operator(widened(input), widened(target), 0) * weight
        if reduction == "mean":
            return narrowed(losses.sum() / widened(weight).sum(), input, target, weight)
        return narrowed(reduced(losses, reduction), input, target, weight)

    return loss


def huber_loss(input: Tensor, target: Tensor, reduction: str, delta: float, weight: Any) -> Any:
    if weight is None:
        return aten.huber_loss(input, target, aten_arguments.reduction(reduction), delta)
    losses = aten.huber_loss(widened(input), widened(target), 0, delta) * weight
    return narrowed(reduced(losses, reduction), input, target, weight)


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Any, size_average: Any, reduce: Any, reduction: str
) -> Any:
    losses = aten.binary_cross_entropy_with_logits(input, target.to(input.dtype), weight, None, 0)
    return reduced(losses.mean(-1), chosen_reduction(size_average, reduce, reduction))


def kl_div(
    input: Tensor, target: Tensor, size_average: Any, reduce: Any, reduction: str, log_target: bool
) -> Any:
    if reduction == "batchmean" and size_average is None and reduce is None:
        total = aten.kl_div(input, target, 2, log_target=log_target)
        return total / input.size(0) if input.dim() > 0 else total
    code = aten_arguments.reduction(reduction, size_average, reduce)
    return aten.kl_div(input, target, code, log_target=log_target)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool, enforce_sorted: bool
) -> PackedSequence:
    sizes = aten_arguments.input_lengths(lengths)
    if enforce_sorted:
        data, batch_sizes = aten._pack_padded_sequence(input, sizes, batch_first)
        return PackedSequence(data, batch_sizes, None, None)
    sizes, order = aten.sort(sizes, stable=True, dim=0, descending=True)
    order = order.to(input.device)
    padded = input.index_select(0 if batch_first else 1, order)
    data, batch_sizes = aten._pack_padded_sequence(padded, sizes, batch_first)
    return PackedSequence(data, batch_sizes, order, order.argsort())


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool, padding_value: float, total_length: int | None
) -> Any:
    data, sizes, _, order = sequence
    steps = sizes.size(0) if total_length is None else total_length
    if steps < sizes.size(0):
        raise ValueError(f"total_length={steps} is less than the longest sequence")
    padded, lengths = aten._pad_packed_sequence(data, sizes, batch_first, padding_value, steps)
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


# These are the operator of the same name, with the arguments rearranged.
_REARRANGED = """
adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d
alpha_dropout avg_pool1d avg_pool2d avg_pool3d batch_norm binary_cross_entropy
binary_cross_entropy_with_logits celu cosine_embedding_loss ctc_loss dropout elu
feature_alpha_dropout gelu hardsigmoid hardswish hardtanh hinge_embedding_loss instance_norm
leaky_relu margin_ranking_loss max_pool1d max_pool2d max_pool3d mish multi_margin_loss
multilabel_margin_loss poisson_nll_loss relu relu6 rrelu scaled_dot_product_attention selu silu
smooth_l1_loss soft_margin_loss threshold triplet_margin_loss
"""
FUNCTIONS: dict[str, Any] = {
    **{name: name for name in _REARRANGED.split()},
    **{form.__name__: form for form in (normalize, embedding, embedding_bag, interpolate)},
    **{form.__name__: form for form in (huber_loss, multilabel_soft_margin_loss, kl_div)},
    **{f"fractional_max_pool{dims}d": fractional_pool(dims) for dims in (2, 3)},
    **{name: error_loss(getattr(aten, name)) for name in ("l1_loss", "mse_loss")},
    "affine_grid": "affine_grid_generator",
    "cross_entropy": "cross_entropy_loss",
    "dropout2d": "feature_dropout",
    "fold": "col2im",
    "grid_sample": "grid_sampler",
    "logsigmoid": "log_sigmoid",
    "nll_loss": "nll_loss_nd",
    "unfold": "im2col",
}
SEQUENCES = {form.__name__: form for form in (pack_padded_sequence, pad_packed_sequence)}
