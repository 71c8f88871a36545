"""Kernels of every kind and dtype compile to PTX and assemble, as they would for a large GPU."""

import itertools
import math
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F
from support.cuda_cases import run_case, sampled_cases
from workbench.core.execution import execute
from workbench.kernels import scalar
from workbench.kernels.cuda import loader, sorting
from workbench.kernels.cuda.gpu import Limits
from workbench.kernels.cuda.simulator import Simulator
from workbench.kernels.cuda.vocabulary import MATH
from workbench.kernels.expression import operand
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes

LARGE_GPU = Limits(threads=256, resident_blocks=1056, max_blocks=1 << 16, warp=32)


def compiled(kernel, capability=(9, 0)):
    assert loader.machine_code(kernel, capability).startswith(b"\x7fELF")
    return loader.ptx(kernel, capability)


class Compiling(Simulator):
    """Compiles every kernel before simulating it."""

    def __init__(self, **options):
        super().__init__(largest_loop=math.inf, **options)
        self.ptx, self.launches, self.gemms = [], [], []

    def bind(self, kernel, grid, block, constants):
        self.ptx.append(compiled(kernel))
        return super().bind(kernel, grid, block, constants)


class Planning(Compiling):
    """Runs nothing and has no memory, so tensors can be of any size."""

    addresses = itertools.count(1 << 40, 1 << 40)

    def malloc(self, nbytes):
        return next(self.addresses)

    def free(self, address):
        pass

    def bind_gemm(self, gemm):
        self.gemms.append(gemm)
        return lambda *addresses: None

    def upload(self, address, data):
        pass

    def download(self, address, nbytes):
        return np.zeros(nbytes, np.uint8)

    def bind(self, kernel, grid, block, constants):
        self.ptx.append(compiled(kernel))
        self.launches.append((kernel, grid, block))
        return lambda *arguments: 0


@pytest.fixture
def large_gpu(compiler, fresh_devices):
    fresh_devices[0] = Planning(limits=LARGE_GPU)
    return fresh_devices[0]


@pytest.mark.parametrize(("name", "type"), sampled_cases(seed=1), ids=str)
def test_op(compiler, fresh_devices, name, type):
    gpu = fresh_devices[0] = Compiling()
    run_case(name, type, "cuda")
    assert gpu.ptx
    if type.to_real() is not wb.float64:
        assert not any(".f64" in ptx for ptx in gpu.ptx)


def test_the_sample_covers_every_dtype():
    assert {type for _, type in sampled_cases(seed=1)} == set(dtypes.ALL)


@pytest.mark.parametrize("type", [wb.float32, wb.float64], ids=str)
def test_every_math_function(large_gpu, type):
    x, y = operand(0, type), operand(1, type)
    counts = {
        "fma": 3,
        **dict.fromkeys(("hypot", "copysign", "atan2", "pow", "fmod", "nextafter"), 2),
    }
    value = sum(getattr(scalar, name)(*(x, y, x)[: counts.get(name, 1)]) for name in MATH)
    tensor = wb.empty(3, dtype=type, device="cuda")
    execute(Program("math", (type, type), (Output(value, type),)), (3,), tensor, tensor, tensor)
    assert (".f64" in large_gpu.ptx[0]) == (type is wb.float64)


def test_python_floats_reach_float32_kernels_as_float32(large_gpu):
    x = wb.empty(3, device="cuda")
    weight = wb.nn.Parameter(x.add(0.1, alpha=0.3).clamp(-0.5, 0.5).fill_(1.5).uniform_(0.1, 0.2))
    weight.grad = x
    wb.optim.Adam([weight], weight_decay=0.1).step()
    assert large_gpu.ptx and not any(".f64" in ptx for ptx in large_gpu.ptx)


@pytest.mark.parametrize(
    ("shape", "dim", "block", "stages"),
    [((65536, 1024), 1, (32, 8), 1), ((65536, 1024), 0, (32, 8), 2), ((3, 10**8), 1, (256, 1), 2)],
)
def test_reductions_fill_the_gpu_and_read_along_memory(large_gpu, shape, dim, block, stages):
    wb.empty(shape, device="cuda").sum(dim)
    kernel, grid, actual_block = large_gpu.launches[0]
    assert (actual_block, len(large_gpu.launches)) == (block, stages)
    assert math.prod(grid) > 0.9 * LARGE_GPU.resident_blocks
    assert ("team, teams = cuda.threadIdx.x" in kernel.source) == (dim == 0)
    assert not any(".f64" in ptx for ptx in large_gpu.ptx)


