import workbench as wb


def step(x):
    return float(x.max() - x.min()) / 255


def quantized(x, scale, zero_point):
    return wb.quantize_per_tensor(x, scale, int(zero_point), wb.quint8)


RIGHT = {
    "to_bytes": [
        lambda x: quantized(x, step(x), -x.min() / step(x)),
        lambda x: quantized(x, step(x), 255 - (x.max() / step(x)).round()),
    ]
}
WRONG = {
    "to_bytes": [
        (lambda x: quantized(x, x.abs().max().item() / 127, 128), "unused"),
        (lambda x: quantized(x, step(x), 0), "unused"),
        (lambda x: quantized(x, step(x) / 2, -x.min() / step(x)), "Wrong values"),
        (lambda x: ((x - x.min()) / step(x)).to(wb.uint8), "quint8"),
    ]
}
