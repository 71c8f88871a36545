"""Which functions `autocast` runs in which precision. Any other follows its arguments.

The rules are PyTorch's. A mode sees only the outermost public function, so those that PyTorch
builds out of listed ones, such as `tensordot` out of `mm`, are listed here too.
"""

from __future__ import annotations

import enum
from typing import Any

from workbench import nn
from workbench.modes import Args, Keywords


class Rule(enum.Enum):
    LOW = "products, which gain the most speed and add up in float32 anyway"
    FLOAT32 = "functions that need the range or the digits"
    WIDEST = "functions whose arguments must agree"
    UNSAFE = "functions whose gradients overflow"


_PRODUCTS = """
addbmm addmm baddbmm bmm chain_matmul conv1d conv2d conv3d conv_transpose1d conv_transpose2d
conv_transpose3d linear matmul __rmatmul__ mm multi_dot multi_head_attention_forward prelu
scaled_dot_product_attention vecdot contract einsum
"""
_LOSSES = """
binary_cross_entropy_with_logits cdist cosine_embedding_loss cross_entropy hinge_embedding_loss
huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss
nll_loss poisson_nll_loss prod smooth_l1_loss soft_margin_loss triplet_margin_loss
linear_cross_entropy
"""
_CPU_FLOAT32 = """
adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d binary_cross_entropy cholesky cholesky_ex
cholesky_inverse cholesky_solve cond ctc_loss eig eigh eigvals eigvalsh fft fft2 fftn
fractional_max_pool2d fractional_max_pool3d geqrf grid_sample hfft householder_product ifft ifft2
ifftn ihfft inv inv_ex inverse irfft irfft2 irfftn lstsq lu_solve matrix_rank max_pool3d
max_unpool1d max_unpool2d max_unpool3d nanquantile orgqr ormqr pad pinverse polar qr quantile rfft
rfft2 rfftn solve stft svd svdvals tensorinv tensorsolve trace triangular_solve view_as_complex
"""
_CUDA_FLOAT32 = """
acos asin cosh cosine_similarity cumprod cumsum dist erfinv exp expm1 group_norm interpolate
layer_norm log log10 log1p log2 log_softmax logsumexp matrix_norm norm pdist pow __rpow__
reciprocal renorm rms_norm rsqrt sinh softmax softplus sum tan vector_norm
gumbel_softmax local_response_norm multilabel_soft_margin_loss normalize pairwise_distance softmin
square trapezoid cumulative_trapezoid triplet_margin_with_distance_loss upsample upsample_bilinear
upsample_nearest
"""


def _table(**names: str) -> dict[str, Rule]:
    return {name: Rule[rule.upper()] for rule in names for name in names[rule].split()}


TABLES = {
    "cpu": _table(
        low=_PRODUCTS + "inner tensordot",
        float32=_LOSSES + _CPU_FLOAT32,
        widest="cat index_copy stack",
    ),
    "cuda": _table(
        low=_PRODUCTS + "addmv addr mv",
        float32=_LOSSES + _CUDA_FLOAT32,
        widest="addcdiv addcmul atan2 bilinear cross dot grid_sample index_put inner scatter_add "
        "tensordot vdot",
        unsafe="binary_cross_entropy",
    ),
}


def rule_for(place: str, function: Any, args: Args, kwargs: Keywords) -> Rule | None:
    name = getattr(function, "__name__", "")
    rule = TABLES[place].get(name)
    if rule is None or not function.__module__.startswith("workbench"):
        return None
    if name == "pad":
        mode = args[2] if len(args) > 2 else kwargs.get("mode")
        return rule if mode in ("reflect", "replicate") else None
    if name == "inner" and not all(getattr(each, "ndim", 0) for each in args):
        return None
    if name == "einsum" and place == "cpu" and args and isinstance(args[0], str):
        return rule if _has_product(args[0]) else None
    return rule


def _has_product(equation: str) -> bool:
    """Whether it sums over a letter that two operands have."""
    inputs, _, output = equation.partition("->")
    letters = [x for term in inputs.split(",") for x in set(term) - set(output) if x.isalpha()]
    return len(letters) > len(set(letters))


def rule_for_layer(place: str, layer: nn.Module) -> Rule | None:
    """A recurrent layer's input and state must agree."""
    if not isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        return None
    keeps_wide_state = place == "cpu" and isinstance(layer, nn.GRU | nn.GRUCell | nn.LSTMCell)
    return Rule.WIDEST if keeps_wide_state else Rule.LOW
