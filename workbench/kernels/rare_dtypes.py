"""Refuse arithmetic on the dtypes that only store values.

An op is often several kernels. Rounding to eight bits after each would give nonsense, and the
sort keys and counters that stand for integers are int64, which cannot hold every uint64.
"""

from workbench.kernels.expression import Expr, steps
from workbench.kernels.program import Program
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import dtype

# Steps that hand a value on, as it is or converted.
_MOVES = {"cast", "decode", "encode", "detach", "where", "complex", "real", "imag"}


@plan_cache
def check_rare_dtypes(program: Program) -> None:
    for out in program.outputs:
        if out.combine is not None and out.dtype in dtypes.RARE:
            raise _refusal(program, out.dtype)
    if not any(type in dtypes.STORAGE_ONLY for type in program.inputs):
        return
    origins: dict[Expr, dtype] = {}
    for step in steps(out.value for out in program.outputs):
        if step.op in ("operand", "gather") and program.inputs[step.detail] in dtypes.STORAGE_ONLY:
            origins[step] = program.inputs[step.detail]
        for origin in (origins[arg] for arg in step.args if arg in origins):
            if step.op in _MOVES:
                origins[step] = origin
            elif step.op != "eq":
                raise _refusal(program, origin)


def _refusal(program: Program, type: dtype) -> NotImplementedError:
    wider = {dtypes.Kind.INTEGER: "long", dtypes.Kind.FLOAT: "float"}.get(type.kind, "cfloat")
    return NotImplementedError(
        f"{program.name} is not implemented for {type.name}; convert with .{wider}() first"
    )
