"""The ops and tensor methods that are more than one operator with its arguments rearranged.

A form lists the parameters that it needs. Their order and defaults come from the real function.
"""

from typing import Any

from workbench.jit.operators.forms import aten_arguments
from workbench.jit.operators.namespace import aten
from workbench.tensor import Tensor


def einsum(args: Any) -> Any:
    return aten.einsum(args[0], aten_arguments.tensors(args[1:]))


def chain_matmul(matrices: Any) -> Any:
    return aten.chain_matmul(aten_arguments.tensors(matrices))


def tensordot(a: Tensor, b: Tensor, dims: Any) -> Any:
    if isinstance(dims, int):
        return aten.tensordot(a, b, list(range(-dims, 0)), list(range(dims)))
    return aten.tensordot(a, b, dims[0], dims[1])


def split(input: Tensor, split_size_or_sections: Any, dim: int, split_size: Any) -> Any:
    return aten.split(input, split_size_or_sections if split_size is None else split_size, dim)


def nonzero(input: Tensor, as_tuple: bool) -> Any:
    return aten.nonzero_numpy(input) if as_tuple else aten.nonzero(input)


def norm(input: Tensor, p: Any, dim: Any, keepdim: bool, dtype: Any) -> Any:
    if not isinstance(p, str):
        return aten.linalg_vector_norm(input, 2 if p is None else p, dim, keepdim, dtype=dtype)
    if p == "fro":
        return aten.linalg_vector_norm(input, 2, dim, keepdim, dtype=dtype)
    return aten.linalg_norm(input, p, dim, keepdim, dtype=dtype)


def lu(input: Tensor, pivot: bool, get_infos: bool) -> Any:
    results = aten._lu_with_info(input, pivot, not get_infos)
    return results[:] if get_infos else results[:2]


def _wanted(results: Any, inverse: bool, counts: bool) -> Any:
    if inverse:
        return results if counts else results[:2]
    return results[::2] if counts else results[0]


def unique(input: Tensor, sorted: bool, return_inverse: bool, return_counts: bool, dim: Any) -> Any:
    if dim is None:
        results = aten._unique2(input, sorted, return_inverse, return_counts)
    else:
        results = aten.unique_dim(input, dim, sorted, return_inverse, return_counts)
    return _wanted(results, return_inverse, return_counts)


def unique_consecutive(input: Tensor, return_inverse: bool, return_counts: bool, dim: Any) -> Any:
    results = aten.unique_consecutive(input, return_inverse, return_counts, dim)
    return _wanted(results, return_inverse, return_counts)


def new_tensor(self: Tensor, data: Any, dtype: Any, device: Any, requires_grad: bool) -> Any:
    dtype = self.dtype if dtype is None else dtype
    device = self.device if device is None else device
    if isinstance(data, Tensor):
        return aten.to(data.detach(), device, dtype, False, True).requires_grad_(requires_grad)
    return aten.tensor(data, dtype=dtype, device=device, requires_grad=requires_grad)


def type(self: Tensor, dtype: Any) -> Any:
    """Only with a dtype: a script has no names of tensor types."""
    return aten.to(self, dtype)


def product(numbers: list[int]) -> int:
    """`math.prod`, for sizes."""
    result = 1
    for number in numbers:
        result *= number
    return result


def _by_name(*forms: Any) -> dict[str, Any]:
    return {form.__name__: form for form in forms}


# A string names the operator that takes the function's arguments, once they are rearranged.
_SHARED = _by_name(split, nonzero, norm, unique, unique_consecutive) | {"stft": "stft"}
METHODS = _SHARED | _by_name(new_tensor) | {name: name for name in ("where", "polygamma")}
FUNCTIONS = _SHARED | _by_name(einsum, chain_matmul, tensordot, lu)
FUNCTIONS |= {name: name for name in ("block_diag", "broadcast_tensors", "cartesian_prod")}
FUNCTIONS |= {name: name for name in ("cdist", "meshgrid")}
