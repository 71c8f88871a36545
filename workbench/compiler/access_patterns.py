"""How a kernel uses its operands, worked out once from its formulas."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from workbench.kernels.backend import Launch
from workbench.kernels.expression import Expr, steps
from workbench.kernels.faults import Fault
from workbench.kernels.work import LoopWork
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import Kind


class AccessPattern(NamedTuple):
    """The sets hold the positions of operands."""

    checks_indices: bool = False
    read: frozenset[int] = frozenset()
    # Those whose elements the kernel finds by computed offsets.
    gathered: frozenset[int] = frozenset()
    scattered: frozenset[int] = frozenset()
    # Those that such offsets are computed from, with no check.
    trusted: frozenset[int] = frozenset()
    # Those whose integers reach a result with no check, and so could become offsets later.
    passed_on: frozenset[int] = frozenset()


@plan_cache
def access_pattern(kernel: Launch) -> AccessPattern:
    if not isinstance(kernel.work, LoopWork):
        return AccessPattern()
    outputs = kernel.work.program.outputs
    values = [out.value for out in outputs]
    offsets = [out.offset for out in outputs if out.offset is not None]
    found = list(steps(values + offsets))
    gathers = [step for step in found if step.op == "gather"]
    return AccessPattern(
        any(map(_is_index_check, found)),
        _operands(found),
        _operands(gathers),
        frozenset(x.into for x in outputs if x.offset is not None and x.into is not None),
        _unchecked([*offsets, *(offset for step in gathers for offset in step.args)]),
        _unchecked(values),
    )


def _is_index_check(step: Expr) -> bool:
    return step.op == "require" and step.detail is Fault.INDEX


def _operands(found: Iterable[Expr]) -> frozenset[int]:
    return frozenset(step.detail for step in found if step.op in ("operand", "gather"))


def _unchecked(roots: list[Expr]) -> frozenset[int]:
    def is_barrier(step: Expr) -> bool:
        is_comparison = step.op in ("lt", "le", "eq")
        is_checked = step.op == "where" and _is_index_check(step.args[0])
        return is_comparison or is_checked or step.dtype.kind >= Kind.FLOAT

    return _operands(step for step in steps(roots, stop=is_barrier) if not is_barrier(step))
