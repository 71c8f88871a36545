"""Dividing a host's cores among the ranks that run on it."""

import os
from collections.abc import Sequence
from fractions import Fraction

from workbench.kernels.cpu import pool
from workbench.system import allowed_cores


def fair_share(mine: frozenset[int], everyone: Sequence[frozenset[int]], limit: int) -> int:
    """How many threads one of a host's ranks gets, if alone it would take `limit`.

    Each core is split among the ranks that may use it, so ranks that the launcher has bound to
    cores of their own keep them all.
    """
    share = int(sum(Fraction(1, sum(core in cores for cores in everyone)) for core in mine))
    if limit < len(mine):  # A container's quota of time, which all its ranks draw on.
        share = min(share, limit // len(everyone))
    return max(1, share)


def threads_among(everyone: Sequence[frozenset[int]]) -> int:
    """This rank's share, unless the user has chosen a number of threads."""
    threads = pool.get_num_threads()
    if os.environ.get("OMP_NUM_THREADS", "").isdecimal() or threads != pool._default_threads():
        return threads
    return fair_share(allowed_cores(), everyone, threads)
