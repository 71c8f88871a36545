import workbench as wb


def noise(x):
    return 0.1 * wb.randn_like(x)


def doubled(x):
    return wb.where(x.mean() < 0.5, x * 2, x)


RIGHT = {
    "augment": [
        wb.compile(lambda x: doubled(x) + noise(x)),
        lambda x: x + x * (x.mean() < 0.5) + wb.randn(x.shape) / 10,
    ]
}
WRONG = {
    "augment": [
        (lambda x: (x * 2 if x.mean() < 0.5 else x) + noise(x), "Python has to run"),
        (doubled, "same each time"),
        (lambda x: x * 2 + noise(x), "bright"),
        (lambda x: doubled(x + noise(x)), "afterwards"),
    ]
}
