from workbench import sym


def convolved(x, channels, name):
    return sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=channels, name=name)


RIGHT = {
    "residual": [
        lambda x, *rest: convolved(sym.relu(x), *rest) + x,
        lambda x, *rest: sym.broadcast_add(x, convolved(sym.Activation(x, act_type="relu"), *rest)),
    ]
}
WRONG = {
    "residual": [
        (lambda x, *rest: x + sym.relu(convolved(x, *rest)), "Wrong values"),
        (lambda x, *rest: convolved(sym.relu(x), *rest), "Wrong values"),
        (lambda x, channels, name: x + convolved(sym.relu(x), channels, "conv"), "`name`"),
    ]
}
