"""A lazy operation, with its inputs and attributes, in one call."""

from workbench.lazy import Operation


def operation(kind, *inputs, outputs=1, **attributes):
    op = Operation(kind, outputs=outputs)
    for name, value in attributes.items():
        op.set_attr(name, value)
    for each in inputs:
        (op.add_input_list if isinstance(each, list) else op.add_input)(each)
    return op