@pytest.mark.parametrize(
    ("type", "access"),
    [(wb.float32, r"v4\.\w32"), (wb.bfloat16, r"v(4\.\w16|2\.\w32)"), (wb.float64, r"v2\.\w64")],
    ids=str,
)
def test_long_loops_move_vectors(large_gpu, type, access):
    x = wb.empty(65536, 1024, dtype=type, device="cuda")
    x + x[0], x.softmax(1)
    assert len(large_gpu.ptx) == 2
    for ptx in large_gpu.ptx:
        assert re.search(rf"ld\.global\.(nc\.)?{access}", ptx)
        assert re.search(rf"st\.global\.{access}", ptx) and ".local" not in ptx
    assert "shfl.sync" in large_gpu.ptx[1]


@pytest.mark.parametrize("capability", [(7, 5), (8, 0)])
def test_bfloat16_is_rounded_by_the_hardware_that_can(large_gpu, capability):
    large_gpu.capability = capability
    wb.empty(3, dtype=wb.bfloat16, device="cuda") * 3
    ((kernel, _, _),) = large_gpu.launches
    assert ("cvt.rn.bf16.f32" in compiled(kernel, capability)) == (capability >= (8, 0))


def peak_memory(function):
    wb.cuda.reset_peak_memory_stats()
    before = wb.cuda.memory_allocated()
    function()
    return wb.cuda.max_memory_allocated() - before


def test_a_convolution_has_a_bounded_workspace(large_gpu):
    x, w = (wb.empty(each, device="cuda") for each in [(256, 64, 56, 56), (64, 64, 3, 3)])
    assert peak_memory(lambda: F.conv2d(x, w)) <= x.nbytes + (128 << 20)


def test_attention_takes_memory_in_proportion_to_the_length(large_gpu):
    def train(length):
        x = wb.empty(1, 8, length, 64, dtype=wb.float16, device="cuda", requires_grad=True)
        F.scaled_dot_product_attention(x, x, x).backward(x.detach())

    short, long = (peak_memory(partial(train, length)) for length in (8192, 32768))
    assert long < 2 * short and long < (2 << 30)  # All the scores would take 32 GiB.
    assert {(x.dtype, x.result_dtype) for x in large_gpu.gemms} == {(wb.float16, wb.float32)}


def test_indices_are_wide_only_when_they_must_be(large_gpu):
    for count in (10**8, 2**33):
        wb.empty(count, dtype=wb.float16, device="cuda").neg()
    wb.empty(2**33, dtype=wb.int8, device="cuda")[:: 2**31].neg()
    assert ["index64" in kernel.source for kernel, _, _ in large_gpu.launches] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("capability", [(7, 5), (12, 0)])
def test_the_oldest_and_a_recent_architecture(large_gpu, capability):
    x = wb.empty(4, 500, dtype=wb.float16, device="cuda")
    x.scatter_add_(1, wb.empty(4, 1, dtype=wb.int64, device="cuda"), x.amax(1, keepdim=True))
    for kernel, _, _ in large_gpu.launches:
        assert ".target sm_{}{}".format(*capability) in compiled(kernel, capability)


def test_a_cached_kernel_needs_no_compiler(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    script = """if True:
        import sys, numpy
        vars(numpy).pop("row_stack", None)  # As in NumPy 2.5.
        from workbench.kernels.cuda import loader, sorting
        loader.machine_code(sorting.MERGE, (9, 0))
        print("numba" in sys.modules)
    """
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs == ["True\n", "False\n"]


def test_ptx_that_is_newer_than_the_assembler(compiler):
    from workbench.kernels.cuda.compiler import assemble

    newer = re.sub(r"\.version \S+", ".version 9.99", loader.ptx(sorting.MERGE, (9, 0)))
    assert assemble(newer, (9, 0)).startswith(b"\x7fELF")
    with pytest.raises(RuntimeError, match="could not be assembled: .*retire"):
        assemble(newer.replace("ret;", "retire;"), (9, 0))


def test_another_compiler_does_not_share_cached_kernels(monkeypatch, tmp_path):
    key = loader._toolchain.__wrapped__
    ours, find = key(), loader.toolkit_file
    (other := tmp_path / "libnvvm.so").write_bytes(b"another release")
    monkeypatch.setattr(loader, "toolkit_file", lambda x: other if x == "nvvm" else find(x))
    assert key() != ours
