"""Mixed precision: `autocast` picks each function's dtype, `GradScaler` saves small gradients."""

from workbench.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from workbench.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
