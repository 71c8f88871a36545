"""Ops whose forward and backward are written by the user."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Tensor, aligned_gradient, make_tensor
from workbench.core.engine import own_handle
from workbench.core.execution import filled
from workbench.core.grad_mode import no_grad
from workbench.core.graph import Derivative, Edges, Gradients, Node, Saved, restore, save
from workbench.core.views import mark_untraceable, node_of, recording_edges
from workbench.modes import scope
from workbench.spec import shapes
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec


class FunctionCtx:
    """What `forward` leaves for `backward`. Anything but tensors can be set as an attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._tensors: tuple[Tensor | None, ...] = ()
        self._forward_tensors: tuple[Tensor | None, ...] = ()
        self._dirty: Sequence[Tensor] = ()
        self._non_differentiable: Sequence[Tensor] = ()
        self._materializes = True
        self._running: _FunctionNode | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, checked against later writes and freed afterwards."""
        for tensor in tensors:
            if tensor is not None and not isinstance(tensor, Tensor):
                raise TypeError(
                    f"save_for_backward can only save tensors, not {type(tensor).__name__}"
                )
        self._tensors = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors` in `jvp`."""
        self._forward_tensors = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return self._tensors if self._running is None else self._running.restored()

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare inputs that `forward` changed in place. It must return them too."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that have no gradient."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` gets None and not zeros for an output that was not used."""
        self._materializes = value


class Function:
    """Subclass this, define static `forward(ctx, ...)` and `backward(ctx, ...)`, call `apply`.

    `backward` gets a gradient for each output, and returns one for each argument of `forward`.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing in here is recorded."""
        raise NotImplementedError("You must implement the forward function of an autograd.Function")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """If this is defined, `forward` takes no `ctx`, and saving is done here."""
        raise NotImplementedError("setup_context is not implemented")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Compute the inputs' gradients from the outputs'."""
        raise NotImplementedError(
            "You must implement the backward function of an autograd.Function"
        )

    # PyTorch needs to be told. Here `vmap` maps over any `forward` that is made of ops.
    generate_vmap_rule = False

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Compute the outputs' tangents from the inputs'. By default `backward` gives them."""
        raise NotImplementedError("jvp is not implemented")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *args: Any) -> Any:
        """For a `forward` that is not made of ops: `(output, out_dims)` for a whole batch."""
        raise NotImplementedError("vmap is not implemented")

    @classmethod
    @scope
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record it as one step."""
        takes_ctx = cls.setup_context is Function.setup_context
        args = bound_arguments(cls, args, kwargs)
        edges = recording_edges([None if _is_opaque(arg) else arg for arg in args])
        ctx = FunctionCtx(tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args))
        with no_grad():
            if takes_ctx:
                result = cls.forward(ctx, *args)
            else:
                result = cls.forward(*args)
                cls.setup_context(ctx, args, result)
        for tensor in ctx._dirty:
            mutation.finish_write(tensor, None)
        if edges is None:
            return result
        outputs = _FunctionNode(cls, ctx, edges).attach(
            args, result if isinstance(result, tuple) else (result,)
        )
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def bound_arguments(
    function: type[Function], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """The arguments of `forward`, all by position."""
    if not kwargs:
        return args
    takes_ctx = function.setup_context is Function.setup_context
    bound = inspect.signature(function.forward).bind(*[None] * takes_ctx, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(f"{function.__name__}.forward cannot have keyword-only arguments")
    return bound.args[takes_ctx:]


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `Function`'s `backward` as one that autograd cannot follow, as when it uses NumPy.

    A second derivative through it then raises, where it would otherwise be silently wrong.
    """

    def refuse(grad: object) -> Gradients:
        raise RuntimeError(
            "trying to differentiate twice a function that was marked with @once_differentiable"
        )

    @functools.wraps(backward)
    def guarded(ctx: Any, *grads: Any) -> Any:
        with no_grad():
            result = backward(ctx, *grads)
        edges = recording_edges(grads)
        if edges is None:
            return result

        def guard(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            node = Derivative("Error", edges, value._spec, refuse)
            return make_tensor(value._storage, value._address, value._spec, node)

        return tuple(map(guard, result)) if isinstance(result, tuple) else guard(result)

    return guarded


def _is_opaque(value: object) -> bool:
    """Whether it is a sparse or quantized constant, which is passed and saved as any object is."""
    return isinstance(value, Tensor) and value._is_compound and not value.requires_grad


def _position(tensor: Tensor, among: Sequence[object]) -> int | None:
    return next((index for index, other in enumerate(among) if other is tensor), None)


class _FunctionNode(Node):
    runs_user_code = True

    def __init__(self, function: type[Function], ctx: FunctionCtx, edges: Edges) -> None:
        super().__init__(f"{function.__name__}Backward", edges, None)
        self.function, self.ctx = function, ctx
        self.output_specs: list[Spec | None] = []

    def attach(self, args: Sequence[Any], results: Sequence[Any]) -> list[Any]:
        ctx = self.ctx
        self.output_specs = [each._spec if isinstance(each, Tensor) else None for each in results]
        if any(_position(tensor, results) is None for tensor in ctx._dirty):
            raise RuntimeError(
                f"{self.function.__name__} must return every tensor that it marks dirty"
            )
        # A saved output is remembered by its number, since its node would make a cycle.
        self.saved_for_forward: list[Any]
        self.saved, self.saved_for_forward = (
            [
                x if x is None or _is_opaque(x) else (save(x), *self._origin(x, results))
                for x in tensors
            ]
            for tensors in (ctx._tensors, ctx._forward_tensors)
        )
        outputs = [self._output(index, each, args) for index, each in enumerate(results)]
        ctx._tensors = ctx._forward_tensors = ctx._dirty = ctx._non_differentiable = ()
        return outputs

    def _is_differentiable(self, value: object) -> bool:
        if not isinstance(value, Tensor) or value._spec.dtype.kind < Kind.FLOAT:
            return False
        return _position(value, self.ctx._non_differentiable) is None

    def _origin(self, tensor: Tensor, results: Sequence[Any]) -> tuple[Node | None, int | None]:
        is_new = node_of(tensor) is None or _position(tensor, self.ctx._dirty) is not None
        index = _position(tensor, results) if is_new and self._is_differentiable(tensor) else None
        return (node_of(tensor), None) if index is None else (None, index)

    def _output(self, index: int, value: Any, args: Sequence[Any]) -> Any:
        if not self._is_differentiable(value):
            return value.detach() if isinstance(value, Tensor) else value
        node = self.output_node(index, value._spec)
        if _position(value, self.ctx._dirty) is None:
            output = make_tensor(value._storage, value._address, value._spec, node)
            for arg, edge in zip(args, self.edges, strict=True):
                if edge and arg._storage is value._storage:
                    mark_untraceable(output, arg)
            return output
        mutation.check_writable(value, self.function.__name__)
        # As a copy over itself, which also finds the way through a view to its base.
        version = value._storage.version
        value.copy_(make_tensor(value._storage, value._address, value._spec, node))
        value._storage.version = version
        return value

    def release(self) -> None:
        super().release()
        self.saved_for_forward = []

    def restored(self, for_forward: bool = False) -> tuple[Tensor | None, ...]:
        def restore_one(saved: Saved, origin: Node | None, index: int | None) -> Tensor:
            return restore(
                saved,
                origin if index is None else self.output_node(index, saved[2]),
                self,
                named=True,
            )

        entries = self.saved_for_forward if for_forward else self.saved_values()
        return tuple(restore_one(*each) if isinstance(each, tuple) else each for each in entries)

    def backward(self, grad: dict[int, Tensor], wanted: Edges) -> Gradients:
        def arrived(index: int, spec: Spec | None) -> Tensor | None:
            if index in grad:
                return own_handle(grad[index], spec.names if spec else None)
            if spec is None or not self.ctx._materializes:
                return None
            return filled(spec.with_shape(spec.shape).with_names(spec.names), 0)

        grads = [arrived(index, spec) for index, spec in enumerate(self.output_specs)]
        self.ctx._running = self
        try:
            result = self.function.backward(self.ctx, *grads)
        finally:
            self.ctx._running = None
        results = list(result) if isinstance(result, tuple | list) else [result]
        if len(results) < len(wanted) or any(extra is not None for extra in results[len(wanted) :]):
            raise RuntimeError(
                f"function {self.name} returned an incorrect number of gradients "
                f"(expected {len(wanted)}, got {len(results)})"
            )
        return [
            self._checked(index, results[index], edge) if edge else None
            for index, edge in enumerate(wanted)
        ]

    def _checked(self, index: int, grad: object, edge: Node) -> Tensor | None:
        if grad is None:
            return None
        if not isinstance(grad, Tensor):
            raise TypeError(f"{self.name} returned a {type(grad).__name__} as gradient {index}")
        assert edge.spec is not None
        grad = aligned_gradient(grad, edge.spec.names)
        if not shapes.can_expand(edge.spec.shape, grad._spec.shape):
            raise RuntimeError(
                f"Function {self.name} returned an invalid gradient at index {index}: "
                f"got {grad._spec} for the input {edge.spec}"
            )
        return own_handle(grad)
