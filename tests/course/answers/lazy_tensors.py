import workbench as wb

RIGHT = {
    "brighten": [lambda x: x * (1 + (x.mean() < 4.5)), lambda x: x.where(x.mean() >= 4.5, x + x)]
}
WRONG = {
    "brighten": [
        (lambda x: x * 2 if x.mean() < 4.5 else x, "looked"),
        (lambda x: wb.where(x < 4.5, x * 2, x), "Wrong values"),
        (lambda x: x * 2, "Wrong values"),
    ]
}
