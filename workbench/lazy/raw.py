"""Nodes built by hand, under TensorFlow's names. Each runs as one of the library's ops."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from workbench import linalg
from workbench.core import promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.formula import Pointwise
from workbench.core.host import copy_array
from workbench.kernels.expression import Expr
from workbench.lazy.attributes import FunctionRef, Literal, Shape, as_attribute, attribute_text
from workbench.ops.linear.matrix_products import matmul, mm
from workbench.ops.pointwise import arithmetic
from workbench.ops.pointwise.arithmetic import add, div, mul, sub
from workbench.ops.pointwise.comparison import eq, ge, gt, le, lt, ne
from workbench.ops.pointwise.conditionals import maximum, minimum
from workbench.ops.shapes.concatenation import stack, tensor_specs
from workbench.spec.dtypes import dtype
from workbench.spec.spec import describe

# More terms than this would not fit a kernel's registers.
_MOST_TERMS = 32


def _total(*terms: Expr) -> Expr:
    return sum(terms[1:], terms[0])


_ADD_N = Pointwise("add_n", promotion.any_dtype, _total)


def identity(input: Tensor) -> Tensor:
    """A new tensor with the same values. It prints as `Identity`."""
    expect_tensor(input, "identity")
    return input.clone()


def add_n(inputs: Sequence[Tensor]) -> Tensor:
    """The sum of tensors of one shape and dtype, added in order. It prints as `AddN`."""
    first, *others = tensor_specs(inputs, "add_n", ValueError)
    for spec in others:
        if (spec.shape, spec.dtype) != (first.shape, first.dtype):
            raise RuntimeError(
                f"add_n needs one shape and dtype, but got {describe([first, spec])}"
            )
    total = _ADD_N(*inputs[:_MOST_TERMS])
    for start in range(_MOST_TERMS, len(inputs), _MOST_TERMS - 1):
        total = _ADD_N(total, *inputs[start : start + _MOST_TERMS - 1])
    return total


class RawOp(NamedTuple):
    """`run` takes the inputs, and by name the attributes that are not `inferred` or `hints`."""

    run: Callable[..., Any]
    # For each input, whether it is a list.
    inputs: tuple[bool, ...] = (False,)
    required: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = {}
    # "T" is the type of the tensors, "N" how many there are, and any other name all their types.
    inferred: tuple[str, ...] = ("T",)
    # They change how TensorFlow runs an op, and not what it gives.
    hints: tuple[str, ...] = ()


def _inverse(x: Tensor, adjoint: bool) -> Tensor:
    return linalg.inv(x.mH if adjoint else x)


def _matmul(a: Tensor, b: Tensor, transpose_a: bool, transpose_b: bool) -> Tensor:
    return mm(a.t() if transpose_a else a, b.t() if transpose_b else b)


def _unpack(x: Tensor, num: int, axis: int) -> Sequence[Tensor]:
    if x.size(axis) != num:
        raise ValueError(f"Unpack: num is {num}, but axis {axis} of {x._spec} has {x.size(axis)}")
    return x.unbind(axis)


def _ensure_shape(x: Tensor, shape: Shape) -> Tensor:
    if not isinstance(shape, Shape):
        raise TypeError(f"EnsureShape: 'shape' must be a wb.lazy.Shape, not {shape!r}")
    sizes = x.shape if shape.sizes is None else shape.sizes
    if len(sizes) != x.ndim or any(a not in (None, b) for a, b in zip(sizes, x.shape, strict=True)):
        raise ValueError(f"EnsureShape: {x._spec} does not have the shape {shape}")
    return identity(x)


def _const(value: Literal, dtype: dtype) -> Tensor:
    if not isinstance(value, Literal) or isinstance(value.value, str) or value.dtype is not dtype:
        raise TypeError(f"Const: 'value' must be a tensor of {attribute_text(dtype)}, not {value}")
    return copy_array(value.value)


def _print(message: str | Tensor, output_stream: str, end: str) -> list[Tensor]:
    streams = {"stdout": sys.stdout, "stderr": sys.stderr}
    if output_stream not in streams:
        raise ValueError(f"PrintV2: output_stream must be stdout or stderr, not {output_stream!r}")
    print(message, end=end, file=streams[output_stream])
    return []


def _call(function: FunctionRef, values: Sequence[Tensor]) -> list[Tensor]:
    if not isinstance(function, FunctionRef) or function.callable is None:
        raise ValueError(f"{function} cannot be called: give FunctionRef(name, callable)")
    result = function.callable(*values)
    return list(result) if isinstance(result, list | tuple) else [result]


def _while(values: list[Tensor], cond: FunctionRef, body: FunctionRef) -> list[Tensor]:
    types = [each.dtype for each in values]
    while _call(cond, values)[0]:
        values = _call(body, values)
        if (found := [getattr(each, "dtype", type(each)) for each in values]) != types:
            raise TypeError(f"the loop's {body} takes {types}, but returned {found}")
    return values


def _needs_a_tpu(values: list[Tensor], **attributes: Any) -> None:
    raise NotImplementedError("PrelinearizeTuple has meaning only on a TPU, so it cannot run")


_PAIR, _LIST = (False, False), (True,)
_LOOP = RawOp(
    _while,
    _LIST,
    ("cond", "body"),
    {"output_shapes": [], "parallel_iterations": 10},
    ("T",),
    ("output_shapes", "parallel_iterations"),
)
_UNARY = "Abs Neg Exp Log Sqrt Rsqrt Square Reciprocal Sin Cos Tanh Sigmoid Relu Floor Ceil"
_BINARY: dict[str, Callable[..., Any]] = {
    "AddV2": add,
    "Add": add,
    "Sub": sub,
    "Mul": mul,
    "RealDiv": div,
    "Pow": arithmetic.pow,
    "Maximum": maximum,
    "Minimum": minimum,
    "Equal": eq,
    "NotEqual": ne,
    "Less": lt,
    "LessEqual": le,
    "Greater": gt,
    "GreaterEqual": ge,
    "BatchMatMulV2": matmul,
}
RAW_OPS: dict[str, RawOp] = {
    **{kind: RawOp(getattr(Tensor.public_class, kind.lower())) for kind in _UNARY.split()},
    **{kind: RawOp(run, _PAIR) for kind, run in _BINARY.items()},
    "Identity": RawOp(identity),
    "AddN": RawOp(add_n, _LIST, inferred=("N", "T")),
    "Pack": RawOp(lambda xs, axis: stack(xs, axis), _LIST, (), {"axis": 0}, ("N", "T")),
    "Unpack": RawOp(_unpack, required=("num",), defaults={"axis": 0}),
    "MatMul": RawOp(_matmul, _PAIR, defaults={"transpose_a": False, "transpose_b": False}),
    "MatrixInverse": RawOp(_inverse, defaults={"adjoint": False}),
    "ApproximateEqual": RawOp(
        lambda x, y, tolerance: (x - y).abs() < tolerance, _PAIR, defaults={"tolerance": 1e-5}
    ),
    "EnsureShape": RawOp(_ensure_shape, required=("shape",)),
    "Const": RawOp(_const, (), ("value", "dtype"), inferred=()),
    "PrintV2": RawOp(_print, defaults={"output_stream": "stderr", "end": "\n"}, inferred=()),
    "StatelessWhile": _LOOP,
    "While": _LOOP,
    "PrelinearizeTuple": RawOp(_needs_a_tpu, _LIST, ("shapes",), {"layouts": []}, ("dtypes",)),
}


class Operation:
    """A node built by hand: a kind of op, its attributes and its inputs.

    `wb.lazy.function(op)` prints it whatever it holds. Only `evaluate` checks it.
    """

    def __init__(self, name: str, outputs: int = 1) -> None:
        self.name, self.outputs = _identifier(name, "an op"), operator.index(outputs)
        if self.outputs < 0:
            raise ValueError(f"an op cannot have {outputs} outputs")
        self._attributes: dict[str, Any] = {}
        self._inputs: list[Any] = []

    def set_attr(self, name: str, value: object) -> None:
        """Set an attribute. A tensor is read now, and its values are copied."""
        self._attributes[_identifier(name, "an attribute")] = as_attribute(name, value)

    def add_input(self, input: Tensor | str) -> None:
        """Append an input. A string becomes a `Const`."""
        self._inputs.append(_as_input(input))

    def add_input_list(self, inputs: Iterable[Tensor | str]) -> None:
        """Append one input that is a list."""
        if isinstance(inputs, Tensor | str):
            raise TypeError("add_input_list takes a list: use add_input for one value")
        self._inputs.append(list(map(_as_input, inputs)))

    def evaluate(self) -> list[Tensor]:
        """Check the node and run it. Inside `mode()`, its outputs are pending like any op's."""
        return self._run_on(self._flat_inputs())

    def __repr__(self) -> str:
        return f"wb.lazy.Operation({self.name!r}, outputs={self.outputs})"

    def _flat_inputs(self) -> list[Any]:
        return [x for each in self._inputs for x in (each if isinstance(each, list) else [each])]

    def _inferred(self, op: RawOp) -> dict[str, Any]:
        types = [str if isinstance(x, str) else x.dtype for x in self._flat_inputs()]
        known: dict[str, Any] = {"N": len(types)}
        if op.inputs != _LIST or "N" in op.inferred:
            known["T"] = types[0] if types else None
        return {key: found for key in op.inferred if (found := known.get(key, types)) is not None}

    def _all_attributes(self) -> dict[str, Any]:
        if (op := RAW_OPS.get(self.name)) is None:
            return dict(self._attributes)
        return {**op.defaults, **self._inferred(op), **self._attributes}

    def _run_on(self, flat: list[Any]) -> list[Tensor]:
        if (op := RAW_OPS.get(self.name)) is None:
            raise NotImplementedError(
                f"there is no raw op {self.name!r}; these can run: {', '.join(sorted(RAW_OPS))}"
            )
        attributes = self._all_attributes()
        self._check(op, attributes)
        settings = {k: v for k, v in attributes.items() if k not in (*op.inferred, *op.hints)}
        result = op.run(*([flat] if op.inputs == _LIST else flat), **settings)
        results = [result] if isinstance(result, Tensor) else list(result)
        if len(results) != self.outputs:
            raise ValueError(f"{self.name} has {len(results)} outputs here, not {self.outputs}")
        return results

    def _check(self, op: RawOp, attributes: dict[str, Any]) -> None:
        name, flat = self.name, self._flat_inputs()
        if tuple(isinstance(each, list) for each in self._inputs) != op.inputs:
            wanted = "one list, from add_input_list" if op.inputs == _LIST else len(op.inputs)
            raise TypeError(f"{name} has the wrong inputs: it takes {wanted}")
        if op.run is not _print and any(isinstance(each, str) for each in flat):
            raise TypeError(f"{name} takes tensors, not strings")
        if missing := [key for key in op.required if key not in attributes]:
            raise TypeError(f"{name} needs the attributes {missing}")
        if unknown := sorted(set(attributes) - {*op.required, *op.defaults, *op.inferred}):
            raise TypeError(f"{name} does not have the attributes {unknown}")
        for key, default in op.defaults.items():
            kinds = (int, float) if isinstance(default, float) else (type(default),)
            if type(attributes[key]) not in kinds:
                raise TypeError(f"{name}: {key!r} must be a {kinds[-1].__name__}")
        for key, found in self._inferred(op).items():
            if attributes[key] != found:
                given, real = attribute_text(attributes[key]), attribute_text(found)
                raise TypeError(f"{name}: {key} is {given}, but the inputs have {real}")
        if isinstance(type_ := attributes.get("T"), dtype) and any(x.dtype != type_ for x in flat):
            raise TypeError(f"{name} needs one dtype, but got {describe([x._spec for x in flat])}")


def _identifier(name: str, what: str) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"the name of {what} must be an identifier, but got {name!r}")
    return name


def _as_input(value: Tensor | str) -> Tensor | str:
    if not isinstance(value, Tensor | str):
        raise TypeError(f"an input must be a Tensor or a str, not {type(value).__name__}")
    return value
