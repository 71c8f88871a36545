"""`@wb.pointwise`: a user's scalar formula as an op like any of ours.

The formula is called with symbolic elements. An op that is given one adds its own formula to the
expression, and returns another element.
"""

from __future__ import annotations

import dis
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, TensorData
from workbench.core.dispatch import public
from workbench.core.execution import Signature, signatures, stored_dtype
from workbench.core.formula import Pointwise
from workbench.core.host import expect_operand
from workbench.core.typed_formula import TypedFormula
from workbench.kernels import derivatives, scalar
from workbench.kernels.derivatives import OWN_GRADIENT
from workbench.kernels.expression import Expr, cast, constant, node, operand, rewrite, substitute
from workbench.kernels.program import Output, Program
from workbench.modes import Args, Keywords, Mode, hiding
from workbench.ops.pointwise import arithmetic, comparison, conditionals, rounding
from workbench.spec import dtypes
from workbench.spec.caching import PlanTable
from workbench.spec.devices import META, DeviceLike
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.spec import Spec, contiguous_spec, describe

__all__ = ["pointwise"]


def without_marks(values: Iterable[Expr]) -> list[Expr]:
    """Expressions as a kernel needs them, once their gradients have been worked out."""
    return rewrite(values, _plain_step)


def _plain_step(step: Expr) -> Expr | None:
    if step.op == "cast" and step.args[0].op == "constant" and step.dtype.is_floating_point:
        return constant(step.args[0].detail.real, step.dtype)  # So that the source reads well.
    return step.args[0] if step.op == OWN_GRADIENT else None


def reduced_signature(signature: Signature) -> Signature:
    """All that promotion looks at, so that one recording serves every shape and device."""
    if not isinstance(signature, Spec):
        return signature
    return contiguous_spec((1,) if signature.ndim else (), signature.dtype, META)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: function(other, self)


class Recording(Mode):
    """Under this mode, an op on elements runs nothing and adds to their expression."""

    def op(self, op: Any, args: Args) -> Any:
        if not any(isinstance(each, Element) for each in args):
            return op(*args)
        if not isinstance(op, Pointwise):
            raise TypeError(f"{op.name} needs a whole tensor, and a formula sees only one element")
        elements = [_as_element(each, op.name) for each in args]
        specs = [each.signature for each in elements if isinstance(each.signature, Spec)]
        if specs:
            formula = op.typed([each.signature for each in elements])
            shape = max(spec.shape for spec in specs)
            return _apply(formula, elements, contiguous_spec(shape, _dtype_of(formula), META))
        # Among themselves, numbers keep Python's precision and stay numbers.
        formula = op.typed([each._spec for each in elements])
        if _dtype_of(formula) is dtypes.get_default_dtype():
            elements = [each.to(float) if each.signature is int else each for each in elements]
            formula = op.typed([each._spec for each in elements])
        return _apply(formula, elements, (bool, int, float, complex)[_dtype_of(formula).kind])


