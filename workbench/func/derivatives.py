"""Derivatives as transforms of functions: reverse mode, forward mode, and whole Jacobians."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from workbench.autograd.forward_ad import dual_level, make_dual
from workbench.autograd.function import Function
from workbench.core import differentiation
from workbench.core.base import Tensor, alias
from workbench.core.generator import get_rng_state, set_rng_state
from workbench.core.grad_mode import enable_grad, state
from workbench.core.graph import ends_under
from workbench.core.pytree import PyTree, TreeSpec, tree_flatten, tree_map_only
from workbench.core.views import node_of, recording_edges
from workbench.func.mapping import transformed, vmap
from workbench.modes import Args, Keywords, Mode, Proceed
from workbench.ops.composites import named, unnamed
from workbench.ops.tensors.factories import eye, ones_like, zeros_like
from workbench.spec import names as name_rules
from workbench.spec.dtypes import Kind

Func: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | tuple[int, ...]


def _tensors(tree: PyTree, transform: str, what: str) -> tuple[list[Tensor], TreeSpec]:
    leaves, structure = tree_flatten(tree)
    if not leaves:
        raise RuntimeError(f"{transform}: the {what} hold no tensor")
    for leaf in leaves:
        if not isinstance(leaf, Tensor) or leaf._is_compound:
            raise TypeError(
                f"{transform}: the {what} must be dense tensors, not {type(leaf).__name__}"
            )
        if leaf._spec.dtype.kind < Kind.FLOAT and what != "outputs":
            raise RuntimeError(
                f"{transform}: the {what} must be floats or complex, got {leaf._spec}"
            )
    return leaves, structure


def _like(tree: PyTree, structure: TreeSpec, transform: str, what: str) -> list[Tensor]:
    try:
        leaves = structure.flatten_up_to(tree)
    except ValueError as error:
        raise RuntimeError(f"{transform}: the {what} have the wrong structure: {error}") from None
    return leaves


def _split_aux(result: Any, has_aux: bool, transform: str) -> tuple[Any, Any]:
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"{transform}: with has_aux=True the function must return (output, aux)")
    return result if has_aux else (result, None)


def _choose(func: Func, argnums: Argnums, args: Any, kwargs: Any) -> tuple[Func, Any]:
    """A function of one argument, which holds those that `argnums` lists; and that argument."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if not numbers or not all(type(x) is int and -len(args) <= x < len(args) for x in numbers):
        raise RuntimeError(f"argnums={argnums!r} does not fit {len(args)} positional arguments")
    positions = [number % len(args) for number in numbers]
    if len(set(positions)) != len(positions):
        raise RuntimeError(f"argnums={argnums} lists an argument twice")

    def of_chosen(chosen: Any) -> Any:
        given = dict(zip(positions, chosen if numbers is argnums else (chosen,), strict=True))
        return func(*[given.get(index, each) for index, each in enumerate(args)], **kwargs)

    return of_chosen, tuple(args[x] for x in positions) if numbers is argnums else args[
        positions[0]
    ]


# Reverse mode


class _Recorded:
    """A call whose graph is kept. Its inputs get new nodes, so that nested calls stay apart."""

    def __init__(self, transform: str, func: Func, primals: Any, has_aux: bool) -> None:
        leaves, self.input_structure = _tensors(primals, transform, "inputs")
        self.inputs = list(map(differentiation.tracked, leaves))
        self._own = {each._node for each in self.inputs}
        with enable_grad():
            result = func(self.input_structure.unflatten(self.inputs))
        output, aux = _split_aux(result, has_aux, transform)
        self.outputs, self.output_structure = _tensors(output, transform, "outputs")
        # Unless something else needs a gradient, results need no graph and the pass no record.
        self.is_nested = state.enabled and self._reaches_outside(self.outputs)
        values = self.outputs if self.is_nested else map(alias, self.outputs)
        self.value = self.output_structure.unflatten(values)
        self.aux = tree_map_only(Tensor, self._released, aux)

    def _reaches_outside(self, tensors: Sequence[Tensor]) -> bool:
        return not self._own.issuperset(ends_under(filter(None, map(node_of, tensors))))

    def _released(self, tensor: Tensor) -> Tensor:
        is_kept = node_of(tensor) is None or (state.enabled and self._reaches_outside([tensor]))
        return tensor if is_kept else alias(tensor)

    def pull_back(
        self, cotangents: Sequence[Any], retain_graph: bool = True, create_graph: bool | None = None
    ) -> list[Tensor]:
        if create_graph is None:
            create_graph = state.enabled and (self.is_nested or bool(recording_edges(cotangents)))
        pairs = [
            pair for pair in zip(self.outputs, cotangents, strict=True) if pair[0].requires_grad
        ]
        found: Sequence[Tensor | None] = [None] * len(self.inputs)
        if pairs:
            outputs, seeds = zip(*pairs, strict=True)
            retains = retain_graph or create_graph
            found = differentiation.grad(
                outputs, self.inputs, seeds, retains, create_graph, allow_unused=True
            )
        return [
            zeros_like(x) if each is None else each if create_graph else alias(each)
            for x, each in zip(self.inputs, found, strict=True)
        ]


