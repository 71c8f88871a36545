import workbench as wb


def by_mask(image):
    ink = image.sum(0)
    return image[:, (ink.cumsum(0) > 0) & (ink.flip(0).cumsum(0).flip(0) > 0)]


@wb.jit.script
def by_ends(image):
    inked = image.sum(0).nonzero()
    if inked.numel() == 0:
        return image[:, :0]
    return image[:, int(inked.min()) : int(inked.max()) + 1]


def middle_too(image):
    return image[:, image.sum(0) > 0]


def left_only(image):
    return image[:, image.sum(0).cumsum(0) > 0]


def never_blank(image):
    inked = image.sum(0).nonzero()
    return image[:, int(inked[0]) : int(inked[-1]) + 1]


def not_a_script(image):
    try:
        return never_blank(image)
    except IndexError:
        return image[:, :0]


RIGHT = {"trimmed": [by_mask, by_ends]}
WRONG = {
    "trimmed": [
        (middle_too, "shape"),
        (left_only, "shape"),
        (never_blank, "IndexError"),
        (not_a_script, "It raised"),
    ]
}
