import workbench as wb
from workbench.func import grad, vmap


def treating(rows):
    return lambda loss, w, x, y, limit: rows(vmap(grad(loss), (None, 0, 0))(w, x, y), limit)


def looped(loss, w, x, y, limit):
    return (
        wb.stack([grad(loss)(w, *each) for each in zip(x, y, strict=True)])
        .renorm(2, 0, limit)
        .mean(0)
    )


RIGHT = {
    "clipped_gradient": [
        treating(lambda g, limit: g.renorm(2, 0, limit).mean(0)),
        treating(lambda g, limit: (g / (g.norm(dim=1, keepdim=True) / limit).clamp(min=1)).mean(0)),
    ]
}
WRONG = {
    "clipped_gradient": [
        (treating(lambda g, limit: g.clamp(-limit, limit).mean(0)), "Wrong values"),
        (treating(lambda g, limit: g.mean(0, True).renorm(2, 0, limit)[0]), "Wrong values"),
        (
            treating(lambda g, limit: (g * limit / g.norm(dim=1, keepdim=True)).mean(0)),
            "Wrong values",
        ),
        (looped, "loop"),
    ]
}