class Element(TensorData):
    """One element of a tensor, or a number argument, whose value is not known yet.

    It has no memory. Of its spec only the dtype, and whether it has dimensions, mean anything.
    """

    __array_ufunc__ = None  # NumPy's functions refuse it, and NumPy's numbers defer to it.

    def __init__(self, value: Expr, signature: Signature) -> None:
        self.value, self.signature = value, signature
        self.dtype = stored_dtype(signature)
        as_number = contiguous_spec((), self.dtype, META)
        self._spec = signature if isinstance(signature, Spec) else as_number

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Args, kwargs: Keywords) -> Any:
        """An element has no size, so a function must not mistake it for a tensor of one."""
        if kwargs.get("out") is not None:
            raise TypeError(f"{func.__name__}: a formula cannot use out=")
        result = func.__wrapped__(*args, **kwargs)
        if not isinstance(result, Element | dtypes.dtype):
            raise TypeError(f"{func.__name__} needs a whole tensor, and a formula sees one element")
        return result

    def to(self, dtype: DTypeLike) -> Element:
        """This element in another dtype."""
        type = dtypes.as_dtype(dtype)
        value = self.value if type.is_complex or type is dtypes.bool else scalar.real(self.value)
        return Element(cast(value, type), contiguous_spec(self._spec.shape, type, META))

    def detach(self) -> Element:
        """The same value, through which no gradient flows."""
        return Element(scalar.detach(self.value), self.signature)

    def where(self, condition: Any, other: Any) -> Any:
        """This element where `condition` holds, and `other` elsewhere."""
        return conditionals.WHERE(condition, self, other)  # type: ignore[arg-type]

    def _part(self, value: Expr) -> Element:
        return Element(value, contiguous_spec(self._spec.shape, self.dtype.to_real(), META))

    @property
    def real(self) -> Element:
        """The real part."""
        return self._part(scalar.real(self.value))

    @property
    def imag(self) -> Element:
        """The imaginary part."""
        return self._part(scalar.imag(self.value))

    def __getattr__(self, name: str) -> Any:
        """A tensor's elementwise methods work as they are, since each ends in an op."""
        if dtypes.names_a_dtype(name):
            return lambda: self.to(name)
        method: Any = getattr(TensorData.public_class, name, None)
        if hasattr(method, "__wrapped__") and not name.startswith("_") and not name.endswith("_"):
            return functools.partial(method, self)
        wanted = "this op" if name.startswith("_") else f"`.{name}`"
        raise AttributeError(f"{wanted} needs a whole tensor, and a formula sees only one element")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a formula is recorded once for all elements, so `if`, `while`, `and`, `or`, `not`, "
            "`min`, `max` and `a < x < b` cannot look at a value. Write `wb.where(x > 0, a, b)`, "
            "combine conditions with `&`, `|` and `~`, and use `wb.minimum` and `wb.maximum`."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "an argument of a formula has no value while it is recorded, so it cannot go to "
            "`math`, `float` or `range`. Write `wb.exp(x)` for `math.exp(x)`, and so on."
        )

    __index__ = __float__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<any {self.dtype.name} element>"

    def __pos__(self) -> Element:
        return self

    __add__, __radd__ = arithmetic.add, _reflected(arithmetic.add)
    __sub__, __rsub__ = arithmetic.sub, _reflected(arithmetic.sub)
    __mul__, __rmul__ = arithmetic.mul, _reflected(arithmetic.mul)
    __truediv__, __rtruediv__ = arithmetic.div, _reflected(arithmetic.div)
    __pow__, __rpow__ = arithmetic.pow, _reflected(arithmetic.pow)
    __floordiv__, __rfloordiv__ = rounding.floor_divide, _reflected(rounding.floor_divide)
    __mod__, __rmod__ = rounding.remainder, _reflected(rounding.remainder)
    __lshift__, __rlshift__ = (
        comparison.bitwise_left_shift,
        _reflected(comparison.bitwise_left_shift),
    )
    __rshift__, __rrshift__ = (
        comparison.bitwise_right_shift,
        _reflected(comparison.bitwise_right_shift),
    )
    __and__ = __rand__ = comparison.bitwise_and
    __or__ = __ror__ = comparison.bitwise_or
    __xor__ = __rxor__ = comparison.bitwise_xor
    __neg__, __abs__, __invert__ = arithmetic.neg, arithmetic.abs, comparison.bitwise_not
    __lt__, __le__, __gt__, __ge__ = comparison.lt, comparison.le, comparison.gt, comparison.ge
    __eq__, __ne__ = comparison.eq, comparison.ne  # type: ignore[assignment]


def _as_element(value: object, function: str) -> Element:
    if isinstance(value, Element):
        return value
    number = expect_operand(value, function)
    if isinstance(number, Tensor):
        raise TypeError(
            f"{function}: the formula uses a tensor from outside, {number._spec}. "
            "Pass it as an argument, or write a plain number."
        )
    return Element(constant(number, stored_dtype(type(number))), type(number))


