"""Derivatives of a function at a point, as whole matrices or as their products with a vector.

`func` takes the tensors in `inputs`, and returns a tensor or a tuple of them. Results nest as the
inputs and outputs do. With `create_graph` they can be differentiated again. A derivative is zero
where an output does not depend on an input; with `strict`, that is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from workbench.core.base import Tensor
from workbench.core.differentiation import grad
from workbench.core.grad_mode import enable_grad
from workbench.ops.composites import unnamed
from workbench.ops.shapes.concatenation import stack
from workbench.spec import names as name_rules
from workbench.spec.spec import describe

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors: TypeAlias = tuple[Tensor, ...]
Function: TypeAlias = Callable[..., Any]


def _as_tuple(value: Any, what: str) -> Tensors:
    values = value if isinstance(value, tuple) else (value,)
    for each in values:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"{what} must be a Tensor or a tuple of them, not {type(each).__name__}"
            )
    return values


def _nested_like(example: Any, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(example, tuple) else values[0]


def _returned(example: Any, values: Sequence[Tensor], create_graph: bool) -> Any:
    return _nested_like(example, [each if create_graph else each.detach() for each in values])


def _evaluate(func: Function, inputs: Any, create_graph: bool) -> tuple[Tensors, Any, Tensors]:
    """The tensors that `func` was given, its result, and that as a tuple."""
    # A view of its own for each input keeps apart the derivatives of a tensor that is given twice.
    sources = tuple(
        x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _as_tuple(inputs, "the inputs")
    )
    result = func(*sources)
    return sources, result, _as_tuple(result, "the function's result")


def _vector(v: Any, like: Tensors, create_graph: bool) -> Tensors:
    """`v` as one tensor for each of `like`. It may be left out for a single number."""
    if v is None:
        if len(like) != 1 or like[0].numel() != 1:
            raise RuntimeError(f"v is needed, and must be like {describe([x._spec for x in like])}")
        return (like[0].new_ones(like[0].shape),)
    given = _as_tuple(v, "v")
    if [x.shape for x in given] != [x.shape for x in like]:
        wanted, got = (describe([x._spec for x in each]) for each in (like, given))
        raise RuntimeError(f"v has an invalid size: expected {wanted}, but got {got}")
    return given if create_graph else tuple(x.detach() for x in given)


def _pull_back(
    outputs: Sequence[Tensor],
    sources: Tensors,
    v: Sequence[Tensor],
    create_graph: bool,
    strict: bool,
) -> Tensors:
    """The gradient of `sum(outputs * v)` for each source."""
    used = [at for at, output in enumerate(outputs) if output.requires_grad]
    found: Sequence[Tensor | None] = [None] * len(sources)
    if used:
        roots, weights = [outputs[at] for at in used], [v[at] for at in used]
        found = grad(roots, sources, weights, True, create_graph, allow_unused=True)
    if strict and (len(used) < len(outputs) or any(each is None for each in found)):
        raise RuntimeError(
            "an output of the function, or of its derivative, is independent of an input. "
            "This is not allowed in strict mode."
        )
    return tuple(
        _zeros_like(source, requires_grad=create_graph) if each is None else each
        for each, source in zip(found, sources, strict=True)
    )


def _zeros_like(x: Tensor, requires_grad: bool) -> Tensor:
    can_require = x.is_floating_point() or x.is_complex()
    return x.new_zeros(x.shape).rename_(*x.names).requires_grad_(requires_grad and can_require)


def _push_forward(
    outputs: Tensors, sources: Tensors, v: Tensors, create_graph: bool, strict: bool
) -> Tensors:
    """How the outputs change as the sources move along `v`.

    Pulling back is linear in its vector, so pulling *that* back applies the Jacobian itself.
    """
    probes = tuple(_zeros_like(output, requires_grad=True) for output in outputs)
    pulled = _pull_back(outputs, sources, probes, True, strict)
    movable = tuple(probe for probe in probes if probe.requires_grad)
    moved = iter(_pull_back(pulled, movable, v, create_graph, strict) if movable else ())
    return tuple(next(moved) if probe.requires_grad else probe for probe in probes)


def _gradient(result: Any, sources: Tensors, strict: bool) -> Tensors:
    if not isinstance(result, Tensor) or result.numel() != 1:
        got = result._spec if isinstance(result, Tensor) else type(result).__name__
        raise RuntimeError(f"a Hessian needs a function that returns a single number, got {got}")
    return _pull_back([result], sources, [result.new_ones(result.shape)], True, strict)


def _jacobian_blocks(output: Tensor, sources: Tensors, create_graph: bool, strict: bool) -> Tensors:
    """The derivatives of one output, with one backward pass for each of its elements."""
    rows = []
    for position in range(output.numel()):
        weights = output.new_zeros(output.shape)
        weights.view(-1)[position] = 1
        rows.append(_pull_back([output], sources, [weights], create_graph, strict))
    blocks = []
    for at, source in enumerate(sources):
        block = stack([unnamed(row[at]) for row in rows]) if rows else source.new_zeros(0)
        block = block.view(output.shape + source.shape)
        names = name_rules.tidy(output.names + source.names)
        blocks.append(block.rename(*names) if names else block)
    return tuple(blocks)


def _check_strategy(strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"the strategy must be 'reverse-mode' or 'forward-mode', got {strategy!r}")
    if vectorize and strict:
        raise RuntimeError("strict=True and vectorize=True are not supported together")


@enable_grad()
def vjp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `v @ J` for its Jacobian `J`. `v` is shaped like the outputs."""
    sources, result, outputs = _evaluate(func, inputs, create_graph)
    found = _pull_back(outputs, sources, _vector(v, outputs, create_graph), create_graph, strict)
    return _returned(result, outputs, create_graph), _returned(inputs, found, create_graph)


