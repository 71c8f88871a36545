"""Forms of the functions of `workbench` that take other arguments than their operators do."""

from typing import Any

from workbench.jit.operators.forms.collecting import forms_in
from workbench.jit.operators.namespace import aten
from workbench.tensor import Tensor


def _listed(tensors: Any) -> Any:
    """For functions that take several tensors, or one list of them."""
    if isinstance(tensors[0], (list, tuple)):
        return tensors[0]
    return tensors


def einsum(equation: str, *operands: Any) -> Any:
    return aten.einsum(equation, _listed(operands))


def meshgrid(*tensors: Any, indexing: str | None = None) -> Any:
    if indexing is None:
        return aten.meshgrid(_listed(tensors), indexing="ij")
    return aten.meshgrid(_listed(tensors), indexing=indexing)


def broadcast_tensors(*tensors: Any) -> Any:
    return aten.broadcast_tensors(_listed(tensors))


def block_diag(*tensors: Any) -> Any:
    return aten.block_diag(_listed(tensors))


def cartesian_prod(*tensors: Any) -> Any:
    return aten.cartesian_prod(_listed(tensors))


def chain_matmul(*matrices: Any) -> Any:
    return aten.chain_matmul(_listed(matrices))


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Any:
    if isinstance(dims, int):
        return aten.tensordot(a, b, [i - dims for i in range(dims)], [i + 0 for i in range(dims)])
    return aten.tensordot(a, b, dims[0], dims[1])


def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = "") -> Any:
    """The distances are computed exactly, whatever `compute_mode` allows."""
    return aten.cdist(x1, x2, p, 2)


def split(
    input: Tensor, split_size_or_sections: Any = None, dim: int = 0, split_size: Any = None
) -> Any:
    if split_size is None:
        return aten.split(input, split_size_or_sections, dim)
    return aten.split(input, split_size, dim)


def nonzero(input: Tensor, as_tuple: bool = False) -> Any:
    if as_tuple:
        return aten.nonzero_numpy(input)
    return aten.nonzero(input)


def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    if isinstance(p, str):
        if p == "fro":
            return aten.linalg_vector_norm(input, 2, dim, keepdim, dtype=dtype)
        return aten.linalg_norm(input, p, dim, keepdim, dtype=dtype)
    if p is None:
        return aten.linalg_vector_norm(input, 2, dim, keepdim, dtype=dtype)
    return aten.linalg_vector_norm(input, p, dim, keepdim, dtype=dtype)


def lu(input: Tensor, pivot: bool = True, get_infos: bool = False) -> Any:
    factors, pivots, info = aten._lu_with_info(input, pivot, not get_infos)
    return (factors, pivots, info) if get_infos else (factors, pivots)


def _wanted(results: Any, inverse: bool, counts: bool) -> Any:
    if inverse:
        if counts:
            return results
        return results[0], results[1]
    if counts:
        return results[0], results[2]
    return results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    if dim is None:
        results = aten._unique2(input, sorted, return_inverse, return_counts)
    else:
        results = aten.unique_dim(input, dim, sorted, return_inverse, return_counts)
    return _wanted(results, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    results = aten.unique_consecutive(input, return_inverse, return_counts, dim)
    return _wanted(results, return_inverse, return_counts)


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Any:
    return aten.stft(
        input,
        n_fft,
        hop_length,
        win_length,
        window,
        center,
        pad_mode,
        normalized,
        onesided,
        return_complex,
    )


FORMS = forms_in(globals())
