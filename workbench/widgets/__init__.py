"""Interactive views for JupyterLab. Each leaves a static output in the saved notebook."""

from workbench.widgets.explorer import explore
from workbench.widgets.monitor import Monitor
from workbench.widgets.stepper import backward

__all__ = ["Monitor", "backward", "explore"]
