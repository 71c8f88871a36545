"""Print a kernel for a rectangle of kept positions, with the innermost loop along memory.

There are three arrangements, so that LLVM can always vectorise that loop:

* by row: each position's row is walked on its own, as for `x.sum(-1)`;
* by column: a strip of positions advances together, as for `x.sum(0)`. A pointwise op is this
  arrangement with no rows at all;
* by window: a short row is unrolled inside the loop over positions, as for pooling.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from workbench.kernels import rows
from workbench.kernels.cpu import processor
from workbench.kernels.cpu.angles import expand_angles
from workbench.kernels.cpu.elementary import expand_elementary
from workbench.kernels.cpu.parking import park_costly_value
from workbench.kernels.expression import Expr, cast, constant, node, rewrite, steps
from workbench.kernels.halves import expand_halves
from workbench.kernels.lowering import Body, Pass, Source, Store, roots, schedule
from workbench.kernels.printer import Printer, type_name
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache

# The widest strip whose running totals a kernel keeps on its stack.
STRIP = 2048
# By column, a total that is fetched from the stack takes this many values before it goes back.
ROWS_AT_ONCE = 8
_POLYNOMIAL = 5  # So many multiply-adds make a loop wait for its own results.


class Variant(NamedTuple):
    """What a kernel assumes about its loops. All other sizes and strides arrive at run time."""

    by_row: bool
    # Each slot's stride in the innermost loop, if it is small.
    inner_strides: tuple[int | None, ...]
    # The length of each reduced axis, if it is fixed so that its loop can be unrolled.
    reduced_sizes: tuple[int | None, ...]
    # By window: each slot's stride from one position to the next, if it is small.
    window_strides: tuple[int | None, ...] = ()
    # By column: whether the rows are so many that it pays to take several at once.
    is_tall: bool = False
    # The number of positions across, if it is fixed.
    width: int | None = None
    # Advice for the vectorised loop, in the words of `compiler.py`.
    hints: tuple[str, ...] = ()
    # Whether the innermost loop is long enough to take several vectors at a turn.
    is_long: bool = False
    # Whether a row is so short that summing it in float32 adds less error than a polynomial has.
    is_brief: bool = False


@plan_cache
def kernel_source(body: Body, variant: Variant) -> str:
    body = park_costly_value(body)
    values = [store.value for store in body.stores]
    values = rewrite(values, lambda step: _expand_conversion(body, step))
    values = rewrite(rewrite(values, expand_elementary), expand_angles)
    pairs = zip(body.stores, values, strict=True)
    stores = tuple(dataclasses.replace(store, value=value) for store, value in pairs)
    return _Template(dataclasses.replace(body, stores=stores), variant).print()


def _expand_conversion(body: Body, step: Expr) -> Expr | None:
    is_native = step.detail is dtypes.float16 and processor.converts_float16()
    # LLVM would go between float64 and float16 in one step, by a routine that is not linked in.
    is_native = is_native and all(x.dtype is not dtypes.float64 or not x.args for x in body.steps)
    return None if is_native else expand_halves(step)


class _Template(Printer):
    def __init__(self, body: Body, variant: Variant) -> None:
        super().__init__()
        self.body, self.variant = body, variant
        self.prologue = {"status": "0"} | ({"width": str(variant.width)} if variant.width else {})
        # The loops that are open, as (variable, axis); the innermost one is always `i`.
        self.open: list[tuple[str, int]] = []
        self.column_axis = len(variant.reduced_sizes)
        self.inner_axis = 0 if variant.by_row and variant.reduced_sizes else self.column_axis
        self.inside = False
        self.totals: dict[tuple[object, ...], list[Expr]] = {}

    def print(self) -> str:
        with self.loop("row", self.column_axis + 1, "height"), ExitStack() as position:
            if self.variant.window_strides:
                position.enter_context(self.hinted("column", "width", *self.variant.hints))
            elif self.variant.by_row:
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
        condition = None if work.stores else rows.condition_of(folds)
        with ExitStack() as nest:
            if condition is not None and not self.variant.window_strides:
                nest.enter_context(self.block(f"if {self.anywhere(condition)}"))
            for axis in reversed(range(1, self.column_axis)):
                nest.enter_context(self.loop(f"r{axis}", axis, self.size(axis)))
            count = "width" if self.inner_axis == self.column_axis else self.size(0)
            if self.variant.by_row and not self.column_axis:
                count = "1"
            if self.variant.is_tall and not work.stores:
                self.print_tall_pass(work, needed)
            else:
                if not self.variant.by_row and self.column_axis:
                    nest.enter_context(self.loop("r0", 0, self.size(0)))
                with self.innermost(needed, work.stores, count):
                    self.print_element(work)
        for fold in work.folds:
            total = self.names[self.totals[_state_key(fold)][fold.detail[1]]]
            self.names[fold] = f"{type_name(fold.dtype)}({total})"

    def anywhere(self, condition: Expr) -> str:
        """Whether `condition` holds for any of the positions that are being worked on."""
        if self.variant.by_row:
            return self.value(condition)
        found = self.variable("False", "found")
        with self.innermost([condition], [], "width"):
            self.line(f"{found} |= boolean({self.value(condition)})")
        return found

    def print_element(self, work: Pass) -> None:
        for fold in {_state_key(fold): fold for fold in work.folds}.values():
            self.update_totals(fold)
        self.print_stores(work.stores)

    def print_tall_pass(self, work: Pass, needed: list[Expr]) -> None:
        """Several rows for each turn of the vectorised loop, and then those that are left over."""
        whole = f"({self.size(0)} & -{ROWS_AT_ONCE})"
        with (
            self.loop("first", 0, f"0, {whole}, {ROWS_AT_ONCE}"),
            self.hinted("i", "width", *self.variant.hints),
            self.loop("r0", 0, str(ROWS_AT_ONCE), "unrolled"),
            self.addressed(needed, []),
        ):
            self.inside = True
            self.print_element(work)
        with self.loop("r0", 0, f"{whole}, {self.size(0)}"), self.innermost(needed, [], "width"):
            self.print_element(work)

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
                is_widened &= not (self.variant.is_brief and fold is rows.SUM and "fma" in arg.ops)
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
        if fold in (rows.MAX, rows.MIN) and values[0].op == "where" and self.variant.by_row:
            self.hide_infinities(values[0].args)
        is_sum = fold in (rows.SUM, rows.PRODUCT) and step.dtype.is_floating_point
        if is_sum and step.op == "fold" and self.variant.by_row and not self.variant.window_strides:
            combined = [node(f"{fold.name}_any_order", totals[0].dtype, *totals, *values)]
        else:
            combined = list(fold.combine(totals, values))
        results = [self.value(value) for value in rewrite(combined, expand_elementary)]
        self.line(f"{', '.join(self.names[total] for total in totals)} = {', '.join(results)}")
        return results

    def hide_infinities(self, choices: Sequence[Expr]) -> None:
        """LLVM makes `max(total, where(c, x, -inf))` a choice, which it then cannot vectorise."""
        for each in choices:
            if each.op == "constant" and abs(each.detail) == math.inf:
                name, type = f"limit{len(self.prologue)}", type_name(each.dtype)
                self.prologue[name] = f"{type}(where(axes[0] == -1, 0.0, {each.detail}))"
                self.names[each] = name

    def print_stores(self, stores: list[Store]) -> None:
        # Everything is read before anything is written, because an output may be an input too.
        values = [self.value(store.value) for store in stores]
        offsets = [[self.value(root) for root in roots(store)[1:]] for store in stores]
        for store, value, offset in zip(stores, values, offsets, strict=True):
            self.line(f"{self.element(store.slot, store.part, offset)} = {value}")

    @contextmanager
    def hinted(self, variable: str, count: str, *hints: str) -> Iterator[None]:
        with self.block(f"for {variable} in range({count})"):
            yield
            if hints:
                self.line(f'hint("{" ".join(hints)}")')

    @contextmanager
    def loop(self, variable: str, axis: int, count: str, *hints: str) -> Iterator[None]:
        """A loop that moves the addresses along."""
        is_in_window = self.variant.window_strides and axis < self.column_axis
        with self.hinted(variable, count, *(["unrolled"] if is_in_window else hints)):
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
        hints = ["unrolled"] if self.variant.window_strides else [*self.variant.hints]
        pending = steps(values, stop=self.names.__contains__)
        if self.variant.is_long and sum(step.op == "fma" for step in pending) >= _POLYNOMIAL:
            hints.append("wide")
        with self.addressed(values, stores), self.hinted("i", count, *hints):
            self.inside = True
            yield

    @contextmanager
    def addressed(self, values: list[Expr], stores: list[Store]) -> Iterator[None]:
        """Work out addresses, and loads that stay put, ahead of the steps that depend on `i`."""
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
        yield
        self.inside, self.names = False, outside

    def leaf(self, step: Expr, args: list[str]) -> str:
        if step.op == "running":
            return self.running(step)
        slot, part = step.detail
        source, type, _ = self.body.slots[slot]
        if source is Source.MEMORY:
            return self.element(slot, part, args)
        if source is Source.COUNTER:
            return f"{f'p{slot}' if self.inside else self.start_of(slot)} + {self.index(slot)}"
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
        index = " + ".join([self.index(slot), *offset])
        if self.body.slots[slot].parts == 2:
            index = f"2 * ({index}) + {part}"
        return f"{f'p{slot}' if self.inside else self.start_of(slot)}[{index}]"

    def index(self, slot: int) -> str:
        """How many elements past `start_of` a slot is. LLVM can follow this, but not addresses."""
        loops = [("i", self.inner_axis, self.variant.inner_strides)] if self.inside else []
        if self.variant.window_strides:
            loops.append(("column", self.column_axis, self.variant.window_strides))
        terms = []
        for variable, axis, strides in loops:
            step = strides[slot]
            if step is None:
                name = f"step{slot}_{axis}"
                # LLVM would vectorise a plain variable's loop only for the case that it is 1.
                stride = f"{self.stride(slot, axis)} // {self.body.slots[slot].step}"
                self.prologue[name] = f"max({stride}, {-(1 << 48)})"
                terms.append(f"{variable} * {name}")
            elif step:
                terms.append(variable if step == 1 else f"{variable} * {step}")
        return " + ".join(terms) or "0"

    def start_of(self, slot: int) -> str:
        """Where a slot has got to in the open loops."""
        terms = [f"{variable} * {self.stride(slot, axis)}" for variable, axis in self.open]
        self.prologue[f"start{slot}"] = f"operands[{slot}]"
        address = " + ".join([f"start{slot}", *terms])
        source, type, _ = self.body.slots[slot]
        return f"pointer({address}, {type.name})" if source is Source.MEMORY else address

    def stride(self, slot: int, axis: int) -> str:
        """Read once, at the top: for all that LLVM knows, any store might change `axes`."""
        self.prologue[f"stride{slot}_{axis}"] = f"axes[{self.entry(axis) + 1 + slot}]"
        return f"stride{slot}_{axis}"

    def size(self, axis: int) -> str:
        fixed = self.variant.reduced_sizes[axis]
        return f"axes[{self.entry(axis)}]" if fixed is None else str(fixed)

    def entry(self, axis: int) -> int:
        return axis * (len(self.body.slots) + 1)


def _as_float(word: str) -> str:
    return f"reinterpret({word}, float64)"


def _state_key(step: Expr) -> tuple[object, ...]:
    """The parts of one fold share their running totals."""
    return (step.op, step.detail[0], *map(id, step.args))
