"""Mixed precision: `GradScaler` works, and `autocast` only where it would cast nothing."""

from workbench.amp.autocast_mode import autocast
from workbench.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast"]
