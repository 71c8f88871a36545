"""Find out which kernels and matrix products a list of launches comes to, without running any.

A launch may queue several of them, with scratch memory in between. So it is called on `Word`s,
which stand for its addresses and numbers. A kernel or product that is given words notes them down.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.kernels.backend import Call
from workbench.kernels.cuda.memory import Pool
from workbench.kernels.geometry import round_up

# The address of the scratch memory comes after all the other words.
SCRATCH = -1
_ALIGNMENT = 256


@dataclasses.dataclass(frozen=True, slots=True)
class Word:
    """`constant` alone, or added to one of the words that a chain will be run on."""

    commands: Commands
    index: int | None
    constant: Any = 0
    is_imaginary: bool = False

    def __add__(self, offset: int) -> Word:
        return dataclasses.replace(self, constant=self.constant + offset)

    @property
    def real(self) -> Word:
        return self

    @property
    def imag(self) -> Word:
        return dataclasses.replace(self, is_imaginary=True)


class Command(NamedTuple):
    """A bound kernel or product, and for each argument the last three fields of its `Word`."""

    target: Any
    arguments: tuple[tuple[int | None, Any, bool], ...]

    def values(self, words: Sequence[Any]) -> list[Any]:
        values = []
        for index, value, is_imaginary in self.arguments:
            if index is not None:  # Adding a zero would lose the sign of -0.0.
                value = words[index] + value if value else words[index]
            values.append(value.imag if is_imaginary else value.real)
        return values


class Commands(list[Command]):
    """What some calls would queue, in order, and the scratch memory that they take turns to use."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.scratch_bytes = 0
        self.scratch_held = 0  # By launches that are calling others.
        # For each word, the positions of the commands that take it.
        self.users: dict[int, list[int]] = {}
        self.addresses: set[int] = set()
        for call in calls:
            call.launch.run(*(Word(self, *argument) for argument in call.arguments))

    def note(self, target: Any, arguments: Sequence[Any], are_addresses: Sequence[bool]) -> None:
        words = [each if type(each) is Word else Word(self, None, each) for each in arguments]
        for word, is_address in zip(words, are_addresses, strict=True):
            if word.index is not None:
                self.users.setdefault(word.index, []).append(len(self))
                if is_address:
                    self.addresses.add(word.index)
        self.append(Command(target, tuple((x.index, x.constant, x.is_imaginary) for x in words)))


class _Planned(NamedTuple):
    address: Word


def scratch(pool: Pool, sizes: Sequence[int]) -> Callable[[Any], Sequence[Any]]:
    """A function from one of a launch's addresses to blocks of these sizes, each with an `address`.

    A launch asks once for all that it needs, and calls no other that asks while it holds them.
    One that must do so uses `held_scratch`.
    """
    allocators = [pool.allocator(nbytes) for nbytes in sizes]
    *starts, end = itertools.accumulate((round_up(x, _ALIGNMENT) for x in sizes), initial=0)

    def allocate(argument: Any) -> Sequence[Any]:
        if type(argument) is not Word:
            return [each() for each in allocators]
        commands = argument.commands
        held = commands.scratch_held
        commands.scratch_bytes = max(commands.scratch_bytes, held + end)
        return [_Planned(Word(commands, SCRATCH, held + start)) for start in starts]

    return allocate


@contextlib.contextmanager
def held_scratch(pool: Pool, nbytes: int, argument: Any) -> Iterator[Any]:
    """The address of a block that no other launch gets, for the length of a `with` block."""
    (block,) = scratch(pool, [nbytes])(argument)
    if type(argument) is Word:
        argument.commands.scratch_held += round_up(nbytes, _ALIGNMENT)
    yield block.address
    if type(argument) is Word:
        argument.commands.scratch_held -= round_up(nbytes, _ALIGNMENT)
