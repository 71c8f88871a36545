"""A name from before tensors could require gradients, which many tutorials still use."""

from workbench.core.base import Tensor, expect_tensor


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """A leaf over the memory of `data`."""
    expect_tensor(data, "Variable", "data")
    return data.detach().requires_grad_(requires_grad)
