"""The compiler behind `wb.compile`, lazy tensors and the straight parts of scripts.

    tape        launches written down in order
    building    the tape as a pure graph
    cleanup     dead, repeated and needless work removed
    layouts     intermediate results laid out as their kernels like them
    fusion      neighbouring kernels merged
    executable  memory planned, and the kernels chained into one native call

Around those, `wb.compile` makes the result stand in for a Python function:

    watching    the Python state that the function can reach, as `spots`
    tracing     one call, recorded
    changes     what that call did to the state
    guards      code that tells whether another call is like it
    results     code that rebuilds what it returned and assigned
    gradient    its backward pass, for a `backward()` outside
    replay      all that code as one function
    function    a cache of such functions
"""
