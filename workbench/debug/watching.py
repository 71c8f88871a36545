"""Following a program op by op: what `find_nan` and `profile` have in common."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from workbench import modes, nn, optim
from workbench.autograd import Function
from workbench.core import dispatch
from workbench.core.call_sites import CallSite
from workbench.core.engine import BackwardPass, run_node
from workbench.core.grad_mode import is_grad_enabled
from workbench.core.graph import Edges, Gradients, Node, next_order
from workbench.core.pytree import dense_tensors
from workbench.modes import Args, Keywords, Mode, Proceed
from workbench.ops.pointwise import function_pairs, python_operators
from workbench.ops.pointwise.user_defined import PointwiseOp
from workbench.overrides import resolve_name
from workbench.tensor import Tensor

# Public, but they compute nothing, or run the user's code.
_NOT_OPS = frozenset(
    {"backward", "retain_grad", "requires_grad_", "register_hook", "size", "dim", "numel", "stride"}
    | {"register_post_accumulate_grad_hook", "is_contiguous", "is_floating_point", "is_complex"}
    | {"has_names", "len", "hash", "iter", "repr", "format", "show", "reduce_ex", "data_ptr"}
    | {"repr_html"}
)
_OURS: tuple[str, ...] = (str(Path(__file__).parent), modes.__file__, dispatch.__file__)
_OURS += (function_pairs.__file__, python_operators.__file__)
_REFLECTED = {"rtruediv": "div", "rmod": "remainder", "rfloordiv": "floor_divide", "rsub": "sub"}
_REFLECTED |= {"rpow": "pow", "rmatmul": "matmul"}


class Layer(NamedTuple):
    path: str  # From the outermost module that is running, whose own path is empty.
    module: nn.Module


@dataclass
class Call:
    """One call of an op, which its autograd nodes remember. It holds no module and no graph."""

    op: str
    layers: tuple[str, ...] = ()  # Outermost first.
    place: CallSite | None = None
    inputs: Sequence[Any] = ()


class Watcher(Mode, ContextDecorator):
    """A block in which this thread's ops, backward steps and optimizer steps go to a subclass.

    An op is what the program itself called: the ops that it is made of are not reported.
    """

    # The attribute under which a node keeps its `Call`. Each tool has its own, so tools nest.
    tag: ClassVar[str]

    def __init__(self) -> None:
        self._phase = "forward"
        self._is_inside_op = False
        self._layers: list[Layer] = []
        self._labels: tuple[str, ...] = ()
        self._models: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
        self._model_names: dict[int, str] = {}
        self._kinds: Counter[str] = Counter()
        self._first_model = ""  # Its layers go by their paths alone.

    def _on_op(self, name: str, function: Any, proceed: Proceed, args: Args, kw: Keywords) -> Any:
        """Make the call and return its result. So do the next three."""
        raise NotImplementedError

    def _on_node(self, node: Node, proceed: Proceed, grad: Any, wanted: Edges) -> Gradients:
        raise NotImplementedError

    def _on_backward(self, run: Callable[[], Any]) -> Any:
        return run()

    def _on_step(self, optimizer: optim.Optimizer, run: Callable[[], Any]) -> Any:
        return run()

    def _on_layer(self, label: str, run: Callable[[], Any]) -> Any:
        return run()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        # The watching adds several frames to each call, which would bury the user's own.
        traceback = exception[2]
        while traceback is not None:
            following = traceback.tb_next
            if following is not None and following.tb_frame.f_code.co_filename.startswith(_OURS):
                traceback.tb_next = following.tb_next
            else:
                traceback = following

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        name = args[0].__name__ if function is PointwiseOp.__call__ else op_name(function)
        if self._is_inside_op or name is None:
            return function(*args, **kwargs)
        return self._as_one_op(self._on_op, name, function, function, args, kwargs)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._is_inside_op:
            return proceed(*args, **kwargs)
        if function is nn.Module.__call__:
            return self._handle_layer(proceed, args, kwargs)
        if function is run_node:
            return self._as_one_op(self._on_node, args[0], proceed, *args[1:])
        if function is Function.apply.__func__:  # type: ignore[attr-defined]
            return self._as_one_op(self._on_op, args[0].__name__, function, proceed, args, kwargs)
        if function is BackwardPass.run:
            with self:  # Hooks call ops, although `backward` is a call already.
                return self._in_phase(
                    "backward", self._on_backward, lambda: proceed(*args, **kwargs)
                )
        if function.__name__ == "step" and isinstance(args[0], optim.Optimizer):
            return self._handle_step(proceed, args, kwargs)
        return proceed(*args, **kwargs)

    def _as_one_op(self, handler: Callable[..., Any], *message: Any) -> Any:
        try:
            self._is_inside_op = True
            return handler(*message)
        finally:
            self._is_inside_op = False

    def _handle_layer(self, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        layers, labels, module = self._layers, self._labels, args[0]
        path, kind = _path_within(layers, module), type(module).__name__
        if path:
            model = next(layer.module for layer in reversed(layers) if not layer.path)
            self._first_model = self._first_model or self._model_name(model)
            prefix = "" if self._model_name(model) == self._first_model else self._model_name(model)
            label = f"{prefix}: {path} ({kind})" if prefix else f"{path} ({kind})"
        else:
            label = self._model_name(module)
        try:
            self._layers, self._labels = [*layers, Layer(path, module)], (*labels, label)
            return self._on_layer(label, lambda: proceed(*args, **kwargs))
        finally:
            self._layers, self._labels = layers, labels

    def _model_name(self, model: nn.Module) -> str:
        """Its class, numbered from the second model on. A loss made at each step is no model."""
        if self._models.get(id(model)) is not model:
            self._models[id(model)] = model
            name = type(model).__name__
            if model._modules or model._parameters:
                self._kinds[name] += 1
                name += f" #{self._kinds[name]}" if self._kinds[name] > 1 else ""
            self._model_names[id(model)] = name
        return self._model_names[id(model)]

    def _handle_step(self, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._phase == "optimizer":  # As in `super().step()`.
            return proceed(*args, **kwargs)

        def as_forward(closure: Any) -> Any:
            return (lambda: self._in_phase("forward", closure)) if callable(closure) else closure

        args = (args[0], *map(as_forward, args[1:2]), *args[2:])
        if "closure" in kwargs:
            kwargs = {**kwargs, "closure": as_forward(kwargs["closure"])}
        return self._in_phase("optimizer", self._on_step, args[0], lambda: proceed(*args, **kwargs))

    def _in_phase(self, phase: str, function: Callable[..., Any], *args: Any) -> Any:
        outer = self._phase
        try:
            self._phase = phase
            return function(*args)
        finally:
            self._phase = outer

    def _recorded(self, call: Call, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        """Make a call, and have the autograd nodes that it creates remember `call`."""
        if not is_grad_enabled():
            return proceed(*args, **kwargs)
        start = next_order()
        result = proceed(*args, **kwargs)
        tensors = list(dense_tensors([result, args[:1]]))
        # A write through a view gives its base a new node.
        tensors += [tensor._base for tensor in tensors if tensor._base is not None]
        nodes = [tensor._node for tensor in tensors]
        while nodes:
            node = nodes.pop()
            if node is not None and node.order > start and self._call_of(node) is not call:
                setattr(node, self.tag, call)
                nodes += node.edges
        return result

    def _call_of(self, node: Node) -> Call | None:
        """None if the node was made outside the block."""
        return getattr(node, self.tag, None)


def _path_within(layers: Sequence[Layer], module: nn.Module) -> str:
    for path, parent in reversed(layers):
        # Direct children first, since a search of a deep model for each call would add up.
        for members in parent._modules.items(), parent.named_modules():
            for name, member in members:
                if member is module:
                    return ".".join(filter(None, [path, name]))
    return ""


@cache
def op_name(function: Any) -> str | None:
    """What reports call a public function; None if it is no op."""
    if function is getattr(vars(Tensor).get(function.__name__), "fget", None):
        return None
    name = resolve_name(function) or function.__name__
    name = name.removeprefix("torch.").removeprefix("Tensor.").removeprefix("nn.functional.")
    name = name.strip("_") if name.startswith("_") else name
    return None if name in _NOT_OPS else _REFLECTED.get(name, name)
