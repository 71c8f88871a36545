"""How a random tensor is filled: a *source* gives raw numbers, and a formula shapes each one.

On the CPU the raw numbers come one after another from the generator's twister. A GPU computes each
from a key and the element's index, in the kernel of the formula.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from ctypes import addressof
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, TensorData, allocate, allocators, new
from workbench.core.execution import (
    Signature,
    converted,
    copy_launches,
    copy_values,
    duplicate,
    launch,
    prepared,
    signatures,
    stored_dtype,
)
from workbench.core.generator import Generator, default_generator
from workbench.core.op import routine
from workbench.core.primitive import Mutation
from workbench.kernels import noise, recording
from workbench.kernels.backend import Launch
from workbench.kernels.expression import Expr, cast, operand
from workbench.kernels.faults import fault_error
from workbench.kernels.program import Output, Program
from workbench.kernels.storage import Storage
from workbench.kernels.twister_state import TwisterState
from workbench.modes import on_ops
from workbench.ops.tensors.copies import zero_gradient
from workbench.spec import dtypes, shapes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU, META
from workbench.spec.dtypes import float32, float64, int32, int64
from workbench.spec.spec import Spec, describe, spec_like
from workbench.spec.strides import contiguous_format, preserve_format


@dataclass(frozen=True, eq=False)  # Plans are found by it, and its identity is quick to hash.
class Source:
    name: str  # That of its routine in kernels/cpu/twister.py.
    dtype: dtypes.dtype
    # The same kind of number on a GPU, from the key and the source's parameters.
    keyed: Callable[..., Expr]
    # How many words some count of elements takes, unless that depends on tensors' values.
    words: Callable[[int], int] | None
    # It takes this many of a draw's parameters, from the front.
    parameters: int = 0


def _float32_normal(key: Expr) -> Expr:
    return noise.normal(key, float32)


def _with_tail(count: int) -> int:
    return count + 16 * bool(count % 16)


WORDS = Source("words", int32, lambda key: cast(noise.bits(key), int32), lambda n: n)
PAIRS = Source("pairs", int64, noise.bits, lambda n: 2 * n)
WORDS_BELOW = Source("words_below", int64, noise.below, lambda n: n, 1)
PAIRS_BELOW = Source("pairs_below", int64, noise.below, lambda n: 2 * n, 1)
# A GPU has no such source: it sorts these keys.
PERMUTATION = Source("permutation", int64, noise.bits, lambda n: n - 1)
LONG_PERMUTATION = Source("long_permutation", int64, noise.bits, lambda n: 2 * n)
# Standard normal numbers: one by one, or 16 at a time.
NORMALS = Source("normals", float64, noise.normal, lambda n: 0)
FLOAT64_NORMALS = Source("float64_normals", float64, noise.normal, lambda n: 2 * _with_tail(n))
FLOAT32_NORMALS = Source("float32_normals", float32, _float32_normal, _with_tail)
HALF_NORMALS = Source("half_normals", float32, _float32_normal, lambda n: 16 * math.ceil(n / 16))
# Only the CPU has this one. Its parameter is the concentration.
LOG_GAMMAS = Source("log_gamma", float64, lambda key, _: cast(math.nan, float64), None, 1)

# Takes a raw number, the dtype to fill and the draw's parameters; gives an element.
Formula = Callable[..., Expr]


def as_it_is(raw: Expr, type: dtypes.dtype, *parameters: Expr) -> Expr:
    return raw


@plan_cache
def _program(
    formula: Formula, source: Source, is_keyed: bool, type: dtypes.dtype, *given: dtypes.dtype
) -> Program:
    inputs = (int64 if is_keyed else source.dtype, *given)
    first, *values = (operand(index, each) for index, each in enumerate(inputs))
    raw = source.keyed(first, *values[: source.parameters]) if is_keyed else first
    name = source.name if formula is as_it_is else formula.__name__.removeprefix("_cpu").lstrip("_")
    return Program(name, inputs, (Output(formula(raw, type, *values), type),))


_MOST_SPARE_BYTES = 2048


class Plan:
    def __init__(self, key: tuple[Source, Formula, Spec, tuple[Signature, ...]]) -> None:
        source, formula, spec, given = key
        self.source, self.is_keyed = source, spec.device is not CPU or not spec.numel
        types = map(stored_dtype, given)
        self.program = program = _program(formula, source, self.is_keyed, spec.dtype, *types)
        self.draft = spec.with_shape(spec.shape) if program.can_fail else None
        # Elements take their turns in the order of the target's memory.
        self.raw = spec_like(spec, source.dtype, spec.device, preserve_format)
        first = int if self.is_keyed else self.raw
        self.kernel = prepared(program, spec.shape, first, *given, self.draft or spec)
        self.given, self.allocate_raw = given, allocators[self.raw]
        self.spec, self.allocate, self.taken = spec, allocators[spec], source.parameters
        # The formula may overwrite the raw numbers, if they take just the room of the elements.
        self.is_in_place = self.raw.strides == spec.strides and self.raw.nbytes == spec.nbytes
        self.is_finished = self.is_in_place and formula is as_it_is and source.dtype is spec.dtype
        # A source that reads one tensor finds it, converted, where it is about to write.
        reads_one = source.words is None and source.parameters == 1
        self.is_direct = not self.is_keyed and (source.words is not None or reads_one)
        self.convert = copy_launches[given[0], self.raw] if self.is_direct and reads_one else None
        # Memory for a few raw numbers is kept. A thread takes it out for as long as it needs it.
        self.spare: deque[Storage] = deque(maxlen=int(self.raw.nbytes <= _MOST_SPARE_BYTES))

    # These two are the draw when no mode is watching. A small one spends most of its time in
    # Python, so they do without helpers.

    def new(self, generator: Generator | None, words: tuple[Any, ...]) -> Tensor:
        result = new(TensorData.public_class)
        result._storage = storage = self.allocate()
        result._address, result._spec = storage.address, self.spec
        result._node = result._base = result._grad = result._leaf = None
        self.run(storage.address, generator, words)
        return result

    def run(self, address: int, generator: Generator | None, words: tuple[Any, ...]) -> None:
        raw, scratch = address, None
        if not self.is_in_place:
            try:
                scratch = self.spare.pop()
            except IndexError:
                scratch = self.allocate_raw()
            raw = scratch.address
        state = addressof((generator or default_generator)._twister)
        if not self.taken:
            self.fill.run(state, raw)
        elif self.convert is None:
            self.fill.run(state, raw, words[0])
        else:
            self.convert.run(words[0], raw)
            self.fill.run(state, raw, raw)
        if self.is_finished:
            return
        if len(words) == 1:
            status = self.kernel.run(raw, words[0], address)
        else:
            status = self.kernel.run(raw, *words, address)
        if scratch is not None:
            self.spare.append(scratch)
        if status:
            raise self.failure(status)

    def failure(self, status: int) -> Exception:
        return fault_error(status, f"{self.program.name} of {describe(self.given)}")

    # The back end is imported when first used, like any other.

    @cached_property
    def fill(self) -> Launch:
        from workbench.kernels.cpu import random_stream

        return random_stream.draw(self.source.name, self.raw.numel, self.source.parameters)

    @cached_property
    def in_two_steps(self) -> tuple[Callable[..., int], Launch]:
        from workbench.kernels.cpu import random_stream

        source, count = self.source, self.raw.numel
        assert source.words is not None
        reserve = random_stream.reserve(source.words(count), count * (source is NORMALS))
        return reserve, random_stream.reserved_draw(source.name, count, source.parameters)


_plans: PlanTable[Plan] = PlanTable(Plan)


class _Turn:
    """A recorded draw's place in the stream. It takes that at once, and its kernel runs later."""

    def __init__(self, twister: TwisterState, reserve: Callable[..., int]) -> None:
        self.twister, self.reserve = twister, reserve

    def take(self) -> list[TwisterState]:
        self.before = before = TwisterState()
        self.reserve(self.twister, before)
        return [before]

    def give_back(self) -> None:
        self.twister.assign(self.before)


