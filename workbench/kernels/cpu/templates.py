"""Print a kernel for a rectangle of kept positions, with the innermost loop along memory.

There are two arrangements, so that LLVM can always vectorise that loop:

* by row: each position's row is walked on its own, as for `x.sum(-1)`;
* by column: a strip of positions advances together, as for `x.sum(0)`. A pointwise op is this
  arrangement with no rows at all.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from workbench.kernels import rows
from workbench.kernels.cpu.elementary import expand_elementary
from workbench.kernels.cpu.parking import park_costly_value
from workbench.kernels.expression import Expr, cast, constant, node, rewrite, steps
from workbench.kernels.halves import expand_halves
from workbench.kernels.lowering import Body, Pass, Source, Store, roots, schedule
from workbench.kernels.printer import Printer, type_name
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache

# The widest strip whose running totals a kernel keeps on its stack.
STRIP = 1024


class Variant(NamedTuple):
    """What a kernel assumes about its loops. All other sizes and strides arrive at run time."""

    by_row: bool
    # Each slot's stride in the innermost loop, if it is 0 or 1.
    inner_strides: tuple[int | None, ...]
    # The length of each reduced axis, if it is fixed so that its loop can be unrolled.
    reduced_sizes: tuple[int | None, ...]


@plan_cache
def kernel_source(body: Body, variant: Variant) -> str:
    body = park_costly_value(body)
    values = [store.value for store in body.stores]
    values = rewrite(values, expand_halves)
    values = rewrite(values, expand_elementary)
    pairs = zip(body.stores, values, strict=True)
    stores = tuple(dataclasses.replace(store, value=value) for store, value in pairs)
    return _Template(dataclasses.replace(body, stores=stores), variant).print()


class _Template(Printer):
    def __init__(self, body: Body, variant: Variant) -> None:
        super().__init__()
        self.body, self.variant = body, variant
        self.prologue = {"status": "0"}
        # The loops that are open, as (variable, axis); the innermost one is always `i`.
        self.open: list[tuple[str, int]] = []
        self.column_axis = len(variant.reduced_sizes)
        self.inner_axis = 0 if variant.by_row and variant.reduced_sizes else self.column_axis
        self.inside = False
        self.totals: dict[tuple[object, ...], list[Expr]] = {}

    def print(self) -> str:
        with self.loop("row", self.column_axis + 1, "height"), ExitStack() as position:
            if self.variant.by_row:
                position.enter_context(self.loop("column", self.column_axis, "width"))
            for each in schedule(self.body):
                self.print_pass(each)
            per_row = [store for store in self.body.stores if store.per_row]
            if per_row:
                with self.each_position(per_row):
                    self.print_stores(per_row)
        self.line("return status")
        prologue = [f"{name} = {text}" for name, text in self.prologue.items()]
        return self.source("kernel(axes, operands, width, height)", prologue)

    def print_pass(self, work: Pass) -> None:
        needed = [*(arg for fold in work.folds for arg in fold.args)]
        needed += [root for store in work.stores for root in roots(store)]
        pending = list(steps(needed, stop=self.names.__contains__))
        folds = work.folds + [step for step in pending if step.op == "running"]
        self.keep_row_values(pending)
        self.start_totals(folds)
        with ExitStack() as nest:
            for axis in reversed(range(self.variant.by_row, self.column_axis)):
                nest.enter_context(self.loop(f"r{axis}", axis, self.size(axis)))
            count = "width" if self.inner_axis == self.column_axis else self.size(0)
            if self.variant.by_row and not self.column_axis:
                count = "1"
            nest.enter_context(self.innermost(needed, work.stores, count))
            for fold in {_state_key(fold): fold for fold in work.folds}.values():
                self.update_totals(fold)
            self.print_stores(work.stores)
        for fold in work.folds:
            total = self.names[self.totals[_state_key(fold)][fold.detail[1]]]
            self.names[fold] = f"{type_name(fold.dtype)}({total})"

    def keep_row_values(self, pending: list[Expr]) -> None:
        """Compute what is the same along a row, such as `1 / total`, once and not per element."""
        users = [step for step in pending if step.varies]
        shared = {arg: None for step in users for arg in step.args if not arg.varies}
        wanted = [value for value in shared if value.args and value not in self.names]
        if self.variant.by_row:
            for value in wanted:
                self.value(value)
        elif wanted and self.column_axis:
            places = {value: self.per_position(value.dtype) for value in wanted}
            with self.innermost(wanted, [], "width"):
                for value, place in places.items():
                    self.line(f"{place} = {self.value(value)}")
            self.names.update(places)

    def per_position(self, type: dtypes.dtype) -> str:
        """A variable with one value for each position that is being worked on."""
        name = f"total{len(self.prologue)}"
        if self.variant.by_row:
            self.prologue[name] = f"{type_name(type)}(0)"
            return name
        stored = dtypes.uint8 if type is dtypes.bool else type
        self.prologue[name] = f"stack({stored.name}, {STRIP})"
        return f"{name}[i]"

    def start_totals(self, folds: list[Expr]) -> None:
        first_values = {}
        for key, step in {_state_key(step): step for step in folds}.items():
            fold, self.totals[key] = step.detail[0], []
            for arg, identity in zip(step.args, fold.identity(step.args[0].dtype), strict=True):
                # A float32 running total drifts: two million times 0.1 would come to 197025.
                is_widened = arg.dtype is dtypes.float32 and fold in (rows.SUM, rows.PRODUCT)
                type = dtypes.float64 if is_widened else arg.dtype
                place = self.per_position(type)
                total = node("total", type, detail=place, varies=True)
                self.names[total], first_values[place] = place, constant(identity, type)
                self.totals[key].append(total)
        if first_values:
            with self.each_position([]):
                for place, value in first_values.items():
                    self.line(f"{place} = {self.value(value)}")

    def update_totals(self, step: Expr) -> list[str]:
        fold, totals = step.detail[0], self.totals[_state_key(step)]
        values = [cast(arg, total.dtype) for arg, total in zip(step.args, totals, strict=True)]
        if fold in (rows.SUM, rows.PRODUCT) and step.dtype.is_floating_point and step.op == "fold":
            combined = [node(f"{fold.name}_any_order", totals[0].dtype, *totals, *values)]
        else:
            combined = list(fold.combine(totals, values))
        results = [self.value(value) for value in rewrite(combined, expand_elementary)]
        self.line(f"{', '.join(self.names[total] for total in totals)} = {', '.join(results)}")
        return results

    def print_stores(self, stores: list[Store]) -> None:
        # Everything is read before anything is written, because an output may be an input too.
        values = [self.value(store.value) for store in stores]
        offsets = [[self.value(root) for root in roots(store)[1:]] for store in stores]
        for store, value, offset in zip(stores, values, offsets, strict=True):
            self.line(f"{self.element(store.slot, store.part, offset)} = {value}")

    @contextmanager
    def loop(self, variable: str, axis: int, count: str) -> Iterator[None]:
        with self.block(f"for {variable} in range({count})"):
            self.open.append((variable, axis))
            yield
            self.open.pop()

    @contextmanager
    def each_position(self, stores: list[Store]) -> Iterator[None]:
        with ExitStack() as nest:
            if not self.variant.by_row:
                nest.enter_context(self.innermost([s.value for s in stores], stores, "width"))
            yield

    @contextmanager
    def innermost(self, values: list[Expr], stores: list[Store], count: str) -> Iterator[None]:
        """The vectorised loop. Addresses, and loads that stay put, are taken out of it."""
        outside = dict(self.names)
        pending = steps(values, stop=self.names.__contains__)
        loads = [step for step in pending if step.op == "load" and step not in self.names]
        moving = {store.slot for store in stores}
        for load in loads:
            if load.args or self.variant.inner_strides[load.detail[0]] != 0:
                moving.add(load.detail[0])
            else:
                self.value(load)
        for slot in sorted(moving):
            self.line(f"p{slot} = {self.start_of(slot)}")
        with self.block(f"for i in range({count})"):
            self.inside = True
            yield
            self.inside = False
        self.names = outside

    def leaf(self, step: Expr, args: list[str]) -> str:
        if step.op == "running":
            return self.running(step)
        slot, part = step.detail
        source, type, _ = self.body.slots[slot]
        if source is Source.MEMORY:
            return self.element(slot, part, args)
        if source is Source.COUNTER:
            return f"p{slot} + {self.inner_index(slot)}" if self.inside else self.start_of(slot)
        word = f"operands[{slot}]"
        self.prologue[f"number{slot}"] = word if type is dtypes.int64 else _as_float(word)
        return f"number{slot}"

    def running(self, step: Expr) -> str:
        """Advance a scan by one element, which settles all the parts of its state."""
        fold, results = step.detail[0], self.update_totals(step)
        for part, (arg, result) in enumerate(zip(step.args, results, strict=True)):
            self.names[fold.running(*step.args, part=part)] = f"{type_name(arg.dtype)}({result})"
        return self.names[step]

    def element(self, slot: int, part: int, offset: list[str]) -> str:
        index = " + ".join([self.inner_index(slot) if self.inside else "0", *offset])
        if self.body.slots[slot].parts == 2:
            index = f"2 * ({index}) + {part}"
        return f"{f'p{slot}' if self.inside else self.start_of(slot)}[{index}]"

    def inner_index(self, slot: int) -> str:
        known = self.variant.inner_strides[slot]
        if known is not None:
            return "i" if known else "0"
        stride = self.stride(slot, self.inner_axis)
        self.prologue[f"step{slot}"] = f"{stride} // {self.body.slots[slot].step}"
        return f"i * step{slot}"

    def start_of(self, slot: int) -> str:
        """Where a slot has got to in the open loops."""
        terms = [f"{variable} * {self.stride(slot, axis)}" for variable, axis in self.open]
        address = " + ".join([f"operands[{slot}]", *terms])
        source, type, _ = self.body.slots[slot]
        return f"pointer({address}, {type.name})" if source is Source.MEMORY else address

    def stride(self, slot: int, axis: int) -> str:
        return f"axes[{axis * (len(self.body.slots) + 1) + 1 + slot}]"

    def size(self, axis: int) -> str:
        fixed = self.variant.reduced_sizes[axis]
        return f"axes[{axis * (len(self.body.slots) + 1)}]" if fixed is None else str(fixed)


def _as_float(word: str) -> str:
    return f"reinterpret({word}, float64)"


def _state_key(step: Expr) -> tuple[object, ...]:
    """The parts of one fold share their running totals."""
    return (step.op, step.detail[0], *map(id, step.args))
