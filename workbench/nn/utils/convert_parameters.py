"""All of a model's parameters as one vector, as for plotting a loss landscape."""

from __future__ import annotations

from collections.abc import Iterable

from workbench.core.base import expect_tensor
from workbench.core.dispatch import admitted
from workbench.nn.arguments import with_names
from workbench.ops.shapes.concatenation import cat
from workbench.tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' elements, end to end."""
    listed = admitted(list(parameters), "parameters_to_vector")
    return cat([each.rename(None).reshape(-1) for each in listed])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its part of `vec`."""
    listed = admitted(list(parameters), "vector_to_parameters")
    sizes = [each.numel() for each in listed]
    if expect_tensor(vec, "vector_to_parameters", "vec").numel < sum(sizes):
        raise RuntimeError(f"the parameters have {sum(sizes)} elements, more than {vec._spec}")
    for parameter, part in zip(listed, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        parameter.data = with_names(part.view(parameter.shape), parameter.names)
