import workbench as wb


def rule(slope):
    return 6 * (-3.5 * (slope + 0.05).abs()).exp()


RIGHT = {
    "speed": [
        lambda s, limit: rule(s) * (s.abs() <= limit),
        wb.pointwise(lambda s, limit: wb.where((s >= -limit) & (s <= limit), rule(s), 0)),
    ]
}
WRONG = {
    "speed": [
        (lambda s, limit: wb.where(s > limit, 0, rule(s)), "Wrong values"),
        (lambda s, limit: wb.where(abs(s) > 0.5, 0, rule(s)), "Wrong values"),
        (lambda s, limit: 0 if abs(s) > limit else rule(s), "TypeError"),
    ]
}
