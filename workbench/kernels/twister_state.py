"""The memory of a Mersenne Twister (MT19937), which is the CPU's source of random numbers."""

from __future__ import annotations

import ctypes

import numpy as np

WORDS = 624
# Positions before the first draw. At the second, only `words[0]` has been set yet: to the seed.
UNUSED, JUST_SEEDED = WORDS + 1, WORDS + 2
# The most that `multinomial` draws from in one kernel, which keeps their sums on its stack.
FEW_WEIGHTS = 1024


class TwisterState(ctypes.Structure):
    """A kernel takes it as a number: its address. `cpu/twister.py` knows the same layout."""

    _fields_ = (
        ("words", ctypes.c_uint32 * WORDS),
        ("position", ctypes.c_int64),
        # Normal numbers come in pairs, and the second waits here.
        ("has_normal", ctypes.c_int64),
        ("normal", ctypes.c_double),
    )

    def __index__(self) -> int:
        return ctypes.addressof(self)

    def assign(self, other: TwisterState) -> None:
        """In one step, which no draw in another thread can interrupt."""
        ctypes.pointer(self)[0] = other

    def in_numpy(self) -> np.random.MT19937:
        """NumPy's twister at the same point of the same stream."""
        twister = np.random.MT19937(0)
        if self.position == JUST_SEEDED:
            np.random.RandomState(twister).seed(self.words[0])
        else:
            state = {"key": np.array(self.words), "pos": min(self.position, WORDS)}
            twister.state = {"bit_generator": "MT19937", "state": state}  # type: ignore[typeddict-item]
        return twister
