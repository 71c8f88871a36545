import pytest

import workbench as wb
from workbench.kernels import cpu
from workbench.kernels.cpu import loops


@pytest.fixture(autouse=True)
def _nothing_pending():
    wb.lazy.barrier()
    wb.lazy.stats(reset=True)
    yield
    wb.lazy.barrier()


@pytest.fixture
def on_numpy(monkeypatch):
    """Traces go through every pass, but small fused loops run with NumPy and need no compiling."""
    monkeypatch.setattr(loops, "TINY_CALLS", 10**9)
    monkeypatch.setattr(cpu, "loop", lambda place, x: loops.loop(place, x._replace(is_hot=False)))
