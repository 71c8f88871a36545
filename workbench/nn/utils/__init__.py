"""Tools for training: gradient clipping, normalised weights, and sequences of different lengths."""

from workbench.nn.utils import fusion, rnn
from workbench.nn.utils.clip_grad import (
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from workbench.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from workbench.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval
from workbench.nn.utils.reparametrizing import (
    remove_spectral_norm,
    remove_weight_norm,
    spectral_norm,
    weight_norm,
)

__all__ = [
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "fuse_conv_bn_eval",
    "fuse_linear_bn_eval",
    "fusion",
    "get_total_norm",
    "parameters_to_vector",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "spectral_norm",
    "vector_to_parameters",
    "weight_norm",
]
