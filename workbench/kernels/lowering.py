"""From a `Program` to loads and stores of plain machine values, for any back end.

Afterwards there are no complex values, half types are 16-bit integers between `decode` and
`encode`, float8 values are integer arithmetic on bytes, and booleans in memory are bytes.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from workbench.kernels import rows, scalar
from workbench.kernels.complex_parts import split_complex
from workbench.kernels.expression import Expr, cast, encode, node, rewrite, steps
from workbench.kernels.float8 import expand_float8
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import dtype


class Source(Enum):
    """What one launch argument is."""

    MEMORY = "the address of a tensor's first element"
    VALUE = "an int64 or a float64"
    COUNTER = "an integer that moves by strides as an address does, and is itself the value"


class Slot(NamedTuple):
    """One launch argument. An element in memory is `parts` values of `dtype`: two if complex."""

    source: Source
    dtype: dtype
    parts: int = 1

    @property
    def step(self) -> int:
        """What a stride of 1 adds to the argument."""
        return self.dtype.itemsize * self.parts if self.source is Source.MEMORY else 1


@dataclass(frozen=True, eq=False)
class Store:
    slot: int
    part: int
    value: Expr
    per_row: bool
    offset: Expr | None
    # Several elements may land in one place: `value` then reads that place by `previous`.
    combine: rows.Fold | None = None


@dataclass(frozen=True, eq=False)
class Body:
    """A kernel's work for one element, reading through `load` steps with detail `(slot, part)`.

    The slots are `implicit` ones, then the program's inputs, then the outputs that have memory
    of their own, then the imaginary part of each input in `complex_values`. A load with an
    argument is a gather, and the argument is its offset.
    """

    name: str
    slots: tuple[Slot, ...]
    stores: tuple[Store, ...]
    implicit: tuple[str, ...]
    complex_values: tuple[int, ...]

    @cached_property
    def steps(self) -> list[Expr]:
        return list(steps(root for store in self.stores for root in roots(store)))

    @cached_property
    def memory_slots(self) -> list[int]:
        return [index for index, slot in enumerate(self.slots) if slot.source is Source.MEMORY]

    @cached_property
    def float_slots(self) -> list[bool]:
        """For each slot, whether its argument is a float and not an integer or an address."""
        return [slot.source is Source.VALUE and slot.dtype is dtypes.float64 for slot in self.slots]

    @cached_property
    def scatters(self) -> bool:
        return any(store.offset is not None for store in self.stores)


class Pass(NamedTuple):
    """One walk along a row: the folds it completes and the elements it stores."""

    folds: list[Expr]
    stores: list[Store]


def roots(store: Store) -> list[Expr]:
    return [store.value] if store.offset is None else [store.value, store.offset]


def schedule(body: Body) -> list[Pass]:
    """The fewest passes over a row that compute the body. Per-row stores follow the last."""
    known: dict[Expr, int] = {}
    passes: dict[int, Pass] = {}
    for step in body.steps:
        if step.op == "fold":
            number = rows.passes_before(step, known) - 1
            passes.setdefault(number, Pass([], [])).folds.append(step)
    for store in body.stores:
        if not store.per_row:
            number = max(rows.passes_before(root, known) for root in roots(store))
            passes.setdefault(number, Pass([], [])).stores.append(store)
    return [passes[number] for number in sorted(passes)]


_IMPLICIT = {
    "position": Source.COUNTER,
    "element_index": Source.COUNTER,
    "row_length": Source.VALUE,
}


@plan_cache
def lower(program: Program, by_value: tuple[bool, ...], counters: tuple[int, ...] = ()) -> Body:
    """`by_value` marks the inputs that are Python numbers; `counters` lists those that count."""
    values = [cast(out.value, dtypes.in_registers(out.dtype)) for out in program.outputs]
    offsets = [out.offset for out in program.outputs if out.offset is not None]
    used = {step.op for step in steps(values + offsets)}
    implicit = tuple(name for name in _IMPLICIT if name in used)
    complex_values = tuple(
        index for index, type in enumerate(program.inputs) if by_value[index] and type.is_complex
    )

    slots = [Slot(_IMPLICIT[name], dtypes.int64) for name in implicit]
    for type, is_value in zip(program.inputs, by_value, strict=True):
        wide = dtypes.float64 if type.kind >= dtypes.Kind.FLOAT else dtypes.int64
        slots.append(Slot(Source.VALUE, wide) if is_value else _memory_slot(type))
    for index in counters:
        slots[len(implicit) + index] = Slot(Source.COUNTER, dtypes.int64)
    targets = []
    for out in program.outputs:
        targets.append(len(slots) if out.into is None else len(implicit) + out.into)
        slots += [_memory_slot(out.dtype)] if out.into is None else []
    imaginary = {index: len(slots) + count for count, index in enumerate(complex_values)}
    slots += [Slot(Source.VALUE, dtypes.float64)] * len(imaginary)

    def read(step: Expr) -> Expr | None:
        def load(slot: int, part: int = 0) -> Expr:
            type = slots[slot].dtype
            return node("load", type, *step.args, detail=(slot, part), varies=step.varies)

        if step.op == "detach":
            return step.args[0]
        if step.op == "sigmoid":
            return 1 / (1 + scalar.exp(-step.args[0]))
        if step.op in implicit:
            return load(implicit.index(step.op))
        if step.op not in ("operand", "gather"):
            return None
        slot, stored = len(implicit) + step.detail, program.inputs[step.detail]
        if step.detail in imaginary:
            return cast(scalar.make_complex(load(slot), load(imaginary[step.detail])), step.dtype)
        if by_value[step.detail]:
            return cast(load(slot), step.dtype)
        if stored.is_complex:
            return scalar.make_complex(*(_from_bits(load(slot, part), stored) for part in (0, 1)))
        return _from_bits(load(slot), stored)

    stores = []
    for out, value, slot in zip(program.outputs, values, targets, strict=True):
        offset = None if out.offset is None else rewrite([out.offset], read)[0]
        stores += _stores(out, slot, rewrite([value], read)[0], offset)
    return Body(program.name, tuple(slots), tuple(stores), implicit, complex_values)


def _stores(out: Output, slot: int, value: Expr, offset: Expr | None) -> list[Store]:
    (value,) = split_complex([value])
    offset = None if offset is None else rewrite([offset], expand_float8)[0]
    parts = list(value.args) if out.dtype.is_complex else [value]
    if out.combine is not None and out.dtype.is_complex and out.combine is not rows.SUM:
        raise RuntimeError(f"scattering by {out.combine.name} is not defined for complex numbers")
    stores = []
    for part, new in enumerate(parts):
        if out.combine is not None:
            assert offset is not None
            bits = node("previous", _memory_slot(out.dtype).dtype, offset, detail=(slot, part))
            (new,) = out.combine.combine([_from_bits(bits, out.dtype)], [new])
        (encoded,) = rewrite([_to_bits(new, out.dtype)], expand_float8)
        stores.append(Store(slot, part, encoded, out.per_row, offset, out.combine))
    return stores


def _memory_slot(stored: dtype) -> Slot:
    if stored.is_complex:
        return _memory_slot(stored.to_real())._replace(parts=2)
    if stored in dtypes.HALVES:
        return Slot(Source.MEMORY, dtypes.int16)
    is_byte = stored is dtypes.bool or stored in dtypes.FLOAT8
    return Slot(Source.MEMORY, dtypes.uint8 if is_byte else stored)


def _from_bits(bits: Expr, stored: dtype) -> Expr:
    if dtypes.in_registers(stored) is not stored:
        return node("decode", dtypes.float32, bits, detail=stored.to_real())
    return bits != 0 if stored is dtypes.bool else bits


def _to_bits(value: Expr, stored: dtype) -> Expr:
    if dtypes.in_registers(stored) is not stored:
        is_copy = value.op == "decode" and value.detail is stored.to_real()
        return value.args[0] if is_copy else encode(value, stored.to_real())
    return cast(value, dtypes.uint8) if stored is dtypes.bool else value
