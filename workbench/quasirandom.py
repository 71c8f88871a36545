"""Points that cover the unit cube more evenly than random ones do."""

from __future__ import annotations

import operator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from workbench.core import mutation
from workbench.core.generator import Generator
from workbench.kernels.interrupts import import_whole
from workbench.ops.randomness.random_tensors import randint
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import dtypes
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor

__all__ = ["SobolEngine"]


class SobolEngine:
    """Sobol's sequence, which is most even over a power of 2 of points.

    With `scramble` it is randomized, by `seed` or else by the default generator, and stays as even.
    """

    MAXBIT = 30  # The binary digits of a coordinate.
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= operator.index(dimension) <= self.MAXDIM:
            raise ValueError(f"SobolEngine takes 1 to {self.MAXDIM} dimensions, got {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        qmc = import_whole("scipy.stats.qmc")
        self._sequence = qmc.Sobol(dimension, scramble=False, bits=self.MAXBIT)
        if scramble:
            self._draw_scrambling(None if seed is None else Generator().manual_seed(seed))

    def _draw_scrambling(self, generator: Generator | None) -> None:
        """Matoušek's: each digit flips a random choice of later ones, and a shift flips more."""
        shape, worth = (self.dimension, self.MAXBIT), 2 ** np.arange(self.MAXBIT)
        self._shift = randint(2, shape, generator=generator, device="cpu").numpy() @ worth
        coins = randint(2, (*shape, self.MAXBIT), generator=generator, device="cpu").numpy()
        self._flips = worth[::-1] @ np.tril(coins, -1)

    def _scrambled(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        digits = (points * 2**self.MAXBIT).astype(np.int64)
        result = digits ^ self._shift
        # The first 2**n points have n digits.
        for place in range(min(self.num_generated.bit_length(), self.MAXBIT)):
            result ^= (digits >> (self.MAXBIT - 1 - place) & 1) * self._flips[:, place]
        scaled: NDArray[np.float64] = result / 2**self.MAXBIT
        return scaled

    @property
    def num_generated(self) -> int:
        """How many points have been drawn or skipped."""
        return int(self._sequence.num_generated)

    def _checked(self, n: int) -> int:
        left = 2**self.MAXBIT - self.num_generated
        if not 0 <= operator.index(n) <= left:
            raise ValueError(f"expected a number of points from 0 to the {left} left, got {n}")
        return operator.index(n)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The next `n` points, one in each row."""
        type = dtypes.get_default_dtype() if dtype is None else dtypes.as_dtype(dtype)
        if not type.is_floating_point:
            raise NotImplementedError(f"Sobol points are fractions, which {type.name} cannot hold")
        points = np.empty((self._checked(n), self.dimension))
        # One comes first, since SciPy warns about a first draw that is no power of 2.
        for part in filter(len, (points[:1], points[1:])):
            part[:] = self._sequence.random(len(part))
        points = self._scrambled(points) if self.scramble else points
        return mutation.deliver(as_tensor(points, type, "cpu"), out)

    def draw_base2(
        self, m: int, out: Tensor | None = None, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The next `2**m` points, which must bring their total to a power of 2."""
        if (total := self.num_generated + self._checked(2**m)).bit_count() != 1:
            raise ValueError(
                f"{self.num_generated} points and 2**{m} more make {total}, which is no power of 2 "
                "and so is not balanced. draw() takes any number"
            )
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Go back to the first point."""
        self._sequence.reset()
        return self

    def fast_forward(self, n: int) -> Self:
        """Skip `n` points."""
        if count := self._checked(n):
            self._sequence.fast_forward(count)
        return self

    def __repr__(self) -> str:
        shown = [f"dimension={self.dimension}", *["scramble=True"] * bool(self.scramble)]
        shown += [] if self.seed is None else [f"seed={self.seed}"]
        return f"{type(self).__name__}({', '.join(shown)})"
