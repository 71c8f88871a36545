import signal

import pytest

import workbench as wb
from workbench.kernels.cpu import loops
from workbench.spec.caching import clear_plans

# A shell's background jobs ignore Ctrl-C, and tests that send one would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _seeded():
    wb.manual_seed(0)


@pytest.fixture(params=["numpy", "kernel"])
def both_paths(request, monkeypatch):
    """Run a test with tiny tensors on NumPy, and again with every loop on a compiled kernel."""
    monkeypatch.setattr(loops, "TINY_ELEMENTS", 1024 if request.param == "numpy" else 0)
    monkeypatch.setattr(loops, "TINY_CALLS", 10**9)
    clear_plans()
    yield
    clear_plans()
