"""Changing how the graph keeps the tensors that a backward pass will need."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.core import mutation
from workbench.core.formula import Pointwise
from workbench.core.grad_function import GradFunction as Node
from workbench.core.grad_mode import no_grad
from workbench.modes import Args, Mode
from workbench.tensor import Tensor

__all__ = ["Node", "save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks(Mode):
    """In this block the graph keeps `pack_hook(tensor)`, and `unpack_hook` turns that back.

    Only the innermost such block counts.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def saved_tensor(self, tensor: Tensor) -> Callable[[], Tensor]:
        """Pack a tensor."""
        version = tensor._storage.version
        with no_grad():
            packed = self.pack_hook(tensor)
        if tensor._storage.version != version:
            raise RuntimeError(f"a pack hook has modified its input {tensor._spec} in place")
        return lambda: self.unpack_hook(packed)

    def op(self, op: Any, args: Args) -> Any:
        """An op such as `exp_` saves its result before it has one, which is too soon to pack."""
        formula = getattr(op, "declaration", None)
        if isinstance(formula, Pointwise) and op.run == formula.in_place:
            return mutation.apply_in_place(formula, *args)
        return op(*args)


class save_on_cpu(saved_tensors_hooks):
    """In this block the graph keeps its tensors in the host's memory, to leave room on a GPU."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        def pack(tensor: Tensor) -> tuple[Any, Tensor]:
            moved = tensor.detach().cpu()
            return tensor.device, moved.pin_memory() if pin_memory and tensor.is_cuda else moved

        super().__init__(pack, lambda packed: packed[1].to(packed[0]))
