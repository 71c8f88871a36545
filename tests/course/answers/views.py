def split(x, n):
    return x.view(len(x) // n, n, -1, n, 3)


RIGHT = {
    "tiles": [
        lambda x, n: split(x, n).transpose(1, 2),
        lambda x, n: x.unfold(0, n, n).unfold(1, n, n).movedim(2, -1),
    ]
}
WRONG = {
    "tiles": [
        (lambda x, n: split(x, n).transpose(1, 2).contiguous(), "a copy"),
        (lambda x, n: x.view(len(x) // n, -1, n, n, 3), "Wrong values"),
        (split, "Wrong"),
        (lambda x, n: x.unfold(0, n, n).unfold(1, n, n), "Wrong"),
    ]
}
