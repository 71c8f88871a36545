import math
import warnings

import pytest

import workbench as wb
from workbench.compiler import function


@pytest.fixture(autouse=True)
def _no_silent_fallback(monkeypatch):
    """A test of compiled code would pass for the wrong reason if the code ran op by op."""
    monkeypatch.setattr(function, "BYTES_PER_LAUNCH", -math.inf)
    with warnings.catch_warnings():
        warnings.simplefilter("error", wb.CompileWarning)
        yield
