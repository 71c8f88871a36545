"""One module per topic: op declarations, and the public functions that call them.

A `@public` function, an alias of one, or a name in `__all__` is exported as `wb.<name>`. If its
first parameter is `input` it is a Tensor method too, and if that is `self` it is only a method.
`tools/bind_ops.py` writes those bindings out, as plain source that editors can follow.
"""
