"""Dtype rules: from the operands' common dtype to the one that an op computes in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from workbench.core.execution import Signature
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind, dtype
from workbench.spec.spec import Spec

DTypeRule: TypeAlias = Callable[[dtype], dtype]


def common_dtype(operands: Sequence[Signature]) -> dtype:
    specs = [each for each in operands if isinstance(each, Spec)]
    return dtypes.promote_ranked(
        [
            [spec.dtype for spec in specs if spec.ndim],
            [spec.dtype for spec in specs if not spec.ndim],
            [dtypes.of_number_type(each) for each in operands if not isinstance(each, Spec)],
        ]
    )


def _only(*kinds: Kind) -> DTypeRule:
    def rule(common: dtype) -> dtype:
        if common.kind not in kinds:
            advice = "; convert with .float()" if common.kind < Kind.FLOAT == min(kinds) else ""
            raise NotImplementedError(f"not implemented for {common.name}{advice}")
        return common

    return rule


any_dtype = _only(*Kind)
numbers = _only(Kind.INTEGER, Kind.FLOAT, Kind.COMPLEX)
ordered = _only(Kind.BOOL, Kind.INTEGER, Kind.FLOAT)
real_numbers = _only(Kind.INTEGER, Kind.FLOAT)
bits = _only(Kind.BOOL, Kind.INTEGER)
integers = _only(Kind.INTEGER)
floats = _only(Kind.FLOAT)
floats_or_complex = _only(Kind.FLOAT, Kind.COMPLEX)


def int_to_float(common: dtype) -> dtype:
    return common if common.kind >= Kind.FLOAT else dtypes.get_default_dtype()


def int_to_real_float(common: dtype) -> dtype:
    return floats(int_to_float(common))


def int_to_long(common: dtype) -> dtype:
    return common if common.kind >= Kind.FLOAT else dtypes.int64
