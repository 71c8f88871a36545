"""The bell curve of angles."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench import special
from workbench.distributions import constraints
from workbench.distributions.distribution import Distribution, broadcast_all
from workbench.ops.pointwise.conditionals import where
from workbench.tensor import Tensor


class VonMises(Distribution):
    """Angles, with a density that follows `exp(concentration * cos(x - loc))`."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}  # noqa: RUF012
    support = constraints.real

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The mean direction, `loc`."""
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular variance: 1 less the mean of `cos(x - loc)`."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Angles from `-pi` to `pi`, by Best and Fisher's rejection from a wrapped Cauchy."""
        kappa = self.concentration.detach().double().expand(self._extended_shape(sample_shape))
        tau = 1 + (1 + 4 * kappa.square()).sqrt()
        rho = 2 * kappa / (tau + (2 * tau).sqrt())
        ratio, angles = (1 + rho.square()) / (2 * rho), kappa * 0
        is_open = ratio.isfinite()
        while not angles.is_meta and is_open.any():
            turn, level, side = angles.new_empty((3, *angles.shape)).uniform_()
            cosine = (1 + ratio * (math.pi * turn).cos()) / (ratio + (math.pi * turn).cos())
            height = kappa * (ratio - cosine)
            is_accepted = (height / level).log() + 1 >= height
            angles = where(is_accepted, (side - 0.5).sign() * cosine.clamp(-1, 1).acos(), angles)
            is_open = is_open & ~is_accepted
        return ((angles + self.loc.detach() + math.pi) % math.tau - math.pi).type_as(self.loc)

    def log_prob(self, value: Tensor) -> Tensor:
        falling = -2 * ((self._checked(value) - self.loc) / 2).sin().square()
        return self.concentration * falling - (math.tau * special.i0e(self.concentration)).log()
