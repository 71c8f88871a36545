"""The tangents of ops, none of which is written by hand.

A gradient is linear in the gradient that comes in, and its transpose is the tangent. For a formula
that is worked out symbolically, and gives one kernel. A linear op is its own tangent. For any other
op, autograd differentiates the backward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from workbench.autograd.function import Function, bound_arguments
from workbench.core import mutation
from workbench.core.base import Tensor, alias
from workbench.core.differentiation import grad, tracked
from workbench.core.execution import filled, signatures
from workbench.core.formula import Pointwise, RowOp
from workbench.core.grad_mode import enable_grad, state
from workbench.core.op import Routine
from workbench.core.plan import Derived, apply_derived
from workbench.core.primitive import Mutation, Primitive
from workbench.core.pytree import map_all_leaves, tensors_in
from workbench.core.typed_formula import Mask, TypedFormula
from workbench.core.views import recording_edges
from workbench.kernels import derivatives, rows, scalar
from workbench.kernels.expression import Expr, cast, operand, steps, substitute
from workbench.kernels.program import Output, Program
from workbench.modes import Args, Keywords, Proceed
from workbench.ops.composites import unnamed
from workbench.ops.shapes.concatenation import cat, stack
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache

if TYPE_CHECKING:
    from workbench.autograd.tangents import Tangents

Rule: TypeAlias = Callable[["Tangents", Any, Args], Any]


def _zeros(like: Tensor) -> Tensor:
    return filled(like._spec.with_shape(like._spec.shape), 0)


# Formulas


class _Forward(NamedTuple):
    """As `Backward`. Values are numbered: the inputs, the outputs, then the inputs' tangents."""

    formula: TypedFormula | None
    reads: list[int]
    computes: list[int]  # The outputs whose tangents `formula` returns.
    forwards: list[tuple[int, int]]  # (output, input) where the input's tangent is the output's.


@plan_cache
def _transposed(formula: TypedFormula, needed: Mask) -> _Forward:
    outputs, count = formula.program.outputs, len(formula.leaves)
    kinds = [(x.dtype, not x.varies) for x in formula.leaves]
    kinds += [(out.dtype, out.per_row) for out in outputs] + kinds
    values = [operand(i, type, per_row=per_row) for i, (type, per_row) in enumerate(kinds)]
    tangents = values[-count:]
    found: dict[int, Expr] = {}
    forwards = []
    for index in (i for i, is_float in enumerate(formula.differentiable) if is_float):
        out = outputs[index]
        how = formula.backward[tuple(i == index for i in range(len(outputs))), needed]
        incoming = operand(len(values), out.dtype, per_row=out.per_row)
        gradients = [(input, incoming) for input, _ in how.forwards]
        if how.formula is not None:
            actual = [values[x] if x < count + len(outputs) else incoming for x in how.reads]
            renamed = dict(zip(how.formula.leaves, actual, strict=True))
            bodies = substitute([x.value for x in how.formula.program.outputs], renamed)
            gradients += zip(how.computes, bodies, strict=True)
        seeds = []
        for input, gradient in gradients:
            seed = cast(tangents[input], dtypes.in_registers(gradient.dtype))
            seeds.append(
                (gradient, rows.sum(seed) if seed.varies and not gradient.varies else seed)
            )
        (tangent,) = derivatives.gradients(seeds, [incoming])
        if tangent is not None and (same := [i for i, x in enumerate(tangents) if x is tangent]):
            forwards.append((index, same[0]))
        elif tangent is not None:
            # A gradient may treat 0 apart, as that of `xlogy` does, so take its slope at 1.
            (tangent,) = substitute([tangent], {incoming: cast(1, out.dtype)})
            tangent = tangent if out.dtype.is_complex else scalar.real(tangent)
            found[index] = cast(tangent, dtypes.in_registers(out.dtype))
    if not found:
        return _Forward(None, [], [], forwards)
    reads = sorted({step.detail for step in steps(found.values()) if step.op == "operand"})
    leaves = [operand(i, kinds[x][0], per_row=kinds[x][1]) for i, x in enumerate(reads)]
    bodies = substitute(found.values(), {values[x]: leaves[i] for i, x in enumerate(reads)})
    program = Program(
        f"the tangent of {formula.program.name}",
        tuple(leaf.dtype for leaf in leaves),
        tuple(
            Output(body, outputs[index].dtype, outputs[index].per_row)
            for index, body in zip(found, bodies, strict=True)
        ),
    )
    return _Forward(TypedFormula(program, leaves, "JvpBackward0"), reads, list(found), forwards)


