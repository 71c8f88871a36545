"""`python with_pytorch.py SITE_PACKAGES PROGRAM` runs it on another environment's PyTorch."""

import runpy
import sys
from pathlib import Path

_, packages, program = sys.argv
sys.path[:] = [str(Path(program).parent), *sys.path[1:], packages]
sys.argv[:] = [program]

import torch  # noqa: E402

# PyPI's torchvision is compiled for CUDA. Beside a CPU PyTorch it needs these to import.
if not torch.backends.cuda.is_built() and sys.platform == "linux":
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")

runpy.run_path(program, run_name="__main__")
