"""What the kernels assume of the system, and of Numba."""

import ast
import ctypes
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F
from workbench import system
from workbench.kernels.cpu import loader, processor


def test_the_c_library_has_all_that_kernels_call():
    from workbench.kernels.cpu.intrinsics import _C_MATH

    names = [name + suffix for name in _C_MATH.split() for suffix in ("", "f")]
    assert [name for name in (*names, "malloc", "sched_yield") if not system.c_function(name)] == []
    assert ctypes.CFUNCTYPE(*[ctypes.c_float] * 3)(system.c_function("hypotf"))(3, 4) == 5


def test_a_missing_function_raises_before_llvm_aborts():
    with pytest.raises(RuntimeError, match="calls numba_gamma"):
        loader._link("numba_gamma")


@pytest.mark.parametrize("name", ["tan", "sinh", "arctan", "log10", "expm1"])
@pytest.mark.parametrize("type", [np.float32, np.float64])
def test_kernels_reach_the_c_library(name, type):
    x = np.linspace(0.1, 1.4, 2000, dtype=type)
    found = getattr(wb, name)(wb.from_numpy(x)).numpy()
    np.testing.assert_allclose(found, getattr(np, name)(x), 8 * np.finfo(type).eps)


@pytest.mark.parametrize("type", [np.float32, np.float64])
def test_narrow_panels(type):
    rng = np.random.default_rng(0)
    for width in (2, 3, 7, 13):
        a, b = (rng.integers(-4, 5, shape).astype(type) for shape in [(50, 40), (40, width)])
        np.testing.assert_array_equal(wb.from_numpy(a) @ wb.from_numpy(b), a @ b)


def test_a_transposing_copy_of_part_of_a_block():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-4, 5, s).astype(np.float32) for s in [(2, 3, 8, 8), (8, 3, 4, 4)])
    expected = np.einsum("nciajb,ocab->noij", x.reshape(2, 3, 2, 4, 2, 4), w)
    np.testing.assert_array_equal(F.conv2d(wb.tensor(x), wb.tensor(w), stride=4), expected)


@pytest.mark.parametrize(
    ("caches", "expected"),
    [
        ([], (32, 512)),
        ([(1, 48, 2), (2, 1280, 2), (3, 12288, 16)], (48, 1280)),  # Two threads on each core.
        ([(1, 128, 1), (2, 12288, 4)], (128, 3072)),  # Four cores on one cache.
    ],
)
def test_a_cores_share_of_the_caches(monkeypatch, caches, expected):
    told = [system.Cache(level, size << 10, threads) for level, size, threads in caches]
    monkeypatch.setattr(system, "data_caches", lambda: told)
    assert processor.cache_sizes.__wrapped__() == tuple(size << 10 for size in expected)


def test_this_processors_caches_are_plausible():
    first, second = processor.cache_sizes()
    assert 16 << 10 <= first <= 256 << 10 and first < second <= 64 << 20


def test_one_file_uses_numbas_internals():
    public = ("numba.types", "numba.extending.", "numba.core.cgutils")
    users = {
        path.name
        for path in Path(loader.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("numba")
        if not all(f"{node.module}.{each.name}".startswith(public) for each in node.names)
    }
    assert users == {"front_end.py"}


def test_a_failure_under_an_untested_numba_says_so(monkeypatch):
    from workbench.kernels.cpu import compiler, front_end

    monkeypatch.setattr(front_end, "NEWEST_TESTED", (0, 61))
    monkeypatch.delattr(front_end.compiler, "compile_extra")
    with pytest.raises(AttributeError, match=r"numba==0\.61"):
        front_end.translate(lambda *_: 0, compiler.KERNEL)
