"""Function transforms, as in `torch.func`: each takes a function, and they nest in any order.

mapping      `vmap`, and the way into a batch and out of it
batch        the mode under which one example stands for all
rules        how a kernel, or an op that is none, runs on a whole batch
derivatives  `grad`, `vjp`, `jvp` and the Jacobians
modules      a module as a function of its parameters
"""

from workbench.func.derivatives import (
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    linearize,
    vjp,
)
from workbench.func.mapping import vmap
from workbench.func.modules import (
    functional_call,
    replace_all_batch_norm_modules_,
    stack_module_state,
)

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]
