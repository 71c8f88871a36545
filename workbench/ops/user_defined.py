"""`@wb.pointwise`: a user's scalar formula as an op like any of ours."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core import promotion
from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.core.execution import Signature, signatures, stored_dtype
from workbench.core.formula import Pointwise
from workbench.core.typed_formula import TypedFormula
from workbench.kernels import derivatives
from workbench.kernels.expression import Expr, cast, operand
from workbench.kernels.program import Output, Program
from workbench.modes import hiding
from workbench.ops.symbolic import Element, Recording, reduced_signature, without_marks
from workbench.spec import dtypes
from workbench.spec.caching import PlanTable
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec, describe

__all__ = ["pointwise"]


class _Recorded(Pointwise):
    """Its operands share no dtype: each step promotes as it would between whole tensors."""

    def __init__(self, name: str, formula: Callable[..., Any]) -> None:
        super().__init__(name, promotion.any_dtype, formula)
        self._recordings: PlanTable[TypedFormula] = PlanTable(self._record)

    def typed(self, operands: Sequence[Signature]) -> TypedFormula:
        return self._recordings[tuple(map(reduced_signature, operands))]

    def _record(self, operands: Sequence[Signature]) -> TypedFormula:
        stored = tuple(map(stored_dtype, operands))
        leaves = [operand(index, type) for index, type in enumerate(stored)]
        try:
            with hiding(), Recording():
                result = self.formula(*map(Element, leaves, operands))
        except (TypeError, AttributeError) as error:
            error.add_note(
                f"@pointwise called {self.name} with one symbolic element of each argument. "
                "Operators and workbench's elementwise functions work on those, and nothing else."
            )
            raise
        if not isinstance(result, Element):
            raise TypeError(
                f"{self.__name__} must return one value computed from its arguments, "
                f"not a {type(result).__name__}"
            )
        if not isinstance(result.signature, Spec):
            result = result.to(dtypes.of_number_type(result.signature))
        tensors = [leaf for leaf, x in zip(leaves, operands, strict=True) if isinstance(x, Spec)]

        def gradients(grad: Expr) -> list[Expr | None]:
            found = derivatives.gradients([(result.value, grad)], tensors)
            by_leaf = dict(zip(tensors, found, strict=True))
            return [
                None if (x := by_leaf.get(leaf)) is None else without_marks([x])[0]
                for leaf in leaves
            ]

        (value,) = without_marks([cast(result.value, dtypes.in_registers(result.dtype))])
        program = Program(self.__name__, stored, (Output(value, result.dtype),))
        return TypedFormula(program, leaves, self.node_name, gradients)


class PointwiseOp:
    """What `@wb.pointwise` makes of a function. `__wrapped__` is the function itself."""

    __name__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._name = getattr(function, "__name__", "formula").strip("<>")
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        for each in parameters:
            if each.name == "out" or each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise TypeError(f"@pointwise: {self._name} cannot have the parameter `{each}`")
        keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
        self._positional = count = len(parameters) - len(keywords)
        self._has_keywords = bool(keywords)

        def formula(*values: Element) -> Any:
            return function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))

        self._op = _Recorded(self._name, formula)

    def _operands(self, args: Sequence[Operand], kwargs: dict[str, Operand]) -> Sequence[Operand]:
        if len(args) == self._positional and not (kwargs or self._has_keywords):
            return args
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.arguments.values())

    @public
    def __call__(self, /, *args: Operand, out: Tensor | None = None, **kwargs: Operand) -> Tensor:
        """Apply the formula to each element of the arguments, which broadcast."""
        return self._op(*self._operands(args, kwargs), out=out)

    def kernel_source(
        self, args: Sequence[Operand], *, device: DeviceLike = "cpu", backward: bool = False
    ) -> str:
        """The Numba source for contiguous arguments with the dtypes of `args`, such as `(x, 2.0)`.

        With `backward`, it is the kernel for the gradients of all floating-point tensors among
        them. Nothing is compiled or run, so `device="cuda"` needs no GPU.
        """
        from workbench.kernels.listing import pointwise_source

        if not isinstance(args, tuple | list):
            raise TypeError("kernel_source takes a tuple of arguments, such as (x,)")
        operands = signatures(self._op.checked(self._operands(args, {})))
        formula: TypedFormula | None = self._op.typed(operands)
        by_value = [not isinstance(each, Spec) for each in operands]
        if backward and formula is not None:
            needed = tuple(isinstance(x, Spec) and x.dtype.kind >= Kind.FLOAT for x in operands)
            how = formula.backward[(True,), needed] if formula.differentiable[0] else None
            formula = how and how.formula
            by_value = [i < len(operands) and by_value[i] for i in (how.reads if how else ())]
        if formula is None:
            raise RuntimeError(f"{self._name} of {describe(operands)} needs no backward kernel")
        return pointwise_source(formula.program, tuple(by_value), str(device))

    def __repr__(self) -> str:
        return f"<pointwise op {self._name}{self._signature}>"

    def __reduce__(self) -> str:
        return self.__wrapped__.__qualname__  # By name, as a function is pickled and copied.


def pointwise(function: Callable[..., Any]) -> PointwiseOp:
    """Turn a formula for one element into an op with one kernel, and one more for its gradients.

        @wb.pointwise
        def swish(x, beta=1.0):
            return x * wb.sigmoid(beta * x)

    The arguments are tensors or numbers. The body uses operators and elementwise functions, with
    `wb.where` in place of `if`. It runs only to be recorded, so variables from outside it keep
    the values that they had then: pass whatever changes as an argument.
    """
    return PointwiseOp(function)
