"""Real Jupyter kernels, driven as a notebook drives them."""

import os
import textwrap
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
# Only so that a kernel that hangs fails the test.
PATIENCE = 600

TRAINING = """
import copy, threading
import numpy as np
import workbench as wb
import workbench.nn.functional as F
from workbench import nn
from support.interrupts import interrupt, moments

wb.manual_seed(0)
x, y = wb.randn(64, 32), wb.randint(4, (64,))
model = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4))
optimizer = wb.optim.SGD(model.parameters(), lr=0.1)
start = copy.deepcopy(model.state_dict())

def step():
    optimizer.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    optimizer.step()
    return loss

def weights():
    return np.concatenate([p.detach().numpy().ravel() for p in model.parameters()])

def trained(step, steps=3):
    model.load_state_dict(start)
    for _ in range(steps):
        step()
    return weights()

def assert_healthy(*steps):
    assert np.isfinite(weights()).all()
    assert (x.tobytes(), y.tobytes()) == data
    for each in (step, *steps):
        np.testing.assert_allclose(trained(each), expected, atol=1e-5)

data, expected = (x.tobytes(), y.tobytes()), trained(step)
"""


class Kernel:
    def __init__(self, folder, **environment):
        from jupyter_client.kernelspec import KernelSpecManager
        from jupyter_client.manager import KernelManager

        # With no folders to search, "python3" is this interpreter.
        self.manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        paths = {"PYTHONPATH": f"{TESTS.parent}{os.pathsep}{TESTS}", "IPYTHONDIR": str(folder)}
        self.manager.start_kernel(env={**os.environ, "TQDM_DISABLE": "1", **paths, **environment})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE)

    def send(self, cell):
        self.request = self.client.execute(textwrap.dedent(cell), stop_on_error=False)

    def wait_for_output(self, text):
        while text not in self.client.get_iopub_msg(timeout=PATIENCE)["content"].get("text", ""):
            pass

    def finish(self, error=None):
        """Wait for the cell, which must raise the named exception, or none."""
        reply = self.client.get_shell_msg(timeout=PATIENCE)
        if reply["parent_header"]["msg_id"] != self.request:
            return self.finish(error)
        content = reply["content"]
        assert content.get("ename") == error, "\n".join(content.get("traceback", ()))
        return content.get("evalue")

    def run(self, cell, error=None):
        self.send(cell)
        return self.finish(error)

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def start_kernel(tmp_path_factory):
    pytest.importorskip("ipykernel")
    kernels = []

    def start(**environment):
        kernels.append(Kernel(tmp_path_factory.mktemp("ipython"), **environment))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()


@pytest.fixture(scope="module")
def shared_kernel(start_kernel):
    return start_kernel()


@pytest.fixture
def notebook(shared_kernel):
    """A kernel that has just run the cell that makes a model and its training step."""
    shared_kernel.run(TRAINING)
    return shared_kernel
