"""Variables, groups, and shorthands for common graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from workbench.formats.mxnet_params import DTYPE_CODES
from workbench.spec.dtypes import DTypeLike, as_dtype
from workbench.spec.shapes import ShapeLike, integers
from workbench.sym.functions import FUNCTIONS
from workbench.sym.nodes import Entry, Node
from workbench.sym.settings import as_text
from workbench.sym.symbol import Symbol


def Variable(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: ShapeLike | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: DTypeLike | None = None,
) -> Symbol:
    """A named place for a tensor. Inference starts from `shape` (0 is unknown) and `dtype`."""
    if dtype is not None and as_dtype(dtype) not in DTYPE_CODES:
        raise TypeError(f"MXNet has no {as_dtype(dtype).name}")
    facts = {
        "__shape__": None if shape is None else integers(shape),
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else DTYPE_CODES[as_dtype(dtype)],
    }
    notes = {key: as_text(value) for key, value in facts.items() if value is not None}
    return Symbol([Entry(Node(name, notes={**(attr or {}), **notes}))])


def variables(names: str | Iterable[str]) -> tuple[Symbol, ...]:
    """A variable for each name: `x, y = variables("x y")`."""
    return tuple(
        map(Variable, names.replace(",", " ").split() if isinstance(names, str) else names)
    )


def Group(symbols: Iterable[Symbol]) -> Symbol:
    """One symbol that has the outputs of all these."""
    members = list(symbols)
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise TypeError("Group takes a list of symbols, which must not be empty")
    return Symbol([entry for member in members for entry in member._heads])


def chain(first: Symbol, *layers: Callable[[Symbol], Symbol]) -> Symbol:
    """Pass a symbol through layers: functions of a symbol, or operators built without their data.

    chain(Variable("data"), FullyConnected(num_hidden=10), Activation(act_type="relu"))
    """
    for layer in layers:
        first = layer(first)
    return first


def MLP(
    data: Symbol, sizes: Sequence[int], prefix: str = "", hidden_activation: str = "relu"
) -> Symbol:
    """Dense layers `fc1`, `fc2`, ... of these sizes, with an activation after all but the last."""
    for number, size in enumerate(sizes, start=1):
        data = FUNCTIONS["FullyConnected"](data, num_hidden=size, name=f"{prefix}fc{number}")
        if number < len(sizes):
            name = f"{prefix}{hidden_activation}{number}"
            data = FUNCTIONS["Activation"](data, hidden_activation, name=name)
    return data


def _either_way(operator: str, left: Any, right: Any) -> Symbol:
    left, right = (left, right) if isinstance(left, Symbol) else (right, left)
    if isinstance(left, Symbol):
        result = left._combine(right, operator, f"{operator}Scalar")
        if isinstance(result, Symbol):
            return result
    raise TypeError(f"{operator[1:].lower()} takes a symbol, and another or a number")


def maximum(left: Symbol | float, right: Symbol | float) -> Symbol:
    """The larger of each pair of elements. One side may be a number."""
    return _either_way("_Maximum", left, right)


def minimum(left: Symbol | float, right: Symbol | float) -> Symbol:
    """The smaller of each pair of elements. One side may be a number."""
    return _either_way("_Minimum", left, right)
