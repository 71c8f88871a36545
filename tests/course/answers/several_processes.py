import workbench as wb


def summed(all_reduce, *numbers):
    tensor = wb.tensor([float(number) for number in numbers])
    all_reduce(tensor)
    return tensor


def weighted(x, all_reduce):
    count, total = summed(all_reduce, len(x), x.mean() * len(x))
    return total / count


RIGHT = {"global_mean": [weighted, lambda x, f: wb.div(*summed(f, x.sum(), len(x)))]}
WRONG = {
    "global_mean": [
        (lambda x, f: wb.div(*summed(f, x.mean(), 1)), "Wrong values"),
        (lambda x, f: summed(f, x.sum())[0] / summed(f, len(x))[0], "exactly once"),
        (lambda x, f: summed(f, *x).mean(), "one shape"),
    ]
}
