"""Compare what two programs printed: words and integers exactly, other numbers closely."""

import itertools
import math
import re

_NUMBER = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?|-?\d+e[-+]?\d+)")


def _agree(got, wanted):
    ours, theirs = _NUMBER.split(got), _NUMBER.split(wanted)
    numbers = zip(map(float, ours[1::2]), map(float, theirs[1::2]), strict=True)
    return ours[::2] == theirs[::2] and all(
        math.isclose(a, b, rel_tol=1e-3, abs_tol=2e-4) for a, b in numbers
    )


def differences(got, wanted):
    """The pairs of lines that disagree."""
    lines = itertools.zip_longest(got.splitlines(), wanted.splitlines(), fillvalue="(nothing)")
    return [pair for pair in lines if not _agree(*pair)]
