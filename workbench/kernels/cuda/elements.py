"""The part of a kernel that deals with single elements: finding, loading and storing them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from enum import Enum
from typing import NamedTuple

from workbench.kernels import rows
from workbench.kernels.cuda.gpu import Kernel, Parameter
from workbench.kernels.expression import Expr, steps
from workbench.kernels.lowering import Body, Source, Store, roots
from workbench.kernels.printer import Printer, type_name
from workbench.spec import dtypes


class Team(Enum):
    """Which threads of a block share a row. Neighbours along x must read neighbouring memory."""

    ALONE = "each thread has a row to itself"
    X = "along x, for rows that run along memory, as in `x.sum(-1)`"
    Y = "along y, for rows that run across memory, as in `x.sum(0)`"


class Variant(NamedTuple):
    """What a kernel assumes about its loops. All other sizes and strides arrive at run time."""

    kept_axes: int
    reduced_axes: int
    # Each slot's stride along the first kept and the first reduced axis, if it is 0 or 1.
    kept_strides: tuple[int | None, ...]
    reduced_strides: tuple[int | None, ...]
    # Whether indices need 64 bits, which a GPU handles in two halves.
    is_wide: bool
    # How many elements a thread loads before it uses any, so that their waits overlap.
    unroll: int
    team: Team = Team.ALONE
    # Whether those elements are neighbours. Otherwise, neighbouring threads' elements are.
    has_vectors: bool = False
    warp: int = 1


class ElementPrinter(Printer):
    """Axes come in two groups, `kept` and `reduced`. A place is one flat index into each."""

    def __init__(self, body: Body, variant: Variant) -> None:
        super().__init__()
        self.body, self.variant = body, variant
        self.index = "index64" if variant.is_wide else "index32"
        self.can_fail = any(step.op == "require" for step in body.steps)
        # The parameters that stay the same from launch to launch.
        self.constants: dict[str, Parameter] = {}
        # For each group, the variables that hold the current place along each of its axes.
        self.place: dict[str, list[str]] = {}
        # While a vector's elements are being printed: the values so far, for each vector to store.
        self.vector_stores: dict[Store, list[str]] = {}

    def constant(self, name: str, type: str = "") -> str:
        self.constants[name] = Parameter(name, type or self.index.replace("index", "int"))
        return name

    def finish(self, *extra: Parameter) -> Kernel:
        slots = [
            Parameter(f"p{index}", slot.dtype.name, slot.source is Source.MEMORY)
            for index, slot in enumerate(self.body.slots)
        ]
        parameters = (*slots, *extra, *self.constants.values())
        signature = f"kernel({', '.join(each.name for each in parameters)})"
        return Kernel(self.source(signature, []), parameters)

    def move_to(self, group: str, flat: str) -> None:
        """Split a flat index into one for each axis."""
        axes = self.variant.kept_axes if group == "kept" else self.variant.reduced_axes
        along = []
        for axis in range(axes - 1):
            size = self.constant(f"{group}{axis}_size")
            if self.variant.is_wide:
                rest = self.variable(f"quotient({flat}, {size})", "i")
            else:
                magic = self.constant(f"{group}{axis}_magic", "uint32")
                shift = self.constant(f"{group}{axis}_shift")
                rest = self.variable(f"divide({flat}, {magic}, {shift})", "i")
            along.append(self.variable(f"{self.index}({flat} - {rest} * {size})", "i"))
            flat = rest
        self.place = {**self.place, group: [*along, flat]}

    def walk(
        self, group: str, start: str, lane: str, stop: str, step: str, needed: Sequence[Expr]
    ) -> Iterator[None]:
        """Print a loop. The caller prints its body each time that this yields."""
        outer, unroll = self.place, self.variant.unroll
        first = f"{unroll} * ({lane})" if self.variant.has_vectors else lane
        flat = self.variable(f"{self.index}({start} + {first})", "i")
        with self.block(f"while {flat} < {stop}"):
            pending = steps(needed, stop=self.names.__contains__)
            loads = [each for each in pending if each.op == "load" and not each.args]
            if self.variant.has_vectors:
                yield from self.vector_turns(group, flat, loads)
            else:
                yield from self.strided_turns(group, flat, stop, step, loads)
            advance = step if unroll == 1 else f"{unroll} * {step}"
            self.line(f"{flat} = {self.index}({flat} + {advance})")
        self.place = outer

    def strided_turns(
        self, group: str, flat: str, stop: str, step: str, loads: Sequence[Expr]
    ) -> Iterator[None]:
        known, turns = self.names, []
        for turn in range(self.variant.unroll):
            self.names, ahead, inside = dict(known), flat, ""
            if turn:  # Past the end, load the first turn's element again and do not use it.
                ahead = self.variable(f"{self.index}({flat} + {turn} * {step})", "i")
                inside = self.variable(f"{ahead} < {stop}")
                ahead = self.variable(f"where({inside}, {ahead}, {flat})", "i")
            self.move_to(group, ahead)
            for load in loads:
                self.value(load)
            turns.append((inside, self.names, self.place))
        for inside, names, place in turns:
            self.names, self.place = names, place
            with self.block(f"if {inside}") if inside else nullcontext():
                yield

    def vector_turns(self, group: str, flat: str, loads: Sequence[Expr]) -> Iterator[None]:
        """The first axis is a whole number of vectors long, so none reaches past its end."""
        self.move_to(group, flat)
        strides = self.variant.kept_strides if group == "kept" else self.variant.reduced_strides
        starts = {
            slot: self.offset(slot)
            for slot in self.body.memory_slots
            if strides[slot] == 1 and self.body.slots[slot].parts == 1
        }
        vectors = {
            load: self.variable(f"load_vector(p{slot}, {starts[slot]})")
            for load in loads
            if (slot := load.detail[0]) in starts
        }
        self.vector_stores = {
            store: [] for store in self.body.stores if store.slot in starts and store.offset is None
        }
        known, place, (along, *others) = self.names, self.place, self.place[group]
        for turn in range(self.variant.unroll):
            self.names = known | {
                load: self.variable(f"{type_name(load.dtype)}({vector}[{turn}])")
                for load, vector in vectors.items()
            }
            ahead = self.variable(f"{self.index}({along} + {turn})", "i")
            self.place = {**place, group: [ahead, *others]}
            yield
        for store, values in self.vector_stores.items():
            if values:  # A store may belong to another pass.
                slot = store.slot
                self.line(f"store_vector(p{slot}, {starts[slot]}, ({', '.join(values)}))")
        self.vector_stores = {}

    def offset(self, slot: int) -> str:
        """How many elements a slot has moved on, at the current place."""
        terms = []
        for group, along in self.place.items():
            known = self.variant.kept_strides if group == "kept" else self.variant.reduced_strides
            for axis, variable in enumerate(along):
                if axis or known[slot] is None:
                    terms.append(f"{variable} * {self.constant(f'{group}{axis}_stride{slot}')}")
                elif known[slot]:
                    terms.append(variable)
        if not terms or (len(terms) == 1 and terms[0].isidentifier()):
            return terms[0] if terms else "0"
        return f"{self.index}({' + '.join(terms)})"

    def position(self, slot: int, part: int, further: Sequence[str]) -> str:
        """The subscript of one part of an element, `further` on for a gather or a scatter."""
        position = " + ".join([self.offset(slot), *further])
        return f"2 * ({position}) + {part}" if self.body.slots[slot].parts == 2 else position

    def leaf(self, step: Expr, args: list[str]) -> str:
        slot, part = step.detail
        source = self.body.slots[slot].source
        if source is Source.VALUE:
            return f"p{slot}"
        if source is Source.COUNTER:
            return f"int64(p{slot} + {self.offset(slot)})"
        return f"{type_name(step.dtype)}(p{slot}[{self.position(slot, part, args)}])"

    def print_stores(self, stores: Sequence[Store]) -> None:
        # Everything is read before anything is written, because an output may be an input too.
        waiting: set[Expr] = set()
        needed = [root for store in stores for root in roots(store)]
        for step in list(steps(needed, stop=self.names.__contains__)):
            if step.op == "previous" or not waiting.isdisjoint(step.args):
                waiting.add(step)
            else:
                self.value(step)
        for store in stores:
            further = [self.value(root) for root in roots(store)[1:]]
            position = self.position(store.slot, store.part, further)
            if store.value in waiting:
                size = store.value.dtype.itemsize
                address = self.variable(f"address_of(p{store.slot}) + {size} * ({position})", "at")
                self.print_atomic_update(store, address)
            elif store in self.vector_stores:
                self.vector_stores[store].append(self.value(store.value))
            else:
                self.line(f"p{store.slot}[{position}] = {self.value(store.value)}")

    def print_atomic_update(self, store: Store, address: str) -> None:
        """Combine a value with what is in memory, while other threads may be doing the same."""
        value, type = store.value, store.value.dtype
        if store.combine is rows.SUM and type.itemsize >= 4:
            self.line(f"atomic_add({address}, {self.value(value.args[1])})")
            return
        # Try until nobody got in between. A narrow value changes as part of the word it is in.
        word = "int64" if type is dtypes.int64 or type is dtypes.float64 else "int32"
        if type.itemsize < 4:
            shift = self.variable(f"8 * ({address} & 3)")
            address = self.variable(f"{address} & -4", "at")
        found = self.variable(f"{word}(pointer({address}, {word})[0])")
        with self.block("while True"):
            expected = self.variable(found)
            if type.itemsize < 4:
                old = self.variable(f"{type.name}({expected} >> {shift})")
            else:
                old = self.variable(f"reinterpret({expected}, {type.name})")
            self.names.update({step: old for step in steps([value]) if step.op == "previous"})
            if type.itemsize < 4:
                changed = f"int64({old} ^ {self.value(value)}) & {(1 << 8 * type.itemsize) - 1}"
                new = f"int32({expected} ^ (({changed}) << {shift}))"
            else:
                new = f"reinterpret({self.value(value)}, {word})"
            self.line(f"{found} = compare_and_swap({address}, {expected}, {new})")
            with self.block(f"if {found} == {expected}"):
                self.line("break")

    def print_report(self, condition: str) -> None:
        """Record a fault, unless an earlier one is still waiting to be raised."""
        word, tag = self.constant("fault_word", "int64"), self.constant("fault_tag", "int32")
        with self.block(f"if {condition}"):
            self.line(f"compare_and_swap({word}, int32(0), int32({tag} | status))")


def pointwise_kernel(body: Body, variant: Variant) -> Kernel:
    """Each thread starts at its own element, and leaps by the number of threads in the grid."""
    printer = ElementPrinter(body, variant)
    if printer.can_fail:
        printer.line("status = 0")
    printer.line(f"threads = {printer.index}(cuda.gridDim.x * cuda.blockDim.x)")
    first = "cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x"
    needed = [root for store in body.stores for root in roots(store)]
    for _ in printer.walk("kept", "0", first, printer.constant("kept_count"), "threads", needed):
        printer.print_stores(body.stores)
    if printer.can_fail:
        printer.print_report("status != 0")
    return printer.finish()