def _formula(level: Tangents, op: Any, args: Args) -> Any:
    operands, plan = args, op
    if isinstance(op, RowOp):
        operands = args[2:]
        plan = op.plans[args[0], args[1], signatures(operands)]
    elif not isinstance(op, Derived):
        plan = (getattr(op, "declaration", None) or op).plans[signatures(args)]
    if plan is None:  # The operands need converting, or lining up by name.
        return _by_backward(level, op, args)
    if not any(plan.formula.differentiable):
        return op(*args)
    is_single = isinstance(op, Pointwise)
    results = op.all_outputs(*args) if is_single else op(*args)
    tangents = list(map(level.of, operands))
    how = _transposed(plan.formula, tuple([each is not None for each in tangents]))
    for output, input in how.forwards:
        level.assign(results[output], tangents[input])
    if how.formula is not None:
        values: list[Any] = [*operands, *results, *tangents]
        found = apply_derived(op.name, how.formula, plan.space, *[values[x] for x in how.reads])
        for output, tangent in zip(how.computes, found, strict=True):
            level.assign(results[output], tangent)
    return results[0] if is_single else results


# Ops that are linear, in one argument or in each of two


def _linear(level: Tangents, op: Any, args: Args) -> Any:
    result = op(*args)
    if level.has(args[0]) and result._spec.dtype.kind >= dtypes.Kind.FLOAT:
        tangent = level.of(args[0])
        level.assign(result, tangent if op.name == "clone" else op(tangent, *args[1:]))
    return result


def _join(level: Tangents, op: Any, args: Args) -> Any:
    plan, tensors = args
    result = op(*args)
    tangents = [level.of(each) if level.has(each) else _zeros(each) for each in tensors]
    level.assign(result, (cat if op.name == "cat" else stack)(tangents, plan.dim))  # type: ignore[arg-type]
    return result


def _leave_vmap(level: Tangents, op: Any, args: Args) -> Any:
    tensors, batch = args
    results, duals = op(*args), [i for i, each in enumerate(tensors) if level.has(each)]
    with batch.running():
        tangents = [level.of(tensors[index]) for index in duals]
    for index, tangent in zip(duals, op(tangents, batch), strict=True):
        results[index] = results[index].clone()  # So that it has a storage to itself.
        level.assign(results[index], tangent)
    return results


def _product(level: Tangents, op: Any, args: Args) -> Any:
    """The factors come first. A third tensor is a bias, along the channels or the features."""
    result, (a, b, *rest) = op(*args), args
    total = None
    if len(op.positions) == 3:
        total, rest = level.of(rest[0]), [None, *rest[1:]]
        if total is not None and op.name == "convolution":
            total = total.view(-1, *[1] * (result.ndim - 2))
    for left, right in ((level.of(a), unnamed(b)), (unnamed(a), level.of(b))):
        if left is not None and right is not None:
            term = op(left, right, *rest)
            total = term if total is None else term + total
    level.assign(result, total)
    return result


# Writes


def _overwrite(level: Tangents, op: Any, args: Args) -> Any:
    tangent = level.of(args[1])
    result = op(*args)
    level.assign(args[0], tangent)
    return result


def _put(level: Tangents, op: Any, args: Args) -> Any:
    target, selection, values = args
    old, new = level.of(target), level.of(values)
    old = _zeros(target) if old is None else old
    result = op(*args)
    level.assign(result, op.declaration.on_copy(old, selection, 0 if new is None else new))
    return result


def _in_place(level: Tangents, op: Any, args: Args) -> Any:
    """As two ops, since the tangent needs the values from before the write."""
    declared = op.declaration
    with level:
        function = declared.on_copy if isinstance(declared, Mutation) else declared
        return mutation.apply_in_place(function, *args)


def _detach(level: Tangents, op: Any, args: Args) -> Any:
    result = op(*args)
    result._storage = result._storage.twin()
    return result


def _no_tangent(level: Tangents, op: Any, args: Args) -> Any:
    return op(*args)


def _refuse(level: Tangents, op: Any, args: Args) -> Any:
    raise NotImplementedError(f"forward mode cannot follow {op.name}; detach() its operands")


# Everything else


