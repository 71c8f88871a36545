"""Interactive views for JupyterLab. Each leaves a static output in the saved notebook."""

from workbench.widgets.explorer import explore, explored
from workbench.widgets.inspector import inspect
from workbench.widgets.monitor import Monitor, overlay
from workbench.widgets.stepper import backward

__all__ = ["Monitor", "backward", "explore", "explored", "inspect", "overlay"]
