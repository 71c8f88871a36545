"""Batching rules: two for all the kernels, and a few for the ops that run something else.

A loop, be it pointwise, a reduction, a copy, a gather or a scatter, gets one more dimension. A
product, convolutions included, gets one more axis. Sorts, LAPACK and FFTs take stacks as they are.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from workbench.autograd.function import Function
from workbench.core.base import Tensor, alias, allocate, restride
from workbench.core.execution import copy_values
from workbench.core.grad_mode import no_grad
from workbench.core.op import Routine
from workbench.core.primitive import Primitive
from workbench.core.pytree import map_all_leaves, tensors_in
from workbench.kernels.backend import Launch
from workbench.kernels.expression import steps
from workbench.kernels.geometry import Axis
from workbench.kernels.prepare import contraction_in, prepare_contraction, prepare_loop
from workbench.kernels.work import LoopWork, OpaqueWork, ProductWork
from workbench.modes import Args, Keywords, Proceed
from workbench.ops.randomness.drawing import DRAW, LONG_PERMUTATION, PERMUTATION
from workbench.spec import dtypes, names as name_rules
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec, contiguous_spec

if TYPE_CHECKING:
    from workbench.func.batch import Batch

# Kernels


@plan_cache
def written_operands(kernel: Launch) -> list[tuple[int, bool]]:
    """Which operands a kernel writes to, and whether it does so without regard to what is there."""
    work = kernel.work
    if isinstance(work, ProductWork):
        return [(3, True)]
    if not isinstance(work, LoopWork):
        return [(index, False) for index in work.written] if work else []
    updated = [(out.into, False) for out in work.program.outputs if out.into is not None]
    return updated + [(index, True) for index in range(len(work.program.inputs), len(work.strides))]


@plan_cache
def as_product(kernel: Launch) -> ProductWork | None:
    """One example's product may be so thin that it runs as a loop, though a batch's is not."""
    work = kernel.work
    if isinstance(work, LoopWork) and (contraction := contraction_in(work)):
        return ProductWork(work.device, contraction, "matmul")
    return work if isinstance(work, ProductWork) else None


@plan_cache
def batched_launch(kernel: Launch, size: int, strides: tuple[int, ...], sums: bool) -> Launch:
    """`kernel` for `size` examples, which lie `strides` apart in its operands."""
    if product := as_product(kernel):
        a, b, bias, _ = strides
        # Examples that share one factor are just more rows, or more columns, of one product.
        role = "depth" if sums else "rows" if not (b or bias) else "batch" if a else "columns"
        axes = (Axis(size, strides), *getattr(product.contraction, role))
        contraction = product.contraction._replace(**{role: axes})  # type: ignore[arg-type]
        return prepare_contraction(product.device, contraction, product.name)
    work = kernel.work
    if not isinstance(work, LoopWork):
        assert isinstance(work, OpaqueWork)
        raise NotImplementedError(f"vmap has no batching rule for {work.name}")
    if any(step.op == "element_index" for step in steps(x.value for x in work.program.outputs)):
        raise NotImplementedError(f"vmap has no batching rule for {work.program.name}")
    return prepare_loop(
        work.device,
        work.program,
        (size, *work.shape),
        [x if x is None else (step, *x) for x, step in zip(work.strides, strides, strict=True)],
        [dim + 1 for dim in work.reduced],
    )


# Ops

Rule: TypeAlias = Callable[["Batch", Any, Args], Any]


@plan_cache
def without_dim(spec: Spec, dim: int) -> Spec:
    kept = [each for each in range(spec.ndim) if each != dim]
    shape, strides = (tuple(x[each] for each in kept) for x in (spec.shape, spec.strides))
    return spec.with_layout(shape, strides, name_rules.follow(spec.names, kept))


def _padded(examples: Tensor, ndim: int) -> Tensor:
    """With the batch still first, in front of `ndim` dimensions that broadcast as before."""
    spec = examples._spec
    ones = (1,) * (ndim + 1 - spec.ndim)
    shape, strides = ((x[0], *ones, *x[1:]) for x in (spec.shape, spec.strides))
    return restride(examples, shape, strides)


def _on_stacks(batch: Batch, op: Any, args: Args) -> Any:
    """For an op to which leading dimensions are a batch already."""
    if not any(map(batch.has, args)):
        return op(*args)
    tensors = [each for each in args if isinstance(each, Tensor)]
    ndim = max(each._spec.ndim for each in tensors)
    if op.name.startswith("fft_"):
        whole = [batch.all(args[0]), tuple(dim + 1 for dim in args[1]), *args[2:]]
    elif op.name == "linalg_pinv":  # A tolerance has one number for each matrix.
        whole = [batch.all(args[0])]
        whole += [_padded(batch.all(x), ndim - 2) if batch.has(x) else x for x in args[1:]]
    else:
        whole = [_padded(batch.all(x), ndim) if isinstance(x, Tensor) else x for x in args]
    with no_grad():
        result = map_all_leaves(lambda x: _each(batch, x), op(*whole))
    if op.name.startswith("fft_"):
        result._spec = result._spec.with_names(args[0]._spec.names)
    if isinstance(op, Primitive):
        op.record(args, result)
    return result


def _each(batch: Batch, result: Tensor) -> Tensor:
    is_absent = result._spec.shape == (0,) and batch.batch_size  # An output that was not asked for.
    return result if is_absent else batch.one(result)


def _sort(batch: Batch, op: Any, args: Args) -> Any:
    (keys,) = args
    if not batch.has(keys) or not keys._spec.ndim:
        return op(keys)
    order = batch.one(op(batch.all(keys).contiguous()))
    return alias(order, order._spec.with_names(keys._spec.names))


def _rank(batch: Batch, op: Any, args: Args) -> Any:
    input, at, *settings = args
    if not batch.has(input):
        return op(*args)
    indices = batch.one(op(batch.all(input), at + 1, *settings)[0])
    return [alias(indices, indices._spec.with_names(input._spec.names))]


def _draw(batch: Batch, op: Any, args: Args) -> Any:
    target, source, formula, generator, parameters = args
    spec, varies = target._spec, any(map(batch.has, parameters))
    if batch.randomness == "error":
        raise RuntimeError(
            f"vmap: {batch.doing} draws random numbers. Pass randomness='different' to give each "
            "example its own, or randomness='same' to share them."
        )
    if batch.randomness == "same" and varies:
        raise RuntimeError(
            f"vmap: with randomness='same', {batch.doing} cannot draw from a distribution that "
            "differs between the examples"
        )
    if batch.randomness == "same" and not batch.has(target):
        return op(*args)
    leading = (batch.batch_size,) * (batch.randomness == "different")
    whole = [_padded(batch.all(x), spec.ndim) if batch.has(x) else x for x in parameters]
    permutes = bool(leading) and source in (PERMUTATION, LONG_PERMUTATION)
    type = dtypes.int64 if permutes else spec.dtype
    noise = allocate(contiguous_spec((*leading, *spec.shape), type, spec.device))
    op(noise, source, formula, generator, whole)
    if permutes:
        noise = noise.argsort(-1)  # The order within each part of one long permutation.
    noise = batch.one(noise) if leading else noise
    return target.copy_(noise) if op.declaration is DRAW else copy_values(target, noise)


def _every_example(batch: Batch, op: Any, args: Args) -> Any:
    return op(batch.all(args[0]) if batch.has(args[0]) else args[0])


def _clone(batch: Batch, op: Any, args: Args) -> Any:
    """A copy to another device is no launch."""
    input, spec, *_ = (*args, args[0]._spec)
    if spec.device is input._spec.device or not batch.has(input):
        return op(*args)

    def move(tensor: Tensor) -> Tensor:
        whole = batch.all(tensor)
        with no_grad():
            moved = batch.one(whole.to(spec.device, spec.dtype))
        return alias(moved, moved._spec.with_names(spec.names))

    return Primitive("to_copy", move, tensor=lambda grad: grad)(input)


_ON_HOST = ("linalg_", "fft_", "cholesky_solve", "geqrf")
_RULES: dict[str, Rule] = {
    "argsort": _sort,
    "clone": _clone,
    "draw": _draw,
    "every_example": _every_example,
    "pivot_rows": _on_stacks,
    "random_": _draw,
    "rank": _rank,
}


def rule_for(op: Any) -> Rule | None:
    """None for the many ops that only launch loops and products."""
    if isinstance(op, Primitive):
        return _on_stacks if op.name.startswith(_ON_HOST) else None
    return (
        _RULES.get(op.name) if isinstance(op, Routine) and op.declaration in (None, DRAW) else None
    )


def run_own_rule(batch: Batch, apply: Proceed, args: Args, kwargs: Keywords) -> Any:
    """Apply a `Function` with its `vmap` in the place of its `forward`."""
    function = args[0]
    if not any(map(batch.has, tensors_in((args, kwargs)))):
        return apply(*args, **kwargs)

    def forward(*inputs: Any) -> Any:
        in_dims = tuple(0 if batch.has(x) else None for x in inputs)
        whole = [batch.all(x) if batch.has(x) else x for x in inputs]
        result, out_dims = function.vmap(batch, in_dims, *whole)
        outputs = result if isinstance(result, tuple) else (result,)
        dims = out_dims if isinstance(out_dims, tuple) else (out_dims,) * len(outputs)
        pairs = zip(outputs, dims, strict=True)
        found = tuple(x if dim is None else batch.one(x, x._spec.dim(dim)) for x, dim in pairs)
        return found if isinstance(result, tuple) else found[0]

    forward.__wrapped__ = function.forward  # type: ignore[attr-defined]
    if function.setup_context is Function.setup_context:
        raise RuntimeError(f"vmap: {function.__name__}.vmap needs a setup_context beside it")
    twin = type(function.__name__, (function,), {"forward": staticmethod(forward)})
    return apply(twin, *args[1:], **kwargs)