def _dtype_of(formula: TypedFormula) -> dtypes.dtype:
    return formula.program.outputs[0].dtype


def _apply(formula: TypedFormula, elements: Sequence[Element], signature: Signature) -> Element:
    inputs = [each.value for each in elements]
    actual = dict(zip(formula.leaves, inputs, strict=True))
    (value,) = substitute([formula.program.outputs[0].value], actual)
    if formula.explicit is not None:
        value = node(OWN_GRADIENT, value.dtype, value, *inputs, detail=formula.explicit_gradients)
    return Element(cast(value, dtypes.in_registers(stored_dtype(signature))), signature)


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


_IMMUTABLE = (int, float, complex, str, np.number, dtypes.dtype, CodeType)


@functools.lru_cache(maxsize=256)
def _global_names(code: CodeType) -> list[str]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*dict.fromkeys(names), *(name for each in inner for name in _global_names(each))]


def _is_library(value: object) -> bool:
    """Whether it is a module or a function that gives a formula the same each time."""
    if not isinstance(value, ModuleType | FunctionType | BuiltinFunctionType):
        return False
    home = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(home).partition(".")[0] in ("workbench", "math")


def _outer_values(function: Callable[..., Any]) -> list[object] | None:
    """All that a formula and its helpers read from outside, or None if that may change unseen."""
    values: list[object] = [function]
    opened = set()
    for value in values:  # The list grows on the way.
        if value is None or isinstance(value, _IMMUTABLE) or _is_library(value):
            continue
        if isinstance(value, PointwiseOp):
            values.append(value.__wrapped__)
        elif not isinstance(value, FunctionType) or vars(value):
            return None
        elif value not in opened:
            opened.add(value)
            values += [value.__code__, *(value.__defaults__ or ())]
            values += (value.__kwdefaults__ or {}).values()
            values += map(value.__globals__.get, _global_names(value.__code__))
            try:
                values += [cell.cell_contents for cell in value.__closure__ or ()]
            except ValueError:  # A variable has no value yet.
                return None
    return values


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
        self._seen: list[object] | None = None  # The outer values behind all of its recordings.

    def _current(self, operands: Sequence[Operand]) -> _Recorded:
        """The op, recorded again if what the formula reads from outside has changed."""
        values, seen = _outer_values(self.__wrapped__), self._seen
        is_same = values and seen and all(map(operator.is_, values, seen))
        # `wb.compile` guards only the variables of lines that it sees run.
        if is_same and sys.gettrace() is None:
            return self._op
        fresh = _Recorded(self._name, self._op.formula)
        if any(isinstance(each, Element) for each in operands):
            return fresh
        if values and not is_same:
            self._op = fresh
        else:
            given = signatures(fresh.checked(operands))
            new, old = (each.typed(given).program.outputs[0] for each in (fresh, self._op))
            if new.value is not old.value or new.dtype is not old.dtype:
                self._op = fresh
        self._seen = values
        return self._op

    def _operands(self, args: Sequence[Operand], kwargs: dict[str, Operand]) -> Sequence[Operand]:
        if len(args) == self._positional and not (kwargs or self._has_keywords):
            return args
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return list(bound.arguments.values())

    @public
    def __call__(self, /, *args: Operand, out: Tensor | None = None, **kwargs: Operand) -> Tensor:
        """Apply the formula to each element of the arguments, which broadcast."""
        operands = self._operands(args, kwargs)
        return self._current(operands)(*operands, out=out)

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
        op = self._current(args := self._operands(args, {}))
        operands = signatures(op.checked(args))
        formula: TypedFormula | None = op.typed(operands)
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
    `wb.where` in place of `if`. A number from outside it is a constant of the kernel, and a new
    value compiles a new one: pass whatever changes often as an argument.
    """
    return PointwiseOp(function)
