"""MXNet's way to run a symbol: bind it to tensors, then call `forward` and `backward`.

This only keeps the tensors. The `jit` runtime runs the graph, and autograd gives the gradients.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench import autograd
from workbench.core.grad_mode import enable_grad
from workbench.jit import runtime
from workbench.ops.tensors import from_data
from workbench.ops.tensors.factories import ones_like
from workbench.spec import dtypes
from workbench.spec.devices import device
from workbench.spec.strides import contiguous_format
from workbench.sym.nodes import Entry, Node, check_known, listed, variables, walk
from workbench.sym.shape_inference import infer_dtypes, infer_shapes
from workbench.sym.to_ir import lower
from workbench.tensor import Tensor

# By name, or in the order of `list_arguments()`.
Values: TypeAlias = Mapping[str, Any] | Sequence[Any]
_REQUESTS = ("write", "add", "null")


def as_input(value: Any, name: str, place: device | None = None) -> Tensor:
    """A tensor as it is. An array is copied, and a list becomes float32 as it does in MXNet."""
    if not isinstance(value, Tensor):
        dtype = None if isinstance(value, np.ndarray) else dtypes.float32
        return from_data.tensor(value, dtype=dtype, device=place)
    if place is not None and value.device != place:
        raise RuntimeError(f"{name!r} is on {value.device}, but the symbol is bound to {place}")
    return value


def plain(tensor: Tensor) -> Tensor:
    """The view that MXNet's operators expect. They know neither names nor 0-d tensors."""
    tensor = tensor.rename(None) if tensor.has_names() else tensor
    return tensor if tensor.ndim else tensor.unsqueeze(0)


def in_order(values: Values | None, nodes: Sequence[Node], what: str) -> list[Any]:
    """The value for each variable, or None."""
    if values is None or isinstance(values, Mapping):
        return [(values or {}).get(node.name) for node in nodes]
    if not isinstance(values, list | tuple) or len(values) != len(nodes):
        names = listed(node.name for node in nodes)
        raise ValueError(f"{what} must be a dict, or a list of {len(nodes)} for {names}")
    return list(values)


