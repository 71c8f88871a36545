"""Skip a function's Python, and replay its kernels, where one traced call has proved that safe.

The proof is that the lines that ran could reach only state that is guarded, could call only code
that is on an allow-list or was watched too, and changed nothing but tensors.

    trace       one call, run as usual, with its launches written down
    observer    the lines of Python that it runs, and the names on them
    reachable   the state that those names lead to, as `sources`
    allow_list  the code and the objects that may take part
    guards      code that tells whether another call finds that state as it was
    results     code that rebuilds what the call returned and assigned
    gradient    its backward pass, for a `backward()` outside
    variant     all that code as one function, by way of `codegen`
"""
