import workbench as wb

PIXELS = ["height", "width"]


def moments(x, along):
    return x * wb.arange(x.size(along), names=(along,))


def by_profile(x, along):
    profile = x.sum("width" if along == "height" else "height")
    return moments(profile / profile.sum(along), along).sum(along)


RIGHT = {"centre_of_ink": [by_profile, lambda x, a: moments(x, a).mean(PIXELS) / x.mean(PIXELS)]}
WRONG = {
    "centre_of_ink": [
        (lambda x, a: moments(x, a).sum(PIXELS) / x.sum(), "Wrong values"),
        (lambda x, a: moments(x, a).sum((1, 2)) / x.sum((1, 2)), "Wrong"),
        (lambda x, a: by_profile(x, "height"), "Wrong values"),
        (lambda x, a: by_profile(x, a).rename(None), "names"),
        (lambda x, a: moments(x, a).sum(PIXELS) / 3, "Wrong values"),
    ]
}
