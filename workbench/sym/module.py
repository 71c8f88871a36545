"""A symbol and its weights as an `nn.Module`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.jit import runtime
from workbench.nn import Module, Parameter
from workbench.spec.devices import CPU, device
from workbench.sym.conversion import from_json, to_json
from workbench.sym.executor import as_input, plain, without_prefixes
from workbench.sym.nodes import Entry, Node, check_known, listed, substitute, variables, walk
from workbench.sym.shape_inference import infer_shapes
from workbench.sym.to_ir import lower
from workbench.tensor import Tensor


class _Program:
    """A graph that takes one tensor for each name, lowered once for each mode and device."""

    def __init__(self, heads: Sequence[Entry] | str, names: Sequence[str]) -> None:
        heads = from_json(heads) if isinstance(heads, str) else heads
        self.names = names
        self.inputs = {name: Node(name) for name in names}
        shared = {
            node: Entry(self.inputs[node.name])
            for node in walk(heads)
            if node.operator is None and node.name in self.inputs
        }
        self.heads = substitute(heads, shared)
        self._prepared: dict[tuple[bool, device], Callable[..., tuple[Tensor, ...]]] = {}
        self.prepared(False, CPU)

    def prepared(self, training: bool, place: device) -> Callable[..., tuple[Tensor, ...]]:
        if (training, place) not in self._prepared:
            graph = lower(self.heads, list(self.inputs.values()), training=training, place=place)
            self._prepared[training, place] = runtime.prepare(graph)
        return self._prepared[training, place]

    def __reduce__(self) -> tuple[object, ...]:
        return _Program, (to_json(self.heads), self.names)


class SymbolModule(Module):
    """What `Symbol.to_module` gives. Weights are parameters, and auxiliary states are buffers.

    They have the names of their variables, with `_` for a dot and after a name that is taken.
    A call returns a tensor, or a tuple if the symbol has several outputs.
    """

    def __init__(
        self, heads: Sequence[Entry], params: Mapping[str, Any], inputs: Sequence[str]
    ) -> None:
        super().__init__()
        nodes, values = walk(heads), without_prefixes(params)
        arguments, states = variables(nodes)
        check_known(inputs, arguments, "argument")
        if len(set(inputs)) < len(inputs):
            raise ValueError(f"inputs={list(inputs)} names an argument twice")
        held = {v: v.name for v in arguments + states if v.name in values and v.name not in inputs}
        tensors = {name: as_input(values[name], name).detach() for name in held.values()}
        self._inputs = list(inputs)
        try:
            self._program = _Program(heads, [*inputs, *tensors])
        except ValueError as error:
            raise ValueError(f"{error}: each must be in params or in inputs") from None
        infer_shapes(nodes, {v: tuple(tensors[name].shape) for v, name in held.items()})
        # From the key in a .params file to the name of the attribute.
        self._members: dict[str, str] = {}
        by_name, state_names = {name: v for v, name in held.items()}, {v.name for v in states}
        for name, tensor in tensors.items():
            attribute = name.replace(".", "_") or "_"
            while hasattr(self, attribute):
                attribute += "_"
            self._members[f"{'aux' if name in state_names else 'arg'}:{name}"] = attribute
            if name in state_names or not tensor.is_floating_point():
                self.register_buffer(attribute, tensor.clone())
            else:
                learns = by_name[name].attribute("lr_mult") not in ("0", "0.0")
                self.register_parameter(attribute, Parameter(tensor.clone(), learns))

    def forward(self, /, *args: Tensor, **kwargs: Tensor) -> Any:
        """Run the graph on the inputs, given in order or by name."""
        rest = self._inputs[len(args) :]
        if len(args) > len(self._inputs) or kwargs.keys() != set(rest):
            raise TypeError(f"this module takes the inputs {listed(self._inputs)}")
        tensors = [*args, *(kwargs[name] for name in rest)]
        for name, value in zip(self._inputs, tensors, strict=True):
            if not isinstance(value, Tensor):
                raise TypeError(f"the input {name!r} must be a tensor, not {type(value).__name__}")
        tensors += [getattr(self, attribute) for attribute in self._members.values()]
        place = tensors[0].device if tensors else CPU
        outputs = self._program.prepared(self.training, place)(*map(plain, tensors))
        return outputs if outputs[1:] else outputs[0]

    def params(self) -> dict[str, Tensor]:
        """The current weights and states, keyed for `save_params` and so for MXNet."""
        return {key: getattr(self, name).detach() for key, name in self._members.items()}

    def __prepare_scriptable__(self) -> Module:
        raise RuntimeError(
            "a symbol has no source to script, and its operators depend on shapes: "
            "use wb.jit.trace(module, example_input)"
        )

    def extra_repr(self) -> str:
        """The names of the inputs and outputs."""
        return f"{listed(self._inputs)} -> {listed(x.name for x in self._program.heads)}"
