"""The driver and cuBLAS path: against NVIDIA's headers, and on the mock."""

import ctypes
import importlib.metadata
import re
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
import workbench.nn.functional as F
from support.mock_cuda import GEMM_TYPES
from workbench.kernels.cuda import biased, devices, graphs, hardware, libraries
from workbench.kernels.cuda.gpu import Gemm, Matrix

C_TYPES = {
    **dict.fromkeys(("int", "CUdevice", "CUdevice_attribute", "CUpointer_attribute"), ctypes.c_int),
    **dict.fromkeys(("cudaDataType", "cublasOperation_t", "cublasGemmAlgo_t"), ctypes.c_int),
    **dict.fromkeys(("cublasMath_t", "cudaDataType_t"), ctypes.c_int),
    **{f"cublasLtMatmul{name}Attributes_t": ctypes.c_int for name in ("Desc", "Preference")},
    **{
        f"cublasLt{name}_t": ctypes.c_void_p
        for name in ("Handle", "MatmulDesc", "MatrixLayout", "MatmulPreference")
    },
    "uint64_t": ctypes.c_uint64,
    **dict.fromkeys(
        ("CUcontext", "CUstream", "CUevent", "CUmodule", "CUfunction"), ctypes.c_void_p
    ),
    **dict.fromkeys(("CUgraph", "CUgraphNode", "CUgraphExec", "CUkernel"), ctypes.c_void_p),
    "CUstreamCaptureMode": ctypes.c_int,
    "cudaStream_t": ctypes.c_void_p,
    "unsigned long long": ctypes.c_uint64,
    "cublasHandle_t": ctypes.c_void_p,
    "cublasComputeType_t": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "size_t": ctypes.c_size_t,
    "CUdeviceptr": ctypes.c_uint64,
    "int64_t": ctypes.c_int64,
    "long long int": ctypes.c_int64,
}


def header(name):
    for package in ("nvidia-cuda-runtime", "nvidia-cublas"):
        for file in next((d.files for d in importlib.metadata.distributions(name=package)), []):
            if file.name == name and file.parent.name == "include":
                return Path(file.locate()).read_text()
    pytest.skip(f"no installed NVIDIA wheel has {name}")


def declared_parameters(text, name):
    declaration = re.search(rf"API\s+{name}\((.*?)\);", text, re.S)[1]
    declaration = re.sub(r"//|/\*.*?\*/", "", declaration).replace("[]", "*")
    parameters = [] if declaration == "void" else declaration.split(",")
    return [
        ctypes.c_void_p if "*" in each else C_TYPES[each.strip().rsplit(" ", 1)[0]]
        for each in parameters
    ]


def test_signatures_match_the_headers():
    text = header("cuda.h")
    for symbol, parameters in libraries.DRIVER.items():
        # A C program calls the plain name, which a macro may turn into a versioned symbol.
        name = symbol.removesuffix("_v2").removesuffix("WithFlags")
        macro = re.search(rf"#define {name} .*?({name}\w*)", text)
        assert (macro[1] if macro else name) == symbol
        assert declared_parameters(text, name) == parameters, symbol
    for symbol, parameters in libraries.CUBLAS.items():
        assert declared_parameters(header("cublas_api.h"), symbol) == parameters, symbol
    for symbol, parameters in libraries.CUBLAS_LT.items():
        assert declared_parameters(header("cublasLt.h"), symbol) == parameters, symbol


def test_a_kernel_node_matches_the_header():
    text = header("cuda.h")
    assert "typedef CUDA_KERNEL_NODE_PARAMS_v2 CUDA_KERNEL_NODE_PARAMS;" in text
    body = re.search(r"CUDA_KERNEL_NODE_PARAMS_v2_st \{(.*?)\}", text, re.S)[1]
    fields = re.findall(r"^ *([\w ]+) (\**)(\w+);", body, re.M)
    assert libraries.KernelNode._fields_ == tuple(
        (name, ctypes.c_void_p if stars else C_TYPES[type]) for type, stars, name in fields
    )


