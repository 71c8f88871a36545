"""Running a copy of a model, and noting what each of its layers gives."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any

from workbench.core.differentiation import roots
from workbench.core.engine import BackwardPass
from workbench.core.generator import Generator
from workbench.core.graph import Node
from workbench.core.pytree import tensors_in
from workbench.debug.summary_numbers import Numbers, node_behind, numbers_of
from workbench.modes import Args, Keywords, Mode, Proceed, hiding
from workbench.nn.modules.module import Module
from workbench.ops.randomness.random_tensors import randn
from workbench.ops.tensors.factories import ones_like
from workbench.tensor import Tensor

MOST_CALLS = 6  # of one layer, that get a row although nothing is wrong with them


@dataclass(eq=False, repr=False)
class Call:
    """One call of a layer. `output` and `gradient` describe the first tensor that it returned."""

    module: Module
    inputs: list[str]
    children: list[Call] = field(default_factory=list)
    outputs: list[str] | None = None  # None if it never returned
    output: Numbers | None = None
    gradient: Numbers | None = None
    node: Node | None = None
    repeats: int = 0  # later calls that have no record of their own


class Rehearsal(Mode):
    """A copy of a model that can be run, and change as it likes, while the original stays put."""

    def __init__(self, model: Module) -> None:
        self.copies: dict[int, Any] = {}
        originals = list(model.modules())
        for module in originals:
            self.copies[id(module)] = object.__new__(type(module))
        for module in originals:
            attributes = {name: self.copied(value) for name, value in vars(module).items()}
            vars(self.copies[id(module)]).update(attributes)
        self.model: Module = self.copies[id(model)]
        self.names: dict[int, str] = {id(each): name for name, each in self.model.named_modules()}
        self.calls: list[Call] = []
        self.gradients: dict[int, Numbers | None] = {}  # by the id of a parameter
        self._open = [Call(self.model, [])]
        self._history: dict[int, list[Call]] = {}
        self._has_seen_trouble = False

    def copied(self, value: Any) -> Any:
        """A deep copy in which computed tensors start afresh. A lock or a file stays shared."""
        for tensor in tensors_in(value):
            if not tensor.is_leaf:
                self.copies.setdefault(id(tensor), tensor.detach().clone())
        try:
            return copy.deepcopy(value, self.copies)
        except Exception:
            self.copies[id(value)] = value  # In place of a half-made copy.
            return value

    @property
    def root(self) -> Call:
        """The call of the model itself."""
        outermost = self._open[0]
        calls = [call for call in outermost.children if call.module is self.model]
        return calls[0] if calls else outermost  # A model may have a `__call__` of its own.

    def copied_arguments(self, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
        for tensor in tensors_in([args, kwargs]):
            if not tensor.requires_grad:  # A deep copy of a batch would copy its whole data set.
                self.copies.setdefault(id(tensor), tensor.clone())
        return tuple(map(self.copied, args)), {k: self.copied(v) for k, v in kwargs.items()}

    def forward(self, args: Args, kwargs: Keywords) -> Any:
        """Call the copy on copies of the arguments."""
        args, kwargs = self.copied_arguments(args, kwargs)
        with self:
            result = self.model(*args, **kwargs)
        if self.root.outputs is None:
            self._note_result(self.root, result, [])
        return result

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is not Module.__call__:
            return proceed(*args, **kwargs)
        # A lambda in the copy still refers to the original's layers.
        module: Any = self.copies.get(id(args[0]), args[0])
        if id(module) not in self.names:
            return proceed(*args, **kwargs)
        call = Call(module, [str(each._spec) for each in tensors_in([args[1:], kwargs])])
        siblings = self._open[-1].children
        siblings.append(call)
        self._open.append(call)
        try:
            result = proceed(module, *args[1:], **kwargs)
        finally:
            self._open.pop()
        with hiding():
            self._note_result(call, result, siblings)
        return result

    def _note_result(self, call: Call, result: object, siblings: list[Call]) -> None:
        tensors = list(tensors_in(result))
        call.outputs = [str(tensor._spec) for tensor in tensors]
        if tensors:  # Now, before an in-place layer overwrites the values and the node.
            call.output, call.node = numbers_of(tensors[0]), node_behind(tensors[0])
        is_first_trouble = bool(call.output and call.output.trouble) and not self._has_seen_trouble
        self._has_seen_trouble |= is_first_trouble
        earlier = self._history.setdefault(id(call.module), [])
        if len(earlier) < MOST_CALLS or is_first_trouble or call.children:
            earlier.append(call)
            self.calls.append(call)
        else:
            earlier[-1].repeats += 1
            siblings.pop()

    def backward(self, outputs: list[Tensor]) -> None:
        """Note the gradients of the layers' outputs and of the parameters."""
        leaves = {id(each): node_behind(each) for each in self.model.parameters()}
        reached = mixed_gradients(outputs, [*leaves.values(), *(call.node for call in self.calls)])
        found = {node: numbers_of(grad) for node, grad in reached.items()}
        self.gradients = {key: found[node] for key, node in leaves.items() if node in found}
        for call in self.calls:
            call.gradient = found.get(call.node) if call.node else None


def mixed_gradients(outputs: list[Tensor], nodes: list[Node | None]) -> dict[Node, Tensor]:
    """The gradients of a scalar, or else of a fixed random mixture of the outputs."""
    generator, outputs = Generator(), [each.to_dense() for each in outputs]
    is_scalar = len(outputs) == 1 and outputs[0].numel() == 1
    weights = [
        ones_like(each)
        if is_scalar
        else randn(each.shape, generator=generator).to(each.device, each.dtype)
        for each in outputs
    ]
    targets = {node for node in nodes if node is not None}
    if not targets:
        return {}
    # Retained, as the graph may lead into one that the caller still needs.
    backward_pass = BackwardPass(retain_graph=True, targets=targets)
    backward_pass.run(roots(outputs, weights), create_graph=False, into_grad=False)
    return backward_pass.reached
