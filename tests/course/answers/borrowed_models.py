def by_layers(model):
    for layer in model.requires_grad_(False).modules():
        if getattr(layer, "bias", None) is not None:
            layer.bias.requires_grad = True


def setting(rule):
    return lambda model: [x.requires_grad_(rule(name, x)) for name, x in model.named_parameters()]


RIGHT = {"thaw_biases": [by_layers, setting(lambda name, x: "bias" in name)]}
WRONG = {
    "thaw_biases": [
        (setting(lambda name, x: x.ndim == 1), "requires_grad` is True"),
        (
            setting(lambda name, x: x.requires_grad and "bias" in name),
            "bias.requires_grad` is False",
        ),
        (setting(lambda name, x: x.requires_grad or "bias" in name), "requires_grad` is True"),
    ]
}
