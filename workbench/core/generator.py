"""The state behind random tensors: a Mersenne Twister for the CPU, and a count of a GPU's draws."""

from __future__ import annotations

import hashlib
import itertools
import operator
import os
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from workbench.core.base import Tensor
from workbench.core.host import copy_array, to_array
from workbench.kernels.twister_state import JUST_SEEDED, UNUSED, WORDS, TwisterState
from workbench.spec.devices import DeviceLike, as_device

# PyTorch's layout. It never reads the field that holds our count of keys, and leaves it at 0.
_STATE = np.dtype(
    [
        *(("seed", "<u8"), ("left", "<i4"), ("is_seeded", "<i4"), ("next", "<u8")),
        *(("words", "<u8", WORDS), ("keys_made", "<u8"), ("normal", "<f8"), ("unused", "V8")),
        *(("has_normal", "<i4"), ("rest", "V12")),
    ]
)
_SEED_AND_COUNT = struct.Struct("<QQ")


class Generator:
    """A source of random numbers. On the CPU, a seed gives the numbers that it gives in PyTorch.

    Draws on a GPU follow from the same seed, but are other numbers, and leave the CPU's alone.
    """

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device, self._twister = as_device(device), TwisterState()
        self.manual_seed(67280421310721)

    def manual_seed(self, seed: int) -> Generator:
        """Start again from `seed`."""
        number = operator.index(seed)
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"a seed must fit in 64 bits, got {seed}")
        self._restart(number % 2**64, 0)
        self._twister.assign(TwisterState((number % 2**32,), JUST_SEEDED))
        return self

    def seed(self) -> int:
        """Start again from an unpredictable seed, and return it."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that this generator last started from."""
        return self._seed

    def get_state(self) -> Tensor:
        """The generator's state as a uint8 tensor, which PyTorch's `set_state` takes too."""
        return copy_array(np.frombuffer(self._packed(), np.uint8))

    def set_state(self, new_state: Tensor) -> Generator:
        """Return to a state from `get_state`, ours or that of PyTorch's CPU generator."""
        self._unpack(to_array(new_state).tobytes())
        return self

    def _packed(self) -> bytes:
        twister, state = TwisterState.from_buffer_copy(self._twister), np.zeros((), _STATE)
        state["seed"], state["keys_made"], state["is_seeded"] = self._seed, self._keys_made, True
        if twister.position >= UNUSED:
            state["words"], state["left"] = twister.in_numpy().state["state"]["key"], 1
        else:
            state["words"], state["next"] = twister.words, twister.position
            state["left"] = WORDS + 1 - twister.position
        if twister.has_normal:
            state["has_normal"], state["normal"] = True, twister.normal
        return state.tobytes()

    def _unpack(self, packed: bytes) -> None:
        if len(packed) == _SEED_AND_COUNT.size:
            # Such a state has no twister, so seed one: differently for each point in a run.
            seed, count = _SEED_AND_COUNT.unpack(packed)
            self.manual_seed(_key(seed, count) if count else seed)._restart(seed, count)
            return
        if len(packed) != _STATE.itemsize:
            raise RuntimeError(
                f"a generator's state has {_STATE.itemsize} bytes, got {len(packed)}"
            )
        (state,) = np.frombuffer(packed, _STATE)
        if not (state["is_seeded"] and 0 < state["left"] <= WORDS and state["words"].any()):
            raise RuntimeError("Invalid mt19937 state: these bytes did not come from get_state()")
        position = WORDS + 1 - state["left"] if state["next"] else UNUSED
        twister = TwisterState(position=position, normal=state["normal"])
        np.asarray(twister.words)[:], twister.has_normal = state["words"], state["has_normal"]
        self._restart(int(state["seed"]), int(state["keys_made"]))
        self._twister.assign(twister)

    def _next_key(self) -> int:
        """The int64 from which all the elements of one random tensor on a GPU follow."""
        count = next(self._counter)  # One step, so two threads cannot get the same number.
        self._keys_made = count + 1
        return _key(self._seed, count)

    def _take_back(self) -> None:
        """Undo `_next_key`."""
        self._restart(self._seed, self._keys_made - 1)

    def _restart(self, seed: int, keys_made: int) -> None:
        self._seed, self._keys_made = seed, keys_made
        self._counter: Iterator[int] = itertools.count(keys_made)

    def __getstate__(self) -> tuple[DeviceLike, bytes]:
        return self.device, self._packed()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.device, self._twister = as_device(state[0]), TwisterState()
        self._unpack(state[1] if len(state) == 2 else _SEED_AND_COUNT.pack(*state[1:]))

    def __repr__(self) -> str:
        return f"Generator(device='{self.device}')"


def _key(seed: int, count: int) -> int:
    digest = hashlib.blake2b(_SEED_AND_COUNT.pack(seed, count), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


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