@enable_grad()
def jvp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `J @ v` for its Jacobian `J`. `v` is shaped like the inputs."""
    sources, result, outputs = _evaluate(func, inputs, create_graph)
    found = _push_forward(outputs, sources, _vector(v, sources, create_graph), create_graph, strict)
    return _returned(result, outputs, create_graph), _returned(result, found, create_graph)


@enable_grad()
def vhp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The number `func(*inputs)`, and `v @ H` for its Hessian `H`."""
    sources, result, outputs = _evaluate(func, inputs, create_graph)
    slopes, vector = _gradient(result, sources, strict), _vector(v, sources, create_graph)
    found = _pull_back(slopes, sources, vector, create_graph, strict)
    return _returned(result, outputs, create_graph), _returned(inputs, found, create_graph)


@enable_grad()
def hvp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The number `func(*inputs)`, and `H @ v`. For a smooth function `vhp` is equal and quicker."""
    sources, result, outputs = _evaluate(func, inputs, create_graph)
    slopes, vector = _gradient(result, sources, strict), _vector(v, sources, create_graph)
    found = _push_forward(slopes, sources, vector, create_graph, strict)
    return _returned(result, outputs, create_graph), _returned(inputs, found, create_graph)


@enable_grad()
def jacobian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Every first derivative: `J[i][j]` has the dimensions of output `i`, then those of input `j`.

    It takes one backward pass for each output element, whatever `vectorize` and `strategy` say.
    """
    _check_strategy(strategy, vectorize, strict)
    sources, result, outputs = _evaluate(func, inputs, create_graph)
    rows = [_jacobian_blocks(output, sources, create_graph, strict) for output in outputs]
    return _nested_like(result, [_returned(inputs, row, create_graph) for row in rows])


def hessian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Every second derivative of a number: the `jacobian` of its gradient."""

    def gradient(*sources: Tensor) -> Any:
        return _nested_like(inputs, _gradient(func(*sources), sources, strict))

    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)
