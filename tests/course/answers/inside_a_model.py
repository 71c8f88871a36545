RIGHT = {
    "dead_share": [
        lambda s: (s.input <= 0).all(0).float().mean(),
        lambda s: 1 - s.output.sum(0).count_nonzero().item() / s.output.shape[1],
    ]
}
WRONG = {
    "dead_share": [
        (lambda s: (s.output == 0).float().mean(), "Wrong value"),
        (lambda s: (s.output == 0).all(1).float().mean(), "Wrong value"),
        (lambda s: (s.output == 0).all(0).sum(), "Wrong value"),
        (lambda s: (s.output == 0).all(0), "Expected a number"),
    ]
}