def _raw_numbers(plan: Plan, twister: TwisterState, given: Sequence[Any]) -> Tensor:
    if plan.source.words is None:
        # Nobody can know where the next draw starts until this one has been made.
        given = [converted(each, plan.raw) for each in given]
        for each in given:
            recording.before_access(each._storage)
        with recording.recording_with(None) if on_ops else nullcontext():
            raw = allocate(plan.raw)
            launch(plan.fill, addressof(twister), raw, *given)
        return raw
    raw, recorder = allocate(plan.raw), recording.current()
    if recorder is None:
        plan.fill.run(addressof(twister), raw._address, *given)
    else:
        reserve, fill = plan.in_two_steps
        turn = _Turn(twister, reserve)
        launch(fill, *recorder.each_call(turn.take, turn.give_back), raw, *given)
    return raw


def _key(spec: Spec, generator: Generator) -> int:
    if spec.device is META or not spec.numel:
        return 0
    if (recorder := recording.current()) is None:
        return generator._next_key()
    return recorder.each_call(lambda: [generator._next_key()], generator._take_back)[0]  # type: ignore[no-any-return]


def direct_plan(spec: Spec, source: Source, formula: Formula, *given: Signature) -> Plan | None:
    """For a factory to keep: what `fill` would run if no mode were watching."""
    plan = _plans[source, formula, spec, given]
    return plan if plan.is_direct else None


