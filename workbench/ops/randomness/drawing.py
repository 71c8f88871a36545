"""How a random tensor is filled: a *source* gives raw numbers, and a formula shapes each one.

On the CPU the raw numbers come one after another from the generator's twister. A GPU computes each
from a key and the element's index, in the kernel of the formula.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from ctypes import addressof
from functools import cached_property
from typing import Any, NamedTuple

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, allocate, allocators
from workbench.core.execution import (
    Signature,
    converted,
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
from workbench.kernels.twister_state import TwisterState
from workbench.modes import on_ops
from workbench.ops.tensors.copies import zero_gradient
from workbench.spec import dtypes, shapes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU, META
from workbench.spec.dtypes import float32, float64, int32, int64
from workbench.spec.spec import Spec, describe, spec_like
from workbench.spec.strides import preserve_format


class Source(NamedTuple):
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


class _Plan:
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
        self.is_direct = not self.is_keyed and source.words is not None
        # The formula may overwrite the raw numbers, if they take just the room of the elements.
        self.is_in_place = self.raw.strides == spec.strides and self.raw.nbytes == spec.nbytes
        self.is_finished = self.is_in_place and formula is as_it_is and source.dtype is spec.dtype

    def run(self, target: Tensor, generator: Generator | None, *words: Any) -> Tensor:
        """The draw when no mode is watching. A small one spends most of its time in Python."""
        raw = address = target._address
        if not self.is_in_place:
            storage = self.allocate_raw()
            raw = storage.address
        state = addressof((generator or default_generator)._twister)
        self.fill.run(state, raw, *words[: self.source.parameters])
        if not self.is_finished and (status := self.kernel.run(raw, *words, address)):
            raise self.failure(status)
        return target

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


_plans: PlanTable[_Plan] = PlanTable(_Plan)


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


def _raw_numbers(plan: _Plan, twister: TwisterState, given: Sequence[Any]) -> Tensor:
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


def direct_plan(spec: Spec, source: Source, formula: Formula, *given: Signature) -> _Plan | None:
    """For a factory to keep: what `fill` would run if no mode were watching."""
    plan = _plans[source, formula, spec, given]
    return plan if plan.is_direct else None


def fill(
    target: Tensor,
    source: Source,
    formula: Formula,
    generator: Generator | None,
    parameters: Sequence[Operand],
) -> Tensor:
    """`draw` for a new tensor, which needs no checks before a write."""
    if not on_ops:
        given: list[Signature] = []
        words: list[Any] = []
        for each in parameters:
            if isinstance(each, Tensor):
                given.append(each._spec)
                words.append(each._address)
            else:
                given.append(type(each))
                words.append(each)
        if (plan := _plans[source, formula, target._spec, tuple(given)]).is_direct:
            return plan.run(target, generator, *words)
    _fill(target, source, formula, generator, parameters)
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


DRAW = Mutation("random", _fill, target=zero_gradient)


def draw(
    target: Tensor,
    source: Source,
    formula: Formula,
    generator: Generator | None,
    *parameters: Operand,
) -> Tensor:
    """Fill `target` with samples. Tensors among the parameters must broadcast to it."""
    given = signatures(parameters)
    if not (on_ops or target._node or target._base is not None or Spec in map(type, given)):
        plan = _plans[source, formula, target._spec, given]
        if plan.is_direct and plan.draft is None:
            mutation.check_writable(target, "random_")
            mutation.finish_write(plan.run(target, generator, *parameters), None)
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
