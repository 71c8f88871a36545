"""Changes to a body that make it suit a GPU, above all that float32 work needs no float64.

Most GPUs do float64 arithmetic at 1/32 or 1/64 of their float32 rate.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial

from workbench.kernels import halves, rows, scalar
from workbench.kernels.cuda.trigonometry import expand_trigonometry
from workbench.kernels.expression import Expr, constant, node, rewrite, where, with_args
from workbench.kernels.lowering import Body, Source, roots
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache


def _add_with_error(a: rows.Values, b: rows.Values) -> rows.Values:
    """Knuth's two-sum: the second part of the state collects what rounding took from the first."""
    total = a[0] + b[0]
    added = total - a[0]
    return [total, a[1] + b[1] + ((a[0] - (total - added)) + (b[0] - added))]


COMPENSATED_SUM = rows.Fold("compensated_sum", lambda type: [0, 0], _add_with_error)


def _compensate_sums(step: Expr) -> Expr | None:
    """A float32 running total drifts: two million times 0.1 would come to 197025."""
    is_sum = step.op in ("fold", "running") and step.detail[0] is rows.SUM
    if not is_sum or step.dtype is not dtypes.float32:
        return None
    fold = COMPENSATED_SUM.total if step.op == "fold" else COMPENSATED_SUM.running
    total, error = (fold(step.args[0], constant(0, step.dtype), part=part) for part in (0, 1))
    return where(scalar.isnan(error), total, total + error)  # An infinite sum has a NaN error.


def spell_out(step: Expr) -> Expr | None:
    """A rewrite rule for the steps that have no instruction with the right meaning."""
    if step.op in ("maximum", "minimum"):
        a, b = step.args
        wins = a > b if step.op == "maximum" else a < b
        return where(wins | scalar.isnan(a) if step.dtype.is_floating_point else wins, a, b)
    if step.op == "mul" and step.dtype.is_floating_point:
        # Fused with the subtraction, `x * s - max(x * s)` would not be zero at the maximum.
        return node("multiply", step.dtype, *step.args)
    return None


def _bfloat16(has_rounding: bool, step: Expr) -> Expr | None:
    """To widen one is a shift. To round to one is an instruction from compute capability 8.0."""
    if step.detail is not dtypes.bfloat16 or (step.op == "encode" and has_rounding):
        return None
    return halves.expand_halves(step)


def _rewritten(body: Body, rule: Callable[[Expr], Expr | None]) -> Body:
    stores = []
    for store in body.stores:
        value, *offset = rewrite(roots(store), rule)
        stores.append(dataclasses.replace(store, value=value, offset=next(iter(offset), None)))
    return dataclasses.replace(body, stores=tuple(stores))


def _narrow_numbers(body: Body) -> Body:
    """Let the host round each Python float that the kernel only ever uses as a float32."""
    uses = [(arg, step.op, step.dtype) for step in body.steps for arg in step.args]
    uses += [(store.value, "store", store.value.dtype) for store in body.stores]
    needed_whole = {
        arg.detail[0]
        for arg, op, type in uses
        if arg.op == "load" and not (op == "cast" and type is dtypes.float32)
    }
    narrowed = {
        index
        for index, slot in enumerate(body.slots)
        if slot.source is Source.VALUE and slot.dtype is dtypes.float64
    } - needed_whole

    def rule(step: Expr) -> Expr | None:
        if step.op == "cast" and step.args[0].op == "load" and step.args[0].detail[0] in narrowed:
            return with_args(step.args[0], [], dtypes.float32)
        return None

    slots = tuple(
        slot._replace(dtype=dtypes.float32) if index in narrowed else slot
        for index, slot in enumerate(body.slots)
    )
    return dataclasses.replace(_rewritten(body, rule), slots=slots)


@plan_cache
def for_gpu(body: Body, capability: tuple[int, int]) -> Body:
    body = _narrow_numbers(body)
    conversions = partial(_bfloat16, capability >= (8, 0))
    for rule in (_compensate_sums, expand_trigonometry, conversions, spell_out):
        body = _rewritten(body, rule)
    return body
