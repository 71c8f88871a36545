"""CUDA tensors go through the host and come back, with one warning."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import workbench

PROGRAM = """
import warnings
import workbench as wb

def results(device):
    a = wb.tensor([[2.0, 1], [0, 4]], device=device, requires_grad=True)
    found = [a.inverse(), *wb.linalg.lu(a), wb.fft.rfft(a).abs()]
    return [*found, *wb.autograd.grad(sum(each.sum() for each in found), a)]

with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for expected, result in zip(results("cpu"), results("cuda"), strict=True):
        assert result.is_cuda and result.stride() == expected.stride()
        assert wb.allclose(result.cpu(), expected)
assert sum("run on the CPU" in str(each.message) for each in caught) == 1, caught
"""


@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is None, reason="needs numba-cuda")
def test_a_round_trip_on_the_simulator():
    """In a process of its own, because the simulator is chosen and the warning given only once."""
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env={**os.environ, "NUMBA_ENABLE_CUDASIM": "1"},
        cwd=Path(workbench.__file__).parent.parent,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
