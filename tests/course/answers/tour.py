import workbench as wb
import workbench.nn.functional as F


def overwritten(images, pixels):
    images[...] = F.pad(images, (pixels, -pixels))
    return images


RIGHT = {
    "shifted": [
        lambda x, n: F.pad(x, (n, -n)),
        lambda x, n: x.roll(n, -1) * (wb.arange(x.shape[-1]) >= n),
    ]
}
WRONG = {
    "shifted": [
        (lambda x, n: x.roll(n, -1), "comes back"),
        (lambda x, n: F.pad(x, (n, 0)), "shape"),
        (lambda x, n: F.pad(x, (-n, n)), "values"),
        (lambda x, n: F.pad(x[..., :-n], (n, 0)), "`pixels`, 0"),
        (overwritten, "changed its argument"),
    ]
}
