"""Print kernels for row programs: reductions, softmax, norms and scans.

A team of threads takes a row. Each thread folds every `lanes`-th element, and the team combines
its totals, halving their number at each step. Within a warp, threads *shuffle* them straight from
one's registers to another's. Beyond that they go through shared memory.

A few long rows would leave most of the GPU idle, so then each row is split among several blocks.
Blocks cannot wait for each other, so the program becomes a series of kernels, its stages. Each
leaves partial totals in scratch memory, and the later ones start by combining them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from workbench.kernels import rows
from workbench.kernels.cuda.elements import ElementPrinter, Team, Variant
from workbench.kernels.cuda.gpu import MAX_THREADS, WARP, Kernel, Parameter
from workbench.kernels.cuda.rewrites import spell_out
from workbench.kernels.expression import Expr, constant, node, rewrite, steps
from workbench.kernels.lowering import Body, Pass, roots, schedule
from workbench.kernels.printer import type_name
from workbench.spec import dtypes

# For each fold or running fold, the source of each part of its state.
States: TypeAlias = dict[Expr, list[str]]


class Stage(NamedTuple):
    """The pass that one kernel makes. One past the last pass stands for the per-row stores."""

    number: int
    # A scan needs to know the totals of the earlier splits, so it is run once just for those.
    is_preview: bool = False


def _whole_states(parts: Iterable[Expr]) -> list[Expr]:
    """Each fold once, as its first part."""
    firsts = (
        node(
            part.op, part.args[0].dtype, *part.args, detail=(part.detail[0], 0), varies=part.varies
        )
        for part in parts
    )
    return list(dict.fromkeys(firsts))


def _needed(work: Pass) -> list[Expr]:
    folded = [arg for fold in work.folds for arg in fold.args]
    return folded + [root for store in work.stores for root in roots(store)]


def _scans(values: Iterable[Expr]) -> list[Expr]:
    inside = steps(values, stop=lambda step: step.op == "fold")
    return _whole_states(step for step in inside if step.op == "running")


def can_split(body: Body) -> bool:
    """False for a scan of a scan, whose preview would need a preview."""
    return not any(_scans(step.args) for step in body.steps if step.op == "running")


def stages(body: Body) -> list[Stage]:
    found, passes = [], schedule(body)
    for number, work in enumerate(passes):
        found += [Stage(number, True), Stage(number)] if _scans(_needed(work)) else [Stage(number)]
    return found + [Stage(len(passes))] * any(store.per_row for store in body.stores)


def scratch_parts(body: Body) -> list[tuple[Expr, int]]:
    """The partial totals that a split leaves. Each takes eight bytes."""
    folds = _whole_states(step for step in body.steps if step.op in ("fold", "running"))
    return [(fold, part) for fold in folds for part in range(len(fold.args))]


def row_kernel(body: Body, variant: Variant, stage: Stage | None) -> Kernel:
    """The whole program, or one stage of it."""
    return _TeamPrinter(body, variant, stage).print()


class _TeamPrinter(ElementPrinter):
    def __init__(self, body: Body, variant: Variant, stage: Stage | None) -> None:
        super().__init__(body, variant)
        self.stage = stage
        self.is_alone = variant.team is Team.ALONE
        self.arrays: dict[str, str] = {}

    def print(self) -> Kernel:
        self.print_geometry()
        count = self.constant("kept_count")
        # Whole blocks go round this loop together, because every thread must reach each barrier.
        with self.block(f"while first_row < {count}"):
            self.line(f"live = first_row + team < {count}")
            self.line(f"row = {self.index}(where(live, first_row + team, {count} - 1))")
            if self.can_fail:
                self.line("status = 0")
            self.move_to("kept", "row")
            self.print_passes()
            if self.can_fail:
                self.print_report("live and status != 0")
            self.line(f"first_row = {self.index}(first_row + cuda.gridDim.x * teams)")
        self.lines[:0] = [f"    {name} = {array}" for name, array in self.arrays.items()]
        return self.finish(*[Parameter("scratch", "int64")] * (self.stage is not None))

    def print_geometry(self) -> None:
        along, across = "xy" if self.variant.team is Team.X else "yx"
        self.line(f"team, teams = cuda.threadIdx.{across}, cuda.blockDim.{across}")
        if self.is_alone:
            self.line("lane, lanes = 0, 1")
        else:
            self.line(f"lane, lanes = cuda.threadIdx.{along}, cuda.blockDim.{along}")
            self.line("thread = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x")
            self.line(f"gap = {'1' if along == 'x' else 'teams'}")
        length = self.constant("reduced_count")
        if self.stage is None:
            self.line(f"start, stop = 0, {length}")
        else:
            chunk = self.constant("chunk")
            self.line(f"split, start = cuda.blockIdx.y, {self.index}(cuda.blockIdx.y * {chunk})")
            self.line(
                f"stop = where(start + {chunk} < {length}, {self.index}(start + {chunk}), {length})"
            )
        self.line(f"first_row = {self.index}(cuda.blockIdx.x * teams)")

    def print_passes(self) -> None:
        passes = schedule(self.body)
        for number, work in enumerate(passes):
            totals = self.start(_whole_states(work.folds))
            if self.stage is not None and number < self.stage.number:
                self.add_partials(totals, "lane", self.constant("splits"), "lanes")
            elif scans := _scans(_needed(work)):
                self.print_scan_pass(work, totals, scans)
            else:
                self.print_pass(work, totals)
            if self.stage == Stage(number, is_preview=True):
                return
            self.combine_across_team(totals)
            if self.stage == Stage(number):
                self.save_partials(totals)
                return
            self.publish(totals)
        if per_row := [store for store in self.body.stores if store.per_row]:
            # A teammate may yet have to read what is about to be overwritten.
            if not self.is_alone:
                self.line("cuda.syncthreads()")
            with self.block("if live and lane == 0"):
                self.print_stores(per_row)

    def print_pass(self, work: Pass, totals: States) -> None:
        self.keep_row_values(_needed(work))
        condition = None if work.stores else rows.condition_of(work.folds)
        with self.block("if live" if condition is None else f"if live and {self.value(condition)}"):
            for _ in self.walk("reduced", "start", "lane", "stop", "lanes", _needed(work)):
                self.add_element(totals)
                self.print_stores(work.stores)

    def print_scan_pass(self, work: Pass, totals: States, scans: list[Expr]) -> None:
        """The team advances a tile at a time, carrying the total of the tiles behind it."""
        is_preview = self.stage is not None and self.stage.is_preview
        self.keep_row_values(_needed(work))
        carries, outer = self.start(scans), self.place
        if self.stage is not None and not is_preview:
            self.add_partials(carries, "0", "split", "1")
        tile = self.variable(f"{self.index}(start)", "i")
        with self.block(f"while {tile} < stop"):
            inside = self.variable(f"{tile} + lane < stop")
            chosen = f"{self.index}(where({inside}, {tile} + lane, {tile}))"
            self.move_to("reduced", self.variable(chosen, "i"))
            for scan, carry in carries.items():
                self.publish({scan: self.scan_tile(scan, carry)})
            if not is_preview:
                with self.block(f"if live and {inside}"):
                    self.add_element(totals)
                    self.print_stores(work.stores)
            self.line(f"{tile} = {self.index}({tile} + lanes)")
        self.place = outer
        if is_preview:
            self.save_partials(carries)

    def scan_tile(self, scan: Expr, carry: list[str]) -> list[str]:
        """Hillis and Steele's scan: each step doubles the stretch that a thread's value covers."""
        mine = [self.variable(self.value(arg), "total") for arg in scan.args]
        last = mine
        if not self.is_alone:
            (arrays,) = self.shared([scan]).values()
            self.assign(_at(arrays, "thread"), mine)
            self.line("cuda.syncthreads()")
            distance = self.variable("1", "distance")
            with self.block(f"while {distance} < lanes"):
                with self.block(f"if lane >= {distance}"):
                    behind = _at(arrays, f"thread - {distance} * gap")
                    self.assign(mine, self.combined(scan, behind, mine))
                self.line("cuda.syncthreads()")
                self.assign(_at(arrays, "thread"), mine)
                self.line("cuda.syncthreads()")
                self.line(f"{distance} *= 2")
            last = _at(arrays, "thread + (lanes - 1 - lane) * gap")
        result = [self.variable(each) for each in self.combined(scan, carry, mine)]
        self.assign(carry, result if self.is_alone else self.combined(scan, carry, last))
        if not self.is_alone:
            self.line("cuda.syncthreads()")
        return result

    def combine_across_team(self, totals: States) -> None:
        """Afterwards every thread of the team holds the totals of them all."""
        if self.is_alone or not totals:
            return
        if self.variant.warp > 1:
            self.combine_by_warps(totals)
            return
        shared = self.shared(totals)
        for fold, total in totals.items():
            self.assign(_at(shared[fold], "thread"), total)
        self.line("cuda.syncthreads()")
        distance = self.variable("lanes >> 1", "distance")
        with self.block(f"while {distance} > 0"):
            with self.block(f"if lane < {distance}"):
                for fold, total in totals.items():
                    ahead = _at(shared[fold], f"thread + {distance} * gap")
                    self.assign(total, self.combined(fold, total, ahead))
                    self.assign(_at(shared[fold], "thread"), total)
            self.line("cuda.syncthreads()")
            self.line(f"{distance} >>= 1")
        for fold, total in totals.items():
            self.assign(total, _at(shared[fold], "thread - lane * gap"))
        self.line("cuda.syncthreads()")

    def combine_by_warps(self, totals: States) -> None:
        shared, warp = self.shared(totals), self.variant.warp
        distance = self.variable(f"min(lanes, {warp}) >> 1", "distance")
        with self.block(f"while {distance} > 0"):
            for fold, total in totals.items():
                other = self.shuffled(fold, total, f"thread ^ {distance}")
                self.assign(total, self.combined(fold, total, other))
            self.line(f"{distance} >>= 1")
        # Each thread has combined in an order of its own, so all take the first one's totals.
        with self.block(f"if lanes <= {warp}"):
            for fold, total in totals.items():
                self.assign(total, self.shuffled(fold, total, "thread - lane"))
        with self.block("else"):
            with self.block(f"if lane & {warp - 1} == 0"):
                for fold, total in totals.items():
                    self.assign(_at(shared[fold], "thread"), total)
            self.line("cuda.syncthreads()")
            for fold, total in totals.items():
                self.assign(total, _at(shared[fold], "thread - lane"))
            distance = self.variable(str(warp), "distance")
            with self.block(f"while {distance} < lanes"):
                for fold, total in totals.items():
                    ahead = _at(shared[fold], f"thread - lane + {distance}")
                    self.assign(total, self.combined(fold, total, ahead))
                self.line(f"{distance} += {warp}")
            self.line("cuda.syncthreads()")

    def shuffled(self, fold: Expr, state: Sequence[str], thread: str) -> list[str]:
        """The state of another thread in this warp. Every thread must ask at once."""
        names, lane = [], f"int32(({thread}) & {WARP - 1})"
        for arg, name in zip(fold.args, state, strict=True):
            type = type_name(arg.dtype)
            word = "int64" if arg.dtype.itemsize == 8 else "int32"
            sent = name if arg.dtype.is_floating_point else f"{word}({name})"
            names.append(self.variable(f"{type}(cuda.shfl_sync(int32(-1), {sent}, {lane}))"))
        return names

    def keep_row_values(self, needed: list[Expr]) -> None:
        """Compute what is the same along a row, such as `1 / total`, once and not per element."""
        for step in list(steps(needed, stop=self.names.__contains__)):
            if step.varies and step not in self.names:
                for arg in step.args:
                    if not arg.varies:
                        self.value(arg)

    def start(self, folds: list[Expr]) -> States:
        return {
            fold: [
                self.variable(self.value(constant(identity, arg.dtype)), "total")
                for arg, identity in zip(
                    fold.args, fold.detail[0].identity(fold.dtype), strict=True
                )
            ]
            for fold in folds
        }

    def publish(self, states: States) -> None:
        for fold, state in states.items():
            combine = fold.detail[0].total if fold.op == "fold" else fold.detail[0].running
            self.names.update({combine(*fold.args, part=n): name for n, name in enumerate(state)})

    def add_element(self, totals: States) -> None:
        for fold, total in totals.items():
            self.assign(total, self.combined(fold, total, [self.value(arg) for arg in fold.args]))

    def add_partials(self, totals: States, first: str, stop: str, step: str) -> None:
        if not totals:
            return
        split = self.variable(f"{self.index}({first})", "i")
        with self.block(f"while {split} < {stop}"):
            for fold, total in totals.items():
                self.assign(total, self.combined(fold, total, self.partials(fold, split)))
            self.line(f"{split} = {self.index}({split} + {step})")

    def save_partials(self, totals: States) -> None:
        for fold, total in totals.items():
            with self.block("if live and lane == 0"):
                values = zip(fold.args, total, strict=True)
                stored = [f"{_stored_type(arg)}({name})" for arg, name in values]
                self.assign(self.partials(fold, "split"), stored)

    def partials(self, fold: Expr, split: str) -> list[str]:
        """Scratch memory is indexed by part, then by split, then by row."""
        parts, size = scratch_parts(self.body), f"8 * {self.constant('splits')} * kept_count"
        numbers = {(id(each), part): number for number, (each, part) in enumerate(parts)}
        return [
            f"pointer(scratch + {numbers[id(fold), part]} * {size}, {_stored_type(arg)})"
            f"[{split} * kept_count + row]"
            for part, arg in enumerate(fold.args)
        ]

    def shared(self, folds: Iterable[Expr]) -> States:
        """An array in shared memory for each part of each state. Later passes use them again."""
        names: States = {}
        used = 0
        for fold in folds:
            names[fold] = []
            for type in (type_name(arg.dtype) for arg in fold.args):
                names[fold].append(name := f"shared{used}_{type}")
                self.arrays[name] = f"cuda.shared.array({MAX_THREADS}, {type})"
                used += 1
        return names

    def combined(self, fold: Expr, earlier: Sequence[str], later: Sequence[str]) -> list[str]:
        """Print the combination of two states, and return the names that hold it."""
        outside, self.names = self.names, {}
        operands: list[list[Expr]] = [[], []]
        for values, texts in zip(operands, (earlier, later), strict=True):
            for arg, text in zip(fold.args, texts, strict=True):
                values.append(node("state", arg.dtype, detail=text, varies=True))
                typed = f"{type_name(arg.dtype)}({text})"
                self.names[values[-1]] = self.variable(typed) if "[" in text else text
        results = rewrite(fold.detail[0].combine(*operands), spell_out)
        names = [self.value(result) for result in results]
        self.names = outside
        return names

    def assign(self, targets: Sequence[str], values: Sequence[str]) -> None:
        self.line(f"{', '.join(targets)} = {', '.join(values)}")


def _stored_type(value: Expr) -> str:
    """Numba cannot store a boolean through a pointer."""
    return "uint8" if value.dtype is dtypes.bool else value.dtype.name


def _at(arrays: list[str], subscript: str) -> list[str]:
    return [f"{array}[{subscript}]" for array in arrays]