def vjp(func: Func, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function that takes weights for it to a gradient for each primal."""
    call = _Recorded("vjp", lambda inputs: func(*inputs), primals, has_aux)

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        seeds = _like(cotangents, call.output_structure, "vjp", "cotangents")
        return call.input_structure.unflatten(call.pull_back(seeds, retain_graph, create_graph))

    return (call.value, pull_back, call.aux) if has_aux else (call.value, pull_back)


def grad_and_value(func: Func, argnums: Argnums = 0, has_aux: bool = False) -> Func:
    """As `grad`, but it gives `(gradient, value)`, or `(gradient, (value, aux))`."""

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call = _Recorded("grad", *_choose(func, argnums, args, kwargs), has_aux)
        if not isinstance(call.value, Tensor) or call.value.ndim:
            what = call.value._spec if isinstance(call.value, Tensor) else type(call.value).__name__
            raise RuntimeError(
                f"grad: the function must return a scalar tensor, got {what}; take its sum(), "
                "or use jacrev, vjp or has_aux=True"
            )
        gradient = call.input_structure.unflatten(call.pull_back([None], retain_graph=False))
        return gradient, (call.value, call.aux) if has_aux else call.value

    return transformed(differentiated, func)


def grad(func: Func, argnums: Argnums = 0, has_aux: bool = False) -> Func:
    """The function that gives the gradient of `func`, which returns a scalar.

        cosines = wb.func.grad(lambda x: x.sin().sum())(x)

    `argnums` are the arguments to differentiate by: tensors, or lists and dicts of them. With
    `has_aux`, `func` returns `(scalar, aux)`, and the new function `(gradient, aux)`.
    """
    both = grad_and_value(func, argnums, has_aux)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, value = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return transformed(differentiated, func)


# Forward mode


def jvp(
    func: Func, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and how fast it changes as the primals move along `tangents`.

    With `strict`, an output that does not depend on the primals raises, and does not get zeros.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: the primals must be a tuple, not {type(primals).__name__}")
    leaves, structure = _tensors(primals, "jvp", "primals")
    directions = _like(tangents, structure, "jvp", "tangents")
    with dual_level() as level:
        result = func(*structure.unflatten(map(make_dual, leaves, directions)))
    output, aux = _split_aux(result, has_aux, "jvp")
    outputs, layout = _tensors(output, "jvp", "outputs")
    found = list(map(level.copy_of, outputs))
    if strict and any(each is None for each in found):
        raise RuntimeError("jvp: with strict=True, every output must depend on the primals")
    pairs = zip(outputs, found, strict=True)
    changes = layout.unflatten(zeros_like(x) if each is None else each for x, each in pairs)
    return (output, changes, aux) if has_aux else (output, changes)


class _Unrecorded(Mode):
    """Notices what forward mode follows and the graph does not show, as in a `Function`."""

    has_run = False

    def op(self, op: Any, args: Args) -> Any:
        self.has_run |= not state.enabled
        return op(*args)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        self.has_run |= function is vars(Function)["apply"].__func__
        return proceed(*args, **kwargs)


def linearize(func: Func, *primals: Any) -> tuple[Any, Func]:
    """`func(*primals)`, and a function from tangents to its `jvp` at that point.

    That does not run `func` again, unless `func` uses `no_grad` or a custom `Function`.
    """
    stream = get_rng_state()
    with _Unrecorded() as unrecorded:
        call = _Recorded("linearize", lambda inputs: func(*inputs), primals, False)

    def run_again(*tangents: Any) -> Any:
        now = get_rng_state()
        try:
            set_rng_state(stream)
            return jvp(func, primals, tangents)[1]
        finally:
            set_rng_state(now)

    if unrecorded.has_run:
        return call.value, run_again
    # The backward pass is linear in its weights, so its own backward pass is the forward one.
    back = _Recorded("linearize", call.pull_back, list(map(ones_like, call.outputs)), False)
    back.is_nested = call.is_nested

    def push_forward(*tangents: Any) -> Any:
        seeds = _like(tangents, call.input_structure, "linearize", "tangents")
        return call.output_structure.unflatten(back.pull_back(seeds))

    return call.value, push_forward


# Jacobians


def _basis(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The rows of one identity matrix, each cut into parts that are shaped like the tensors."""
    total, start, parts = sum(each.numel() for each in tensors), 0, []
    for each in tensors:
        count = each.numel()
        part = eye(count, dtype=each.dtype, device=each.device)
        if count < total:
            part, square = part.new_zeros(total, count), part
            part.narrow(0, start, count).copy_(square)
        parts.append(part.view(total, *each.shape))
        start += count
    return parts


def _check_real(tensors: Sequence[Tensor], transform: str) -> None:
    for each in tensors:
        if not each.dtype.is_floating_point:
            raise RuntimeError(f"{transform} needs real floats in and out, got {each._spec}")


def _block(
    values: Tensor, shape: Sequence[int], names: Sequence[str | None], input: Tensor
) -> Tensor:
    """A name that the output has too would come twice, so the input's dimension goes without."""
    both = (*names, *(None if name in names else name for name in input.names))
    return named(values.reshape((*shape, *input.shape)), name_rules.tidy(both))


def jacrev(
    func: Func, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Func:
    """The function that gives the Jacobian of `func`, with the output's dimensions first.

    It runs one backward pass for all rows, so it suits a function with few outputs.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size should be None or greater than 0, got {chunk_size}")

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call = _Recorded("jacrev", *_choose(func, argnums, args, kwargs), has_aux)
        _check_real([*call.inputs, *call.outputs], "jacrev")
        sizes = [each.numel() for each in call.outputs]
        if sizes == [1]:
            rows = [[unnamed(each)] for each in call.pull_back([None], retain_graph=False)]
        else:
            found = vmap(call.pull_back, chunk_size=chunk_size)(_basis(call.outputs))
            rows = [_parts(unnamed(each), sizes, 0) for each in found]
        result = call.output_structure.unflatten(
            call.input_structure.unflatten(
                _block(parts[index], output.shape, output.names, input)
                for parts, input in zip(rows, call.inputs, strict=True)
            )
            for index, output in enumerate(call.outputs)
        )
        return (result, call.aux) if has_aux else result

    return transformed(jacobian, func)


def _parts(tensor: Tensor, sizes: list[int], dim: int) -> list[Tensor]:
    return list(tensor.split(sizes, dim)) if len(sizes) > 1 else [tensor]


def jacfwd(
    func: Func, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Func:
    """As `jacrev`, in forward mode: one pass for all columns, which suits few inputs."""

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, chosen = _choose(func, argnums, args, kwargs)
        inputs, structure = _tensors(chosen, "jacfwd", "inputs")
        _check_real(inputs, "jacfwd")

        def column(basis: list[Tensor]) -> tuple[Any, Any]:
            found = jvp(of_chosen, (chosen,), (structure.unflatten(basis),), has_aux=has_aux)
            return found[1], found[2] if has_aux else ()

        # Only with randomness can the aux differ between the columns.
        out_dims = (-1, 0 if randomness == "different" else None)
        columns, aux = vmap(column, 0, out_dims, randomness)(_basis(inputs))
        aux = tree_map_only(Tensor, lambda x: x[0], aux) if randomness == "different" else aux
        outputs, layout = tree_flatten(columns)
        _check_real(outputs, "jacfwd")
        sizes = [each.numel() for each in inputs]
        result = layout.unflatten(
            structure.unflatten(
                _block(part, whole._spec.shape[:-1], whole.names[:-1], input)
                for part, input in zip(_parts(unnamed(whole), sizes, -1), inputs, strict=True)
            )
            for whole in outputs
        )
        return (result, aux) if has_aux else result

    return transformed(jacobian, func)


def hessian(func: Func, argnums: Argnums = 0) -> Func:
    """The function that gives the second derivatives of `func`: `jacfwd(jacrev(func))`."""
    return transformed(jacfwd(jacrev(func, argnums), argnums), func)