class Executor:
    """A symbol bound to tensors, which it shares: a write to one shows in the next `forward`.

    `arg_dict`, `grad_dict`, `aux_dict` and `output_dict` hold them by name. `arg_arrays`,
    `grad_arrays`, `aux_arrays` and `outputs` hold them in the symbol's order.
    """

    def __init__(
        self,
        heads: Sequence[Entry],
        place: device,
        args: Values,
        args_grad: Values | None,
        grad_req: str | Values,
        aux_states: Values | None,
    ) -> None:
        self._heads, self._place, nodes = heads, place, walk(heads)
        self._arguments, self._states = variables(nodes)
        self.arg_arrays = self._tensors(args, self._arguments, "args")
        self.aux_arrays = self._tensors(aux_states, self._states, "aux_states")
        self._requests = requests(grad_req, self._arguments)
        if isinstance(args_grad, Mapping):
            check_known(args_grad, self._arguments, "argument")
        self.grad_arrays: list[Tensor | None] = in_order(args_grad, self._arguments, "args_grad")
        for node, arg, grad in zip(self._arguments, self.arg_arrays, self.grad_arrays, strict=True):
            fits = isinstance(grad, Tensor) and (grad.shape, grad.device) == (arg.shape, place)
            if grad is not None and not (fits and grad.dtype is arg.dtype):
                raise RuntimeError(f"the gradient of {node.name!r} must be a tensor {arg._spec}")
        tensors = map(plain, self.arg_arrays + self.aux_arrays)
        bound = dict(zip(self._arguments + self._states, tensors, strict=True))
        infer_shapes(nodes, {node: tuple(x.shape) for node, x in bound.items()})
        infer_dtypes(nodes, {node: x.dtype for node, x in bound.items()})
        self.outputs: list[Tensor] = []
        self._programs: dict[bool, Callable[..., tuple[Tensor, ...]]] = {}
        self._leaves: list[Tensor] = []
        self._results: Sequence[Tensor] = ()

    def _tensors(self, values: Values | None, nodes: Sequence[Node], what: str) -> list[Tensor]:
        pairs = list(zip(nodes, in_order(values, nodes, what), strict=True))
        if missing := [node.name for node, value in pairs if value is None]:
            raise ValueError(f"{what} has no value for {listed(missing)}")
        return [as_input(value, node.name, self._place) for node, value in pairs]

    @property
    def arg_dict(self) -> dict[str, Tensor]:
        """The arguments by name."""
        return {v.name: x for v, x in zip(self._arguments, self.arg_arrays, strict=True)}

    @property
    def grad_dict(self) -> dict[str, Tensor | None]:
        """The tensor for each argument's gradient, or None."""
        return {v.name: x for v, x in zip(self._arguments, self.grad_arrays, strict=True)}

    @property
    def aux_dict(self) -> dict[str, Tensor]:
        """The auxiliary states by name."""
        return {v.name: x for v, x in zip(self._states, self.aux_arrays, strict=True)}

    @property
    def output_dict(self) -> dict[str, Tensor]:
        """The outputs of the last `forward` by name."""
        return {entry.name: x for entry, x in zip(self._heads, self.outputs, strict=False)}

    def forward(self, is_train: bool = False, **args: Any) -> list[Tensor]:
        """Copy `args` into the bound tensors, and compute the outputs.

        In training, dropout is on and batch normalisation updates the auxiliary states.
        """
        self.copy_params_from(args)
        if is_train not in self._programs:
            inputs = self._arguments + self._states
            graph = lower(self._heads, inputs, training=bool(is_train), place=self._place)
            self._programs[is_train] = runtime.prepare(graph)
        self._results = ()  # Free the last pass before this one takes memory.
        self._leaves = [
            arg.detach().requires_grad_(
                grad is not None and request != "null" and arg.is_floating_point()
            )
            for arg, grad, request in zip(
                self.arg_arrays, self.grad_arrays, self._requests, strict=True
            )
        ]
        with enable_grad():
            tensors = self._leaves + [state.detach() for state in self.aux_arrays]
            self._results = self._programs[is_train](*map(plain, tensors))
        # Copies, since a result may be a view of an argument, or be needed for a gradient.
        self.outputs = [x.detach().clone(memory_format=contiguous_format) for x in self._results]
        return self.outputs

    def backward(self, out_grads: Any = None) -> None:
        """Fill the gradient tensors. `out_grads` has one for each output; None means ones."""
        if not self._results:
            raise RuntimeError("call forward before backward")
        pairs = zip(self._results, self._head_gradients(out_grads), strict=True)
        live = [(result, grad) for result, grad in pairs if result.requires_grad]
        leaves = [leaf for leaf in self._leaves if leaf.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(leaves)
        if live:
            results, grads = zip(*live, strict=True)
            found = autograd.grad(results, leaves, grads, retain_graph=True, allow_unused=True)
        gradients = dict(zip(map(id, leaves), found, strict=True))
        # Variables of one name share a tensor, which gets the sum of their gradients.
        written: set[int] = set()
        for leaf, store, request in zip(
            self._leaves, self.grad_arrays, self._requests, strict=True
        ):
            if store is None or request == "null":
                continue
            if request == "write" and id(store) not in written:
                store.detach().zero_()
            written.add(id(store))
            if (gradient := gradients.get(id(leaf))) is not None:
                store.detach().add_(gradient)

    def _head_gradients(self, given: Any) -> list[Tensor]:
        names = [entry.name for entry in self._heads]
        if isinstance(given, Mapping):
            given = [given[name] for name in names]
        elif not isinstance(given, list | tuple):
            given = [None] * len(names) if given is None else [given]
        if len(given) != len(names):
            raise ValueError(f"backward needs a gradient for each of {listed(names)}")
        grads = []
        for name, value, result in zip(names, given, self._results, strict=True):
            grad = ones_like(result) if value is None else as_input(value, name, self._place)
            if plain(grad).shape != result.shape:
                raise RuntimeError(f"{name!r} is {result._spec}, but its gradient is {grad._spec}")
            grads.append(plain(grad).to(result.dtype, copy=True))  # It may be a bound gradient.
        return grads

    def copy_params_from(
        self,
        arg_params: Mapping[str, Any],
        aux_params: Mapping[str, Any] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the bound tensors. Keys may start with `arg:` or `aux:`, as in files."""
        given = without_prefixes({**arg_params, **(aux_params or {})})
        nodes, copies = self._arguments + self._states, []
        if not allow_extra_params:
            check_known(given, nodes)
        for node, target in zip(nodes, self.arg_arrays + self.aux_arrays, strict=True):
            if node.name in given:
                value = plain(as_input(given[node.name], node.name).detach())
                if value.shape != plain(target).shape:
                    raise RuntimeError(
                        f"{node.name!r} is bound to {target._spec}, and cannot take {value._spec}"
                    )
                copies.append((plain(target.detach()), value))
        for target, value in copies:
            target.copy_(value)


def requests(grad_req: str | Values, arguments: Sequence[Node]) -> list[str]:
    """What to do with each argument's gradient."""
    if isinstance(grad_req, Mapping):
        check_known(grad_req, arguments, "argument")
    each = [grad_req] * len(arguments) if isinstance(grad_req, str) else grad_req
    found = ["null" if x is None else x for x in in_order(each, arguments, "grad_req")]
    if not all(isinstance(request, str) and request in _REQUESTS for request in found):
        raise ValueError(f"grad_req must be one of {listed(_REQUESTS)} for each argument")
    return found


def without_prefixes(params: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a checkpoint under the names of their variables."""
    return {key[4:] if key[:4] in ("arg:", "aux:") else key: x for key, x in params.items()}
