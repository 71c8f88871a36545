"""Sums of products over labelled dimensions, worked out as a chain of matrix products."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.composites import unnamed
from workbench.ops.linear.matrix_products import BMM, MM
from workbench.spec import names as name_rules
from workbench.spec.caching import plan_cache
from workbench.spec.names import Names
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, describe

Labels: TypeAlias = tuple[Hashable, ...]
Order: TypeAlias = tuple[int, ...]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Preparation(NamedTuple):
    """What an operand needs before any product."""

    diagonals: list[tuple[int, int]]  # For a label that it holds twice.
    shape: Shape  # Without the dimensions of size 1, which is all that broadcasting takes.
    summed: Order  # The labels that nothing else holds.


class _Factor(NamedTuple):
    """One of the pending tensors, and how to lay it out for a product."""

    position: int
    order: Order
    shape: Shape


class _Step(NamedTuple):
    """A product of two pending tensors, whose result joins the end of the list."""

    left: _Factor
    right: _Factor
    sums: bool
    shape: Shape


class _Plan(NamedTuple):
    preparations: list[_Preparation]
    steps: list[_Step]
    order: Order
    shape: Shape
    names: Names


def _label_sizes(
    function: str, terms: Sequence[Labels], specs: Sequence[Spec]
) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for term, spec in zip(terms, specs, strict=True):
        for label, size in zip(term, spec.shape, strict=True):
            seen = sizes.get(label, 1)
            if size != spec.shape[term.index(label)] or (size != seen and 1 not in (size, seen)):
                what = repr(label) if isinstance(label, str) else "a dimension under ..."
                raise RuntimeError(
                    f"{function}: {what} has sizes {seen} and {size}, which do not broadcast, "
                    f"in {describe(specs)}"
                )
            sizes[label] = seen if size == 1 else size
    return sizes


def _prepare(term: Labels, shape: Shape, needed: set[Hashable]) -> tuple[_Preparation, Labels]:
    dims, diagonals = list(zip(term, shape, strict=True)), []
    while repeated := [dim for dim in dims if dims.count(dim) > 1]:
        first = dims.index(repeated[0])
        second = dims.index(repeated[0], first + 1)
        diagonals.append((first, second))
        dims.append(dims.pop(second))
        del dims[first]
    dims = [(label, size) for label, size in dims if size != 1]
    summed = tuple(at for at, (label, _) in enumerate(dims) if label not in needed)
    kept = tuple(label for label, _ in dims if label in needed)
    return _Preparation(diagonals, tuple(size for _, size in dims), summed), kept


def _next_step(pending: list[Labels], output: Labels, sizes: dict[Hashable, int]) -> _Step:
    """Replace the two of `pending` whose product is least work by that product."""

    def count(labels: Any) -> int:
        return math.prod(sizes[label] for label in labels)

    pairs = itertools.combinations(range(len(pending)), 2)
    first, second = min(pairs, key=lambda pair: count({*pending[pair[0]], *pending[pair[1]]}))
    right, left = pending.pop(second), pending.pop(first)
    needed = set(output).union(*pending)
    batch = [label for label in left if label in right and label in needed]
    depth = [label for label in left if label in right and label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    pending.append((*batch, *rows, *columns))

    def factor(position: int, labels: Labels, *groups: list[Hashable]) -> _Factor:
        order = tuple(labels.index(label) for group in (batch, *groups) for label in group)
        return _Factor(position, order, tuple(map(count, (batch, *groups) if batch else groups)))

    return _Step(
        factor(first, left, rows, depth),
        factor(second, right, depth, columns),
        bool(depth),
        tuple(sizes[label] for label in pending[-1]),
    )


def _check_names(
    function: str, terms: Sequence[Labels], output: Labels, specs: Sequence[Spec]
) -> None:
    """As for `@`, dimensions that are kept must agree, and those that are summed need not.

    But if each operand has the other's name in another shared dimension, one is transposed.
    """
    named = [
        dict(zip(t, s.names, strict=True)) for t, s in zip(terms, specs, strict=True) if s.names
    ]
    for first, second in itertools.combinations(named, 2):
        pairs = {label: (first[label], second[label]) for label in first if label in second}
        for label, (a, b) in pairs.items():
            if a and b and a != b and (label in output or (b, a) in pairs.values()):
                raise RuntimeError(
                    f"{function}: dimension {a!r} is paired with dimension {b!r}; the operands "
                    f"are {describe(specs)}. Use rename or align_to, or wb.contract."
                )


def _output_names(terms: Sequence[Labels], output: Labels, specs: Sequence[Spec]) -> Names:
    """A label keeps a name unless it is a diagonal across two."""
    found: dict[Hashable, set[str | None]] = {label: set() for label in output}
    for term, spec in zip(terms, specs, strict=True):
        for label, name in zip(term, spec.names or (), strict=False):
            if name is not None and label in found:
                found[label].add(name)
    return name_rules.tidy(names.pop() if len(names) == 1 else None for names in found.values())


@plan_cache
def _plan(
    function: str, terms: tuple[Labels, ...], output: Labels, specs: tuple[Spec, ...]
) -> _Plan:
    sizes = _label_sizes(function, terms, specs)
    _check_names(function, terms, output, specs)
    spans = [
        {label for label, size in zip(term, spec.shape, strict=True) if size != 1}
        for term, spec in zip(terms, specs, strict=True)
    ]
    prepared = [
        _prepare(term, spec.shape, set(output).union(*spans[:at], *spans[at + 1 :]))
        for at, (term, spec) in enumerate(zip(terms, specs, strict=True))
    ]
    pending = [labels for _, labels in prepared]
    steps = [_next_step(pending, output, sizes) for _ in specs[1:]]
    return _Plan(
        [preparation for preparation, _ in prepared],
        steps,
        tuple(pending[0].index(label) for label in output if label in pending[0]),
        tuple(sizes[label] for label in output),
        _output_names(terms, output, specs),
    )


def _arranged(tensor: Tensor, order: Order, shape: Shape) -> Tensor:
    if order != tuple(range(len(order))):
        tensor = tensor.permute(order)
    return tensor if tensor._spec.shape == shape else tensor.reshape(shape)


def sum_of_products(
    function: str, operands: Sequence[Tensor], terms: tuple[Labels, ...], output: Labels
) -> Tensor:
    """Multiply the operands, whose dimensions `terms` label, and sum over all but `output`."""
    plan = _plan(function, terms, output, tuple([operand._spec for operand in operands]))
    pending = []
    for operand, (diagonals, shape, summed) in zip(operands, plan.preparations, strict=True):
        operand = unnamed(operand)
        for first, second in diagonals:
            operand = operand.diagonal(0, first, second)
        operand = _arranged(operand, (), shape)
        if summed:
            operand = operand.sum(summed, dtype=operand.dtype if plan.steps else None)
        pending.append(operand)
    for left, right, sums, shape in plan.steps:
        b = _arranged(pending.pop(right.position), right.order, right.shape)
        a = _arranged(pending.pop(left.position), left.order, left.shape)
        product = (MM if len(left.shape) == 2 else BMM)(a, b) if sums else a * b
        pending.append(_arranged(product, (), shape))
    result = _arranged(pending[0], plan.order, plan.shape)
    if not plan.steps and len(set(terms[0])) > len(output):
        # A sum over dimensions of size 1 is still a sum: a new tensor, and int64 for integers.
        result = result if plan.preparations[0].summed else result.unsqueeze(-1).sum(-1)
    elif result is operands[0]:
        result = result.view(plan.shape)
    return result.rename(*plan.names) if plan.names else result


@plan_cache
def _parse(equation: str, specs: tuple[Spec, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of each operand and of the result. Those under `...` are -1, -2 and so on."""

    def fail(problem: str) -> RuntimeError:
        return RuntimeError(f"einsum: {problem}, in {equation!r} for {describe(specs)}")

    def labels(text: str, ndim: int | None, hidden: int = 0) -> Labels:
        if not (match := _TERM.fullmatch(text)):
            raise fail(f"{text!r} is not made of letters and at most one ...")
        before, dots, after = match.groups()
        if ndim is not None and dots:
            hidden = ndim - len(before + after)
        term = (*before, *range(-hidden if dots else 0, 0), *after)
        if ndim is not None and len(term) != ndim:
            raise fail(f"the subscripts {text!r} do not match {ndim} dimensions")
        return term

    inputs, arrow, result = equation.replace(" ", "").partition("->")
    if len(texts := inputs.split(",")) != len(specs):
        raise fail(f"there are {len(texts)} terms for {len(specs)} operands")
    terms = tuple(labels(text, spec.ndim) for text, spec in zip(texts, specs, strict=True))
    if not arrow:
        result = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    hidden = max(sum(isinstance(label, int) for label in term) for term in terms)
    output = labels(result, None, hidden)
    if len(set(output)) != len(output):
        raise fail("a subscript appears more than once in the output")
    if missing := set(output).difference(*terms):
        raise fail(f"the output subscript {missing.pop()!r} appears in no operand")
    return terms, output


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(each is ... or (isinstance(each, int) and 0 <= each < 52) for each in sublist):
        raise ValueError(f"einsum: subscripts must be ... or integers in [0, 52), got {sublist}")
    return "".join("..." if each is ... else _LETTERS[each] for each in sublist)


