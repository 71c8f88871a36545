from workbench.modes import Mode


def counting(cost, names=("linear", "mm")):
    class Count(Mode):
        def __init__(self):
            self.total = 0

        def op(self, op, args):
            result = op(*args)
            self.total += cost(result, args[0]) if op.name in names else 0
            return result

    return Count


RIGHT = {
    "CountProducts": [
        counting(lambda r, a: a.numel() * r.shape[-1]),
        counting(lambda r, a: r.shape[0] * r.shape[1] * a.size(1)),
    ]
}
WRONG = {
    "CountProducts": [
        (counting(lambda r, a: r.numel()), "forward"),
        (counting(lambda r, a: r.numel() * len(a)), "forward"),
        (counting(lambda r, a: r.numel() * a.size(1), ["linear"]), "backward"),
    ]
}
