"""Where PyTorch keeps each layer. Programs import from those paths, and pickles name them."""

from __future__ import annotations

import sys
import types
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from workbench.nn.modules import batchnorm

_PACKAGE = "workbench.nn.modules"

# The classes whose file has another name in PyTorch, as patterns.
_ELSEWHERE = {
    "AdaptiveLogSoftmaxWithLoss": "adaptive",
    "MultiheadAttention": "activation",
    "LazyBatchNorm*": "batchnorm",
    "ChannelShuffle": "channelshuffle",
    "LazyConv*": "conv",
    "*[Ff]latten": "flatten",
    "*[Ff]old": "fold",
    "*InstanceNorm*": "instancenorm",
    "LazyLinear": "linear",
    "*Loss": "loss",
    "Pixel*": "pixelshuffle",
    "*Cell*": "rnn",
    "Embedding*": "sparse",
}


def pytorch_path(layer: type) -> str:
    """The module in which PyTorch defines a built-in layer, such as `"torch.nn.modules.sparse"`."""
    files = (file for pattern, file in _ELSEWHERE.items() if fnmatchcase(layer.__name__, pattern))
    return "torch.nn.modules." + next(files, layer.__module__.rpartition(".")[2])


def publish(exports: Mapping[str, Any]) -> None:
    """Make each layer among `exports` reachable in `nn.modules`, and at PyTorch's path below it."""
    package = sys.modules[_PACKAGE]
    for layer in (*exports.values(), batchnorm._InstanceNorm):
        if isinstance(layer, type) and layer.__module__.startswith(_PACKAGE):
            file = pytorch_path(layer).rpartition(".")[2]
            path = f"{_PACKAGE}.{file}"
            home = sys.modules.setdefault(path, types.ModuleType(path))
            setattr(home, layer.__name__, layer)
            setattr(package, layer.__name__, layer)
            setattr(package, file, home)
