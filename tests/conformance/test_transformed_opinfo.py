"""`vmap` and forward mode against PyTorch, on its own samples for each of its ops."""

import os
import random

import pytest

pytest.importorskip("torch")

from support.opinfo import record, transforms

NAMES = sorted(record.read_right_entries())
IS_FULL = os.environ.get("WORKBENCH_FULL") == "1"
# One for each rule that is not that of loops, and some others.
CHOSEN = ["fft.rfft2", "linalg.lu", "linalg.solve", "scatter_reduce.amax", "sort", "matmul"]
CHOSEN += ["median", "linalg.eigvals", "as_strided.partial_views"]
CHOSEN += random.Random(0).sample(NAMES, 8)


@pytest.mark.parametrize("check", [transforms.vmap, transforms.jvp])
@pytest.mark.parametrize("name", NAMES if IS_FULL else CHOSEN)
def test_entry(name, check):
    failures = transforms.run(name, check, None if IS_FULL else 2).failures
    may_refuse = check is transforms.vmap and name in transforms.REFUSED.split()
    assert [str(x) for x in failures if x.verdict == "wrong" or not may_refuse] == []
