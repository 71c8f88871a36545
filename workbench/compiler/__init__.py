"""The compiler behind `wb.compile`, lazy tensors and the hot blocks of scripts.

The back end turns launches into one native call:

    tape               launches written down in order
    functionalization  the tape as a `kernel_graph` in SSA form, with no mutation
    simplification     dead code and common subexpressions removed
    layouts            intermediate results laid out as their kernels like them
    fusion             neighbouring kernels merged
    executable         buffers planned, and the kernels chained

There are two ways to give it a Python function's launches, and `function` chooses:

    deferral           run the Python, and put its kernels off until a value is needed
    replay/            skip the Python, where a traced call has proved that safe
    splitting          both: skip the first statements, and run the last
"""

from workbench.compiler.control import disable, is_compiling
from workbench.compiler.frontend import compile
from workbench.compiler.function import reset

__all__ = ["compile", "disable", "is_compiling", "reset"]
