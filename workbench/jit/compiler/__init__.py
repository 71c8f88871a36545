"""The compiler behind `wb.compile`, lazy tensors and the straight parts of scripts.

    tape        launches written down in order
    building    the tape as a pure graph
    cleanup     dead, repeated and needless work removed
    layouts     intermediate results laid out as their kernels like them
    fusion      neighbouring kernels merged
    executable  memory planned, and the kernels chained into one native call

`function`, `watching`, `tracing`, `replay` and `gradient` make that stand in for a Python function.
"""
