"""Tools around training."""

from workbench.core import pytree
from workbench.core.namespaces import add_submodules
from workbench.utils import benchmark, checkpoint, data, tensorboard

__all__ = ["benchmark", "checkpoint", "data", "tensorboard"]

add_submodules(__name__, _pytree=pytree)
del add_submodules, pytree
