"""The default generator's functions, under the other name that PyTorch has for them."""

from workbench.core.generator import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]