def test_constants_match_the_headers():
    text = (
        header("cuda.h") + header("cublas_api.h") + header("library_types.h") + header("cublasLt.h")
    )
    names = {
        "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT": hardware.MULTIPROCESSORS,
        "CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR": hardware.THREADS_PER_MULTIPROCESSOR,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": hardware.MAJOR,
        "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": hardware.MINOR,
        "CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL": devices.DEVICE_ORDINAL,
        "CUDA_ERROR_OUT_OF_MEMORY": hardware.OUT_OF_MEMORY,
        "CUDA_ERROR_NOT_READY": hardware.NOT_READY,
        "CUBLAS_STATUS_ALLOC_FAILED": hardware.CUBLAS_OUT_OF_MEMORY,
        "CUBLAS_COMPUTE_32F": hardware.COMPUTE_32F,
        "CUBLAS_COMPUTE_64F": hardware.COMPUTE_64F,
        "CUBLAS_GEMM_DEFAULT": hardware.DEFAULT_ALGORITHM,
        "CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION": (
            hardware.DISALLOW_REDUCED_PRECISION_REDUCTION
        ),
        "CU_STREAM_NON_BLOCKING": hardware.STREAM_NON_BLOCKING,
        "CU_STREAM_CAPTURE_MODE_RELAXED": graphs.CAPTURE_RELAXED,
        **{
            f"CUBLASLT_MATMUL_DESC_{name}": getattr(biased, name)
            for name in ("TRANSA", "TRANSB", "EPILOGUE", "BIAS_POINTER")
        },
        **{
            f"CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_{letter}_BYTES": number
            for letter, number in zip("ABCD", biased.MIN_ALIGNMENTS, strict=True)
        },
        "CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES": biased.MAX_WORKSPACE_BYTES,
        "CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK": biased.REDUCTION_SCHEME_MASK,
        "CUBLASLT_EPILOGUE_BIAS": biased.EPILOGUE_BIAS,
        "CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE": biased.REDUCE_IN_COMPUTE_TYPE,
        "CUBLAS_STATUS_NOT_SUPPORTED": biased.NOT_SUPPORTED,
        "CUBLAS_OP_N": False,
        "CUBLAS_OP_T": True,
    }
    for type, number in hardware.DATA_TYPES.items():
        letters = "C" if type.is_complex else "R", "BF" if type is wb.bfloat16 else "F"
        names[f"CUDA_{letters[0]}_{8 * type.to_real().itemsize}{letters[1]}"] = number
        assert GEMM_TYPES[number][0] == type.numpy
    for name, number in names.items():
        assert int(re.search(rf"\b{name} *= *(-?\w+)", text)[1], 0) == number, name
    assert re.search(rf"#define CU_MEMHOSTALLOC_PORTABLE +{hardware.HOST_PORTABLE:#04x}", text)
    assert f"#define CU_STREAM_PER_THREAD ((CUstream){hardware.STREAM_PER_THREAD:#x})" in text


def test_the_installed_cublas_has_our_functions():
    header("cublas_api.h")
    library = libraries.load_library("cublas")
    assert all(hasattr(library, name) for name in (*libraries.CUBLAS, "cublasGetStatusString"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"devices": 0}, "no CUDA-capable device"),
        ({"version": 12040}, "supports CUDA 12.4, and 13.0 or later is needed"),
        ({"capability": (7, 0)}, "compute capability 7.0, and 7.5 or later is needed"),
    ],
)
def test_an_unusable_gpu_is_explained(install_mock, options, cause):
    install_mock(**options)
    with pytest.raises(RuntimeError, match=cause):
        wb.ones(2, device="cuda")


def test_a_missing_package_is_named(install_mock, monkeypatch):
    install_mock()
    monkeypatch.setitem(devices._PACKAGES, "absent_module", "numba-cuda")
    assert not wb.cuda.is_available()
    with pytest.raises(RuntimeError, match="numba-cuda is not installed: pip install"):
        wb.ones(2).cuda()


def test_nothing_waits_until_a_value_is_read(mock):
    x = wb.tensor([[1.0, 2.0], [3.0, 4.0]], device="cuda")
    total = (x @ x)[wb.tensor([1, 1], device="cuda")].sum()
    assert mock.finished == 0
    assert total.item() == 2 * (15 + 22)


def test_a_small_upload_is_not_changed_by_later_writes_to_its_source(mock):
    source = wb.ones(3)
    uploaded = source.cuda()
    source.zero_()
    assert uploaded.tolist() == [1, 1, 1]


def test_large_transfers(mock):
    values = np.arange(20_000)
    storage = wb.empty(20_000, dtype=wb.int64, device="cuda")._storage
    storage.gpu.upload(storage.address, values)
    assert np.array_equal(
        storage.gpu.download(storage.address, values.nbytes).view(np.int64), values
    )


def test_a_repeated_op_costs_only_a_launch(mock):
    x = wb.empty(5, device="cuda")
    x * 2.5
    mock.calls.clear()
    x * 3.5
    assert mock.calls == ["cuCtxGetCurrent", "cuLaunchKernel"]


def test_matrices_in_either_order_are_not_copied(mock):
    a, b = wb.empty(2, 6, 8, device="cuda")[:, :3, :5], wb.empty(2, 4, 5, device="cuda").mT
    out = a @ b
    (gemm,) = mock.gemms
    assert (gemm.a, gemm.b, gemm.c, gemm.batch) == (b.data_ptr(), a.data_ptr(), out.data_ptr(), 2)
    assert "cuLaunchKernel" not in mock.calls


@pytest.mark.parametrize(("least_alignment", "kernels"), [(1, 0), (16, 1)])
def test_the_product_adds_the_bias_if_it_can(roomy_mock, least_alignment, kernels):
    roomy_mock.least_alignment = least_alignment
    given = [wb.arange(13.0)[1:].view(3, 4), wb.arange(20.0).view(5, 4), wb.arange(5.0)]
    on_gpu = [x.cuda() for x in given]
    assert F.linear(*on_gpu).tolist() == F.linear(*given).tolist()
    assert roomy_mock.calls.count("cuLaunchKernel") == kernels


