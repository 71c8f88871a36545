"""One module per topic: op declarations, and the public functions that call them.

A function in a module's `__all__` is exported as `wb.<name>`. If its first parameter is `input`
it is a Tensor method too, and if that is `self` it is only a method. `tools/bind_ops.py` writes
those bindings out, as plain assignments that editors and type checkers can follow.
"""
