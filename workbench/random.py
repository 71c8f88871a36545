"""The default generator's functions, under the other name that PyTorch has for them."""

import contextlib
from collections.abc import Iterator

from workbench.core.generator import get_rng_state, initial_seed, manual_seed, seed, set_rng_state

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]


@contextlib.contextmanager
def fork_rng(
    devices: object = None, enabled: bool = True, device_type: str = "cuda"
) -> Iterator[None]:
    """A block after which the random numbers go on as if it had not run, on every device."""
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
