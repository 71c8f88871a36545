"""One run of a copy of a model, with every layer's and op's tensors and their gradients kept."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from workbench.autograd import Function
from workbench.core.call_sites import CallSite, user_call_site
from workbench.core.generator import default_generator
from workbench.core.grad_mode import no_grad
from workbench.core.graph import Node
from workbench.core.pytree import dense_tensors, map_all_leaves
from workbench.debug.summary_calls import Rehearsal, mixed_gradients
from workbench.debug.summary_numbers import node_behind
from workbench.debug.watching import op_name
from workbench.modes import Args, Keywords, Mode, Proceed, hiding
from workbench.nn.modules.module import Module
from workbench.nn.parameter import UninitializedParameter
from workbench.ops.pointwise.user_defined import PointwiseOp
from workbench.ops.tensors.factories import eye
from workbench.tensor import Tensor

MOST_OPS = 20_000


@dataclass(eq=False)
class Value:
    """A tensor as it was at one moment. A parameter or a buffer has a `name`."""

    tensor: Tensor
    node: Node | None
    source: Step | None = None
    name: str = ""
    gradient: Tensor | None = None


@dataclass(eq=False, repr=False)
class Step:
    """One call of a layer or an op. Tensors hold the values that they had at that moment."""

    name: str
    kind: str  # A layer's class, or an op's name.
    parent: Step | None = None
    module: Module | None = None
    place: CallSite | None = None
    children: list[Step] = field(default_factory=list)
    reads: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    state: list[Value] = field(default_factory=list)
    attention: Tensor | None = None  # The weights that a fused attention op does not return.
    has_failed: bool = False

    @property
    def inputs(self) -> list[Tensor]:
        return [value.tensor for value in self.reads]

    @property
    def outputs(self) -> list[Tensor]:
        return [value.tensor for value in self.results]

    @property
    def input(self) -> Tensor | None:
        return self.reads[0].tensor if self.reads else None

    @property
    def output(self) -> Tensor | None:
        return self.results[0].tensor if self.results else None

    @property
    def input_grad(self) -> Tensor | None:
        return self.reads[0].gradient if self.reads else None

    @property
    def output_grad(self) -> Tensor | None:
        return self.results[0].gradient if self.results else None

    @property
    def weights(self) -> dict[str, Tensor]:
        """Parameters and buffers, by their names within this layer."""
        return {self.local_name(value): value.tensor for value in self.state}

    @property
    def weight_grads(self) -> dict[str, Tensor | None]:
        return {self.local_name(value): value.gradient for value in self.state}

    def local_name(self, value: Value) -> str:
        layer = self if self.module is not None or self.parent is None else self.parent
        return value.name.removeprefix(layer.name.partition(" #")[0] + ".")

    def walk(self) -> Iterator[Step]:
        yield self
        for child in self.children:
            yield from child.walk()

    def __repr__(self) -> str:
        sides = (", ".join(str(x._spec) for x in side) for side in (self.inputs, self.outputs))
        return f"{self.name or 'model'} ({self.kind}): {' → '.join(sides)}"


class ModelRun(Mode):
    """`top` holds a step for each input, for the model, and for the loss. `error` ended the run."""

    def __init__(
        self, model: Module, args: Args, kwargs: Keywords, loss: Callable[[Any], Tensor] | None
    ) -> None:
        self._rehearsal = rehearsal = Rehearsal(model)
        self.top = self._open = Step("", "")
        self.error: Exception | None = None
        self.has_gradients = False
        self._uses: Counter[str] = Counter()
        self._values: list[Value] = []
        # By id: the tensor itself, so that its id stays taken, its version and its value.
        self._seen: dict[int, tuple[Tensor, int, Value]] = {}
        self._writers: dict[int, Step] = {}  # By the id of a storage.
        self._is_inside_op, self._count = False, 0
        members = [*rehearsal.model.named_parameters(), *rehearsal.model.named_buffers()]
        self._names = {id(tensor): name for name, tensor in members}

        random_state = default_generator.get_state()
        args, kwargs = self._inputs(*rehearsal.copied_arguments(args, kwargs))
        try:
            with self:
                result = rehearsal.model(*args, **kwargs)
                if loss is not None:
                    result = self._layer("loss", "function", None, loss, (result,), {})
                    if not isinstance(result, Tensor):
                        raise TypeError(f"loss must return a Tensor, not {type(result).__name__}")
            if outputs := [each for each in dense_tensors(result) if each.requires_grad]:
                reached = mixed_gradients(outputs, [value.node for value in self._values])
                for value in self._values:
                    if value.node is not None and (found := reached.get(value.node)) is not None:
                        names = value.tensor.names
                        value.gradient = found.rename(*names) if any(names) else found
                self.has_gradients = True
        except Exception as error:
            self.error = error
        finally:
            default_generator.set_state(random_state)
            # The graph and the running tensors would double the memory.
            self._seen.clear()
            for value in self._values:
                value.node = None

    def _inputs(self, args: Args, kwargs: Keywords) -> tuple[Args, Keywords]:
        """A step for each tensor given. Floats get gradients, which show what the model heeds."""
        names: list[str] = []
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(self._rehearsal.model.forward).parameters.values()
            names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]

        def given(name: str, argument: Any) -> Any:
            if isinstance(argument, Tensor) and dense_tensors(argument):
                is_mask = "mask" in name  # Whose gradient tells nothing.
                if argument.is_floating_point() and not is_mask:
                    argument = argument.detach().requires_grad_()
                argument = argument.clone()  # One tensor may be given twice.
            for tensor in dense_tensors(argument):
                step = self._begin(name, "input")
                step.results = [self._keep(tensor, step)]
            return argument

        names += ["input"] * len(args)
        return tuple(map(given, names, args)), {k: given(k, v) for k, v in kwargs.items()}

    def _begin(self, name: str, kind: str, module: Module | None = None) -> Step:
        self._uses[name] += 1
        name += f" #{self._uses[name]}" if self._uses[name] > 1 else ""
        self._open.children.append(step := Step(name, kind, self._open, module))
        return step

    def _keep(self, tensor: Tensor, source: Step | None) -> Value:
        """A copy, since a later op may write in place. Weights are copies already."""
        name = self._names.get(id(tensor), "")
        held = tensor.detach()
        value = Value(
            held if name and tensor.requires_grad else held.clone(),
            node_behind(tensor),
            source,
            name,
        )
        self._seen[id(tensor)] = tensor, tensor._storage.version, value
        self._values.append(value)
        return value

    def _current(self, tensor: Tensor) -> Value:
        _, version, value = self._seen.get(id(tensor), (None, None, None))
        if value is not None and version == tensor._storage.version:
            return value
        # It is new, or it was written to through another view of its memory.
        return self._keep(tensor, self._writers.get(id(tensor._storage)))

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        name = args[0].__name__ if function is PointwiseOp.__call__ else op_name(function)
        if name is None and function.__name__ in ("T", "mT", "H", "mH", "real", "imag", "data"):
            name = function.__name__
        if name is None or self._is_inside_op:
            return function(*args, **kwargs)
        return self._op(name, function, args, kwargs)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._is_inside_op:
            return proceed(*args, **kwargs)
        if function is Function.apply.__func__:  # type: ignore[attr-defined]
            return self._op(args[0].__name__, proceed, args, kwargs)
        if function is not Module.__call__:
            return proceed(*args, **kwargs)
        # A lambda in the copy, or the loss, still refers to the original's layers.
        module: Any = self._rehearsal.copies.get(id(args[0]), args[0])
        path, args = self._rehearsal.names.get(id(module)), (module, *args[1:])
        if path is None:
            return proceed(*args, **kwargs)
        return self._layer(path, type(module).__name__, module, proceed, args, kwargs)

    def _layer(
        self, path: str, kind: str, module: Module | None, run: Proceed, args: Args, kw: Keywords
    ) -> Any:
        outer, step = self._open, self._begin(path, kind, module)
        with hiding():
            step.reads = [self._current(each) for each in dense_tensors([args, kw])]
        self._open, step.has_failed = step, True
        try:
            result = run(*args, **kw)
            step.has_failed = False
        finally:
            self._open = outer
            with hiding():
                members = [*module.parameters(), *module.buffers()] if module is not None else []
                step.state = [
                    self._seen[id(each)][2] if id(each) in self._seen else self._keep(each, None)
                    for each in dense_tensors(
                        [x for x in members if not isinstance(x, UninitializedParameter)]
                    )
                ]
        with hiding():
            if not step.children and any(result is each for each in dense_tensors(args)):
                # Dropout at rest gives its input back. Another handle shows who reads that.
                self._keep(result := result.view_as(result), step)
            step.results = [self._current(each) for each in dense_tensors(result)]
        return result

    def _op(self, name: str, function: Any, args: Args, kwargs: Keywords) -> Any:
        self._count += 1
        if self._count > MOST_OPS:
            raise RuntimeError(f"inspect() keeps at most {MOST_OPS:,} ops: try a shorter input")
        with hiding():
            given = dense_tensors([args, kwargs])
            given = [each for each in given if not isinstance(each, UninitializedParameter)]
            values = [self._current(each) for each in given]
            versions = [each._storage.version for each in given]
        result, has_failed = None, True
        try:
            self._is_inside_op = True
            result = function(*args, **kwargs)
            has_failed = False
        finally:
            self._is_inside_op = False
            with hiding():
                pairs = zip(given, versions, strict=True)
                written = [each for each, version in pairs if each._storage.version != version]
                made = dense_tensors(result) or written[:1]
                # Such as `contiguous` or `to`, when there is nothing to do.
                is_idle = not written and all(any(x is y for y in given) for x in made)
                if has_failed or not is_idle:
                    prefix = f"{self._open.name}:" if self._open.name else ":"
                    step = self._begin(prefix + name, name)
                    step.place, step.has_failed = user_call_site(), has_failed
                    step.reads = [value for value in values if not value.name]
                    step.state = [value for value in values if value.name]
                    step.results = [self._keep(each, step) for each in made]
                    self._writers.update({id(each._storage): step for each in written})
                    if not has_failed:
                        step.attention = _attention_weights(name, function, args, kwargs)
        return result


@no_grad()
def _attention_weights(name: str, function: Any, args: Args, kwargs: Keywords) -> Tensor | None:
    """Run a fused attention op again without dropout, in a way that gives its weights."""
    if name not in ("scaled_dot_product_attention", "multi_head_attention_forward"):
        return None
    arguments = inspect.signature(function).bind(*args, **kwargs).arguments
    arguments["dropout_p"] = 0.0
    if name == "multi_head_attention_forward":
        wanted = {"need_weights": True, "average_attn_weights": False}
        return function(**arguments | wanted)[1]  # type: ignore[no-any-return]
    arguments = map_all_leaves(lambda x: x.rename(None) if isinstance(x, Tensor) else x, arguments)
    value = arguments["value"]
    identity = eye(value.shape[-2], dtype=value.dtype, device=value.device)
    arguments["value"] = identity.expand(*value.shape[:-1], -1)
    return function(**arguments)  # type: ignore[no-any-return]