def test_the_installed_cublas_lt_takes_our_descriptions():
    """All but the search for an algorithm runs without a GPU."""
    header("cublasLt.h")
    searches, library = [], SimpleNamespace(**vars(libraries.cublas_lt.__wrapped__()))
    library.cublasLtMatmulAlgoGetHeuristic = lambda *arguments: searches.append(arguments)
    matrices = Matrix(True, 4, 0), Matrix(False, 4, 0), Matrix(False, 5, 0)
    with pytest.raises(RuntimeError, match="has no algorithm"):
        biased.BiasedProduct(
            library, None, (0, 1 << 20), Gemm(wb.half, 5, 3, 4, 1, *matrices, True, wb.half)
        )
    assert len(searches) == 1
    body = re.search(r"\{([^{]*)\} cublasLtMatmulHeuristicResult_t", header("cublasLt.h"))[1]
    fields = re.findall(r"^ +\w+ (\w+)(?:\[4\])?;", body, re.M)
    assert fields == [name for name, _ in biased.Choice._fields_]


def test_older_gpus_multiply_bfloat16_as_float32(install_mock):
    mock = install_mock(capability=(7, 5))
    x = wb.tensor([[1, 2], [3, 4]], dtype=wb.bfloat16, device="cuda")
    assert (x @ x).tolist() == [[7, 10], [15, 22]]
    assert [gemm.element for gemm in mock.gemms] == [np.float32]


def test_threads_launch_with_their_own_arguments(mock):
    x, results = wb.tensor([1.0], device="cuda"), {}
    x * 0.5

    def work(factor):
        results[factor] = [x * factor for _ in range(20)]

    threads = [threading.Thread(target=work, args=(factor,)) for factor in (2.0, 3.0, 4.0)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert all(each.item() == factor for factor in (2.0, 3.0, 4.0) for each in results[factor])


def test_two_devices(install_mock):
    install_mock(devices=2)
    first = wb.tensor([[1.0, 2.0], [3.0, 4.0]], device="cuda:0")
    second = first.to("cuda:1")
    assert ((first * 2.0).tolist(), (second @ second).tolist()) == (
        [[2, 4], [6, 8]],
        [[7, 10], [15, 22]],
    )
    assert wb.cuda.get_device_name(1) == "Mock 1"
    holder = type("Array", (), {"__cuda_array_interface__": second.__cuda_array_interface__})
    assert wb.as_tensor(holder).device == second.device
    with pytest.raises(RuntimeError, match="same device"):
        first + second
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        first.to("cuda:2")


def test_spare_and_unreachable_memory_is_given_up_before_failing(mock):
    def megabytes(count):
        return wb.empty(count << 20, dtype=wb.uint8, device="cuda")

    cycle = [megabytes(3)]
    cycle.append(cycle)
    megabytes(4)
    del cycle
    kept = megabytes(7)
    with pytest.raises(
        wb.cuda.OutOfMemoryError, match="Tried to allocate 2.00 MiB .* hold 7.00 MiB"
    ):
        megabytes(2)
    del kept
    assert megabytes(2).numel() == 2 << 20


def test_memory_is_not_freed_under_a_queued_kernel(mock):
    result = wb.tensor([1.0, 2.0], device="cuda") * 2.0
    wb.cuda.empty_cache()
    assert "cuMemFree_v2" in mock.calls
    assert result.tolist() == [2, 4]


def test_cublas_gets_the_spare_memory_that_it_needs(mock, monkeypatch):
    create = mock.cublasCreate_v2
    monkeypatch.setattr(
        mock, "cublasCreate_v2", lambda at: create(at) if mock.free_memory > 4 << 20 else 3
    )
    x, large = wb.tensor([[1.0, 0], [0, 2]], device="cuda"), wb.empty(6 << 18, device="cuda")
    with pytest.raises(wb.cuda.OutOfMemoryError, match="cuBLAS"):
        x @ x
    del large
    assert (x @ x).tolist() == [[1, 0], [0, 4]]


def test_events_mark_places_in_the_queue(mock):
    x = wb.empty(3, device="cuda")
    start, end = wb.cuda.Event(enable_timing=True), wb.cuda.Event(enable_timing=True)
    start.record()
    x * 2.0 * 3.0
    end.record()
    assert not end.query()
    with pytest.raises(RuntimeError, match="must be completed"):
        start.elapsed_time(end)
    end.synchronize()
    assert start.elapsed_time(end) == 2
    del start, end
    assert not mock.events


@pytest.mark.parametrize(("callers", "ours", "after"), [(1, 0, 1), (0, 1, 0), (-1, 1, -1)])
def test_the_callers_context_is_restored(install_mock, callers, ours, after):
    mock = install_mock(devices=2)
    mock.thread.device = callers
    x = wb.tensor([[1.0, 2.0], [3.0, 4.0]], device=f"cuda:{ours}")
    assert (x @ x * 2.0).tolist() == [[14, 20], [30, 44]]
    assert mock.thread.device == after
