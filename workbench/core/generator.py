"""The state behind random tensors: a seed, and a count of the draws made since."""

from __future__ import annotations

import hashlib
import itertools
import operator
import os
import struct
from collections.abc import Iterator

import numpy as np

from workbench.core.base import Tensor
from workbench.core.host import copy_array, to_array
from workbench.spec.devices import DeviceLike, as_device

_STATE = struct.Struct("<QQ")


class Generator:
    """A source of random numbers. It gives the same numbers on every device.

    They are not PyTorch's numbers for the same seed.
    """

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = as_device(device)
        self.manual_seed(67280421310721)

    def manual_seed(self, seed: int) -> Generator:
        """Start again from `seed`."""
        number = operator.index(seed)
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"a seed must fit in 64 bits, got {seed}")
        self._restart(number % 2**64, 0)
        return self

    def seed(self) -> int:
        """Start again from an unpredictable seed, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that this generator last started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The generator's state as a uint8 tensor."""
        return copy_array(np.frombuffer(_STATE.pack(self._seed, self._draws_made), np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Return to a state from `get_state`."""
        state = to_array(new_state).tobytes()
        if len(state) != _STATE.size:
            raise RuntimeError(f"a generator's state has {_STATE.size} bytes, got {len(state)}")
        self._restart(*_STATE.unpack(state))
        return self

    def next_key(self) -> int:
        """The int64 from which all the elements of one random tensor follow."""
        draw = next(self._counter)  # One step, so two threads cannot get the same number.
        self._draws_made = draw + 1
        digest = hashlib.blake2b(_STATE.pack(self._seed, draw), digest_size=8).digest()
        return int.from_bytes(digest, signed=True)

    def _take_back(self) -> None:
        """Undo `next_key`."""
        self._restart(self._seed, self._draws_made - 1)

    def _restart(self, seed: int, draws: int) -> None:
        self._seed, self._draws_made = seed, draws
        self._counter: Iterator[int] = itertools.count(draws)

    def __getstate__(self) -> tuple[DeviceLike, int, int]:
        return self.device, self._seed, self._draws_made

    def __setstate__(self, state: tuple[DeviceLike, int, int]) -> None:
        self.device = as_device(state[0])
        self._restart(*state[1:])

    def __repr__(self) -> str:
        return f"Generator(device='{self.device}')"


default_generator = Generator()
default_generator.seed()


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, so that what follows can be repeated."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Give the default generator an unpredictable seed, and return it."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed that the default generator last started from."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's state."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Return the default generator to a state from `get_rng_state`."""
    default_generator.set_state(new_state)