@public
def einsum(*args: Any) -> Tensor:
    """A sum of products in index notation: `einsum("bij,bjk->bik", a, b)` is `bmm(a, b)`.

    A letter that is not in the output is summed over, and `...` stands for any other dimensions.
    Without `->`, the output is the letters that appear once, in alphabetical order. The form
    `einsum(a, [0, 1], b, [1, 2], [0, 2])` has numbers for letters.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and at least one operand")
    if isinstance(args[0], str):
        equation, operands = args[0], args[1:]
        if len(operands) == 1 and isinstance(operands[0], list | tuple):
            operands = tuple(operands[0])
    else:
        operands, equation = args[:-1:2], ",".join(map(_spelled, args[1::2]))
        equation += "->" + _spelled(args[-1]) if len(args) % 2 else ""
    specs = tuple([expect_tensor(operand, "einsum", "operands") for operand in operands])
    return sum_of_products("einsum", operands, *_parse(equation, specs))


@public
def contract(a: Tensor, b: Tensor, *names: str | Sequence[str]) -> Tensor:
    """Multiply two tensors by name and sum over `names`: `(a * b).sum(names)` as a matrix product.

    Other names that both hold are batch dimensions. Unnamed dimensions pair with nothing.
    """
    specs = expect_tensor(a, "contract", "a"), expect_tensor(b, "contract", "b")
    summed = [
        name for each in names for name in (each if isinstance(each, list | tuple) else [each])
    ]
    if not all(isinstance(name, str) for name in summed):
        raise TypeError(f"contract(): expected dimension names, got {names}")
    for spec in specs:
        spec.dims(summed)
    terms: Any = tuple(
        tuple((side, at) if name is None else name for at, name in enumerate(operand.names))
        for side, operand in enumerate((a, b))
    )
    output = tuple(label for label in name_rules.merged(terms) if label not in summed)
    return sum_of_products("contract", (a, b), terms, output)
