"""Following a program op by op: what `find_nan` and `profile` have in common."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import ContextDecorator, ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar, NamedTuple, Self

from workbench import interception, nn, optim
from workbench.autograd import Function
from workbench.core.engine import BackwardPass
from workbench.core.grad_mode import is_grad_enabled
from workbench.core.graph import Edges, Gradients, Node, next_order
from workbench.core.nesting import dense_tensors
from workbench.core.places import Place
from workbench.interception import intercept, public_ops
from workbench.ops.user_defined import PointwiseOp
from workbench.tensor import Tensor

Proceed = Callable[..., Any]
Args = tuple[Any, ...]
Keywords = dict[str, Any]

# Public, but they compute nothing, or run the user's code.
_NOT_OPS = frozenset(
    {"backward", "retain_grad", "requires_grad_", "register_hook", "size", "dim", "numel", "stride"}
    | {"register_post_accumulate_grad_hook", "is_contiguous", "is_floating_point", "is_complex"}
    | {"has_names", "len", "hash", "iter", "repr", "format", "show", "reduce_ex", "data_ptr"}
)
_OURS = (str(Path(__file__).parent), interception.__file__)
_OPERATORS = {"truediv": "div", "mod": "remainder", "get_item": "getitem", "set_item": "setitem"}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")


class Layer(NamedTuple):
    path: str  # From the outermost module that is running, whose own path is empty.
    module: nn.Module


@dataclass
class Call:
    """One call of an op, which its autograd nodes remember. It holds no module and no graph."""

    op: str
    layers: tuple[str, ...] = ()  # Outermost first.
    place: Place | None = None
    inputs: Sequence[Any] = ()


class Watcher(ContextDecorator):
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
        self._blocks: list[ExitStack] = []

    def _on_op(self, name: str, function: Any, proceed: Proceed, args: Args, kw: Keywords) -> Any:
        """Make the call and return its result. So do the next three."""
        raise NotImplementedError

    def _on_node(self, node: Node, proceed: Proceed, grad: Any, wanted: Edges) -> Gradients:
        raise NotImplementedError

    def _on_backward(self, run: Callable[[], Any]) -> Any:
        return run()

    def _on_step(self, optimizer: optim.Optimizer, run: Callable[[], Any]) -> Any:
        return run()

    def _on_layer(self, label: str) -> None:
        """A layer is about to run."""

    def _open(self, block: ExitStack) -> None:
        nodes = [vars(kind)["backward"] for kind in _subclasses(Node) if "backward" in vars(kind)]
        steps = [
            vars(kind)["step"] for kind in _subclasses(optim.Optimizer) if "step" in vars(kind)
        ]
        block.enter_context(intercept(_op_names(), self._handle_op))
        block.enter_context(intercept([nn.Module.__call__], self._handle_layer))
        block.enter_context(intercept([BackwardPass.run], self._handle_backward))
        block.enter_context(intercept(nodes, self._handle_node))
        # A scheduler or a decorator may have put something other than a function there.
        steps = [step for step in steps if hasattr(step, "__code__")]
        block.enter_context(intercept(steps, self._handle_step))

    def __enter__(self) -> Self:
        with ExitStack() as block:
            if not self._blocks:
                self._open(block)
            self._blocks.append(block.pop_all())
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._blocks.pop().close()
        # The watching adds five frames to each call, which would bury the user's own.
        while traceback is not None:
            following = traceback.tb_next
            if following is not None and following.tb_frame.f_code.co_filename.startswith(_OURS):
                traceback.tb_next = following.tb_next
            else:
                traceback = following

    def _handle_op(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._is_inside_op:
            return proceed(*args, **kwargs)
        try:
            self._is_inside_op = True
            name = _op_names()[function] or getattr(args[0], "__name__", "pointwise")
            return self._on_op(name, function, proceed, args, kwargs)
        finally:
            self._is_inside_op = False

    def _handle_node(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._is_inside_op:
            return proceed(*args, **kwargs)
        try:
            self._is_inside_op = True
            return self._on_node(args[0], proceed, *args[1:], **kwargs)
        finally:
            self._is_inside_op = False

    def _handle_layer(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._is_inside_op:
            return proceed(*args, **kwargs)
        layers, labels, module = self._layers, self._labels, args[0]
        path, kind = _path_within(layers, module), type(module).__name__
        if not path:
            self._models[id(module)] = module
        label = f"{path} ({kind})" if path else kind
        try:
            self._layers, self._labels = [*layers, Layer(path, module)], (*labels, label)
            self._on_layer(label)
            return proceed(*args, **kwargs)
        finally:
            self._layers, self._labels = layers, labels

    def _handle_backward(self, function: Any, proceed: Proceed, args: Args, kw: Keywords) -> Any:
        if self._is_inside_op:
            return proceed(*args, **kw)
        return self._in_phase("backward", self._on_backward, lambda: proceed(*args, **kw))

    def _handle_step(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if self._is_inside_op or self._phase == "optimizer":  # As in `super().step()`.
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


def _subclasses(kind: Any) -> set[type]:
    return {each for sub in kind.__subclasses__() for each in (sub, *_subclasses(sub))}


def _path_within(layers: Sequence[Layer], module: nn.Module) -> str:
    for path, parent in reversed(layers):
        # Direct children first, since a search of a deep model for each call would add up.
        for members in parent._modules.items(), parent.named_modules():
            for name, member in members:
                if member is module:
                    return ".".join(filter(None, [path, name]))
    return ""


@cache
def _op_names() -> dict[Any, str]:
    """The functions to watch. An empty name stands for that of the first argument."""
    getters = {each.fget for each in vars(Tensor).values() if isinstance(each, property)}
    names = {Function.apply.__func__: "", PointwiseOp.__call__: ""}  # type: ignore[attr-defined]
    for function, full_name in public_ops().items():
        name = full_name.removeprefix("Tensor.").removeprefix("nn.functional.")
        if name.startswith("__"):
            name = name.strip("_")
            if name[1:] in _ARITHMETIC:  # `__radd__` is an `add`, and `__iadd__` an `add_`.
                name = _OPERATORS.get(name[1:], name[1:]) + "_" * (name[0] == "i")
        if function not in getters and name not in _NOT_OPS:
            names[function] = _OPERATORS.get(name, name)
    return names