def _by_backward(level: Tangents, op: Any, args: Args, own_rule: Any = None) -> Any:
    """Run `op`, recorded. Its gradients are linear in `u`, and their gradient is the tangent."""
    is_enabled = state.enabled
    is_recorded = recording_edges(tensors_in(args)) is not None
    inputs: list[Tensor] = []
    tangents: list[Any] = []

    def track(value: Any) -> Any:
        if not level.has(value):
            return value if is_enabled or not isinstance(value, Tensor) else alias(value)
        tangents.append(level.of(value))
        inputs.append(tracked(value))
        return inputs[-1]

    handles = [type(x)(map(track, x)) if type(x) in (list, tuple) else track(x) for x in args]
    is_recorded |= recording_edges(tangents) is not None
    with enable_grad():
        result = op(*handles)
        outputs = [each for each in tensors_in(result) if each.requires_grad]
        found = own_rule(outputs, result) if own_rule and outputs else None
        if found is None and outputs:
            # At 1, as for formulas; but LAPACK's gradients check theirs, and 0 always passes.
            start = 0 if isinstance(op, Primitive) else 1
            u = [filled(x._spec.with_shape(x._spec.shape), start).requires_grad_() for x in outputs]
            gradients = grad(outputs, inputs, u, create_graph=True, allow_unused=True)
            pairs = [(x, t) for x, t in zip(gradients, tangents, strict=True) if x is not None]
            if own_rule and any(not x.requires_grad for x, _ in pairs):
                raise NotImplementedError(
                    f"forward mode cannot follow the backward of {op.name}; give it a jvp"
                )
            ends, seeds = ([pair[i] for pair in pairs if pair[0].requires_grad] for i in (0, 1))
            found = grad(ends, u, seeds, True, is_recorded, allow_unused=True) if ends else None
    by_output = dict(zip(map(id, outputs), found, strict=True)) if found else {}
    keeps_nodes = recording_edges(tensors_in(args)) is not None

    def finish(output: Any) -> Any:
        if not isinstance(output, Tensor):
            return output
        tangent = by_output.get(id(output))
        output = output if keeps_nodes else alias(output)
        if level.has(output):  # It shows the memory of an input, whose tangent must stay.
            output = output.clone()
        if tangent is not None:
            level.assign(output, tangent if is_recorded else alias(tangent))
        return output

    return map_all_leaves(finish, result)


def _eigen(level: Tangents, op: Any, args: Args) -> Any:
    """The values' derivative needs the vectors, even if nobody else does."""
    *others, with_vectors = args
    return _by_backward(level, op, (*others, True))[: 2 if with_vectors else 1]


def custom_function(level: Tangents, apply: Proceed, args: Args, kwargs: Keywords) -> Any:
    function = args[0]
    inputs = bound_arguments(function, args[1:], kwargs)

    def run(*handles: Any) -> Any:
        given = [x if type(x) is not list else own for x, own in zip(handles, inputs, strict=True)]
        return apply(function, *given)

    def own_rule(outputs: Sequence[Tensor], result: Any) -> list[Tensor | None] | None:
        if function.jvp is Function.jvp:
            return None
        node: Any = outputs[0]._node.edges[0]  # type: ignore[union-attr]
        ctx, tangents = node.ctx, []
        for each in inputs:
            tangent = level.of(each)
            is_float = isinstance(each, Tensor) and each._spec.dtype.kind >= dtypes.Kind.FLOAT
            tangents.append(
                _zeros(each) if tangent is None and is_float and ctx._materializes else tangent
            )
        ctx._tensors = node.restored(for_forward=True)
        try:
            found = function.jvp(ctx, *tangents)
        finally:
            ctx._tensors = ()
        found, results = (x if isinstance(x, tuple) else (x,) for x in (found, result))
        if len(found) != len(results):
            raise RuntimeError(f"{function.__name__}.jvp must return a tangent for each output")
        return [x for x, out in zip(found, results, strict=True) if any(out is y for y in outputs)]

    return _by_backward(level, Routine(function.__name__, run), inputs, own_rule)


PRODUCTS = {"mm", "bmm", "mv", "linear", "convolution", "convolution_backward"}
_LINEAR = """
add_overlapping clone cumsum embedding enter_vmap fft_c2c fft_c2r fft_r2c flip gather index
index_select pad take upsample
"""
_RULES: dict[str, Rule] = {
    **dict.fromkeys(_LINEAR.split(), _linear),
    **dict.fromkeys(PRODUCTS, _product),
    **dict.fromkeys(("copy_", "fill_", "initialize", "random_"), _overwrite),
    **dict.fromkeys(("index_put", "index_put_"), _put),
    **dict.fromkeys(("cat", "stack"), _join),
    **dict.fromkeys(("draw", "every_example", "make_dual", "nonzero", "searchsorted"), _no_tangent),
    **dict.fromkeys(("linalg_eig", "linalg_eigh"), _eigen),
    "detach": _detach,
    "embedding_bag": _product,
    "leave_vmap": _leave_vmap,
    "optimizer_update": _refuse,
}


def rule_for(op: Any) -> Rule:
    declared = getattr(op, "declaration", None)
    is_write = declared is not None and op.name == declared.name + "_"
    if isinstance(declared or op, Pointwise | RowOp | Derived):
        return _in_place if is_write else _formula
    return _RULES.get(op.name, _in_place if is_write else _by_backward)
