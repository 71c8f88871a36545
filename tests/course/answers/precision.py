import workbench as wb


def expanded(a, b):
    return (a * a).sum(1, keepdim=True) + (b * b).sum(1) - 2 * (a @ b.T)


unmixed = wb.autocast("cpu", enabled=False)(expanded)

RIGHT = {
    "distances": [
        lambda a, b: unmixed(a.float(), b.float()),
        lambda a, b: expanded(a.double(), b.double()).float(),
    ]
}
WRONG = {
    "distances": [
        (lambda a, b: expanded(a.float(), b.float()), "Wrong values"),
        (unmixed, "float32"),
        (lambda a, b: unmixed(a, b).float(), "Wrong values"),
    ]
}