def plans_by_parameter(way: Callable[[Spec], tuple[Source, Formula]]) -> PlanTable[Plan | None]:
    """Direct plans, by its spec, for a new tensor with a sample for each element of another."""

    def plan(given: Spec) -> Plan | None:
        spec = spec_like(given, given.dtype, given.device, contiguous_format)
        return direct_plan(spec, *way(given), given) if given.dtype.is_floating_point else None

    return PlanTable(plan)


def fill(
    target: Tensor,
    source: Source,
    formula: Formula,
    generator: Generator | None,
    parameters: Sequence[Operand],
) -> Tensor:
    """`draw` for a new tensor, which needs no checks before a write."""
    if on_ops or not (plan := direct_plan(target._spec, source, formula, *signatures(parameters))):
        _fill(target, source, formula, generator, parameters)
    else:
        words = [each._address if isinstance(each, Tensor) else each for each in parameters]
        plan.run(target._address, generator, tuple(words))
    return target


@routine("draw")
def _fill(
    target: Tensor,
    source: Source,
    formula: Formula,
    generator: Generator | None,
    parameters: Sequence[Operand],
) -> None:
    plan = _plans[source, formula, target._spec, signatures(parameters)]
    generator = generator or default_generator
    first: Operand
    if plan.is_keyed:
        first = _key(target._spec, generator)
    else:
        first = _raw_numbers(plan, generator._twister, parameters[: source.parameters])
    draft = target if plan.draft is None else allocate(plan.draft)
    if status := launch(plan.kernel, first, *parameters, draft):
        raise plan.failure(status)
    if draft is not target:
        copy_values(target, draft)


def _plan_for_numbers(key: tuple[Source, Formula, Spec, int, type, type]) -> Plan | None:
    """The direct plan, if it reads no tensor and cannot fail, so that it may overwrite any."""
    source, formula, spec, count, *given = key
    plan = direct_plan(spec, source, formula, *given[:count]) if {*given} <= {int, float} else None
    return plan if plan and plan.draft is None else None


_plans_for_numbers: PlanTable[Plan | None] = PlanTable(_plan_for_numbers)
DRAW = Mutation("random", _fill, target=zero_gradient)


def draw(
    target: Tensor,
    source: Source,
    formula: Formula,
    generator: Generator | None,
    *parameters: Operand,
) -> Tensor:
    """Fill `target` with samples, by one or two parameters. Tensors must broadcast to it."""
    if not (on_ops or target._node) and target._base is None:
        first, last = type(parameters[0]), type(parameters[-1])
        if plan := _plans_for_numbers[source, formula, target._spec, len(parameters), first, last]:
            mutation.check_writable(target, "random_")
            plan.run(target._address, generator, parameters)
            mutation.finish_write(target, None)
            return target
    safe = list(parameters)
    for index, each in enumerate(parameters):
        if not isinstance(each, Tensor):
            continue
        if not shapes.can_expand(each._spec.shape, target._spec.shape):
            raise RuntimeError(f"{each._spec} does not broadcast to {target._spec}")
        if mutation.shares_memory(each, target):
            safe[index] = duplicate(each)
    return DRAW.in_place(target, source, formula, generator, safe)


def bits_for(type: dtypes.dtype) -> Source:
    """What `noise.fraction` needs to make a uniform number of this precision."""
    return PAIRS if type is float64 else WORDS
