"""Indexing, conversion and the other general operators, as aten spells them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import workbench as wb
from workbench.jit.operators.registry import ADAPTERS, adapts
from workbench.ops.slicing import SLICE
from workbench.tensor import Tensor

Indices = list[Tensor | None]


@adapts("slice")
def slice_of(input: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    if not input.ndim:
        raise IndexError("slice() cannot be applied to a 0-dim tensor")
    if step <= 0:
        raise RuntimeError(f"slice step must be positive, got {step}")
    dim = input._spec.dim(dim)
    size = input._spec.shape[dim]
    taken = range(size)[start:end:step]
    return SLICE(input, dim, taken.start, len(taken), min(step, max(size, 1)))


def _subscript(indices: Indices) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _is_number(index: Tensor | None) -> bool:
    return index is not None and not index.ndim and index.dtype not in (wb.bool, wb.uint8)


@adapts("index")
def index(input: Tensor, indices: Indices) -> Tensor:
    """In a subscript a 0-d tensor counts as an int and gives a view. Here it is a tensor."""
    given = [each for each in indices if each is not None]
    if given and all(map(_is_number, given)):
        return input[_subscript(indices)].clone()
    return input[_subscript([e.view(1) if e is not None and _is_number(e) else e for e in indices])]


@adapts("index_put_", "_index_put_impl_")
def index_put_(
    input: Tensor, indices: Indices, values: Tensor, accumulate: bool, unsafe: bool = False
) -> Tensor:
    given = [each for each in indices if each is not None]
    if len(given) == len(indices) and (accumulate or values.ndim):
        return input.index_put_(given, values, accumulate)
    if accumulate:
        # Look the positions up, and add along the one dimension that they number.
        places = wb.arange(input.numel(), device=input.device).view(input.shape)
        chosen = index(places, indices)
        return input.put_(chosen, values.expand(chosen.shape), accumulate=True)
    if not all(map(_is_number, given)):
        indices = [e.view(1) if e is not None and _is_number(e) else e for e in indices]
    input[_subscript(indices)] = values
    return input


@adapts("index_put")
def index_put(input: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    return index_put_(input.clone(), indices, values, accumulate)


@adapts("to")
def to(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """Every overload has its targets first, then `non_blocking` and `copy`."""
    flags = [each for each in args if isinstance(each, bool)]
    copy = flags[1] if flags else options.get("copy", False)
    for each in args:
        if isinstance(each, Tensor):
            options |= {"dtype": each.dtype, "device": each.device}
        elif isinstance(each, wb.dtype | wb.device | wb.memory_format):
            options["dtype" if isinstance(each, wb.dtype) else type(each).__name__] = each
    if options.pop("layout", input.layout) is not input.layout:
        raise RuntimeError(f"to() cannot change the layout of {input._spec}")
    options["copy"] = copy
    return input.to(**options)


@adapts("unique_consecutive")
def unique_consecutive(input: Tensor, inverse: bool, counts: bool, dim: int | None) -> Any:
    return wb.unique_consecutive(input, True, True, dim)


@adapts("stft")
def stft(input: Tensor, *args: Any) -> Tensor:
    """The overload without `center` and `pad_mode` is for input that is padded already."""
    if len(args) == 8:
        args = (*args[:4], False, "reflect", *args[4:])
    return wb.stft(input, *args)


@adapts("gather")
def gather(input: Tensor, dim: int, index: Tensor, sparse_grad: bool = False, **out: Any) -> Tensor:
    if sparse_grad:
        raise NotImplementedError("gather: sparse gradients are not implemented")
    return wb.gather(input, dim, index, **out)


@adapts("to_sparse")
def to_sparse(input: Tensor, *sparse_dim: int, dense_dim: int | None = None, **rest: Any) -> Tensor:
    dims = sparse_dim if dense_dim is None else [input.ndim - dense_dim]
    return input.to_sparse(*dims, **rest)


@adapts("norm_except_dim")
def norm_except_dim(v: Tensor, power: int, dim: int) -> Tensor:
    if dim == -1:
        return v.norm(power)
    return v.unsqueeze(-1).norm(power, [d for d in range(v.ndim + 1) if d != dim % v.ndim], True)[
        ..., 0
    ]


@adapts("_assert_async")
def assert_true(input: Tensor, message: str = "Expected a tensor with a nonzero value") -> None:
    if not input:
        raise RuntimeError(message)


def _without_grad(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(tensor: Tensor, *args: Any) -> Tensor:
        with wb.no_grad():
            return method(tensor, *args)

    return run


def _cast(dtype: wb.dtype) -> Callable[..., Tensor]:
    return lambda input, non_blocking: input.to(dtype)


def _split_apart(*args: Any) -> list[Tensor]:
    """A write to one of these pieces must not count against the gradient of another."""
    return [each.clone() for each in wb.split(*args)]


def _unique(input: Tensor, dim: int | None = None) -> Any:
    return wb.unique(input, True, True, True, dim)


ADAPTERS |= {
    "alias": lambda input: input[...],
    "lift_fresh": lambda input: input,
    "numpy_T": lambda input: input.T,
    "matrix_H": lambda input: input.H,
    "_unsafe_view": Tensor.view,
    "unsafe_chunk": lambda *args: [each.clone() for each in wb.chunk(*args)],
    "unsafe_split": _split_apart,
    "unsafe_split_with_sizes": _split_apart,
    "_lu_with_info": lambda input, pivot, check: wb.linalg.lu_factor_ex(input, pivot=pivot),
    "_to_copy": lambda input, **options: to(input, **options, copy=True),
    "_shape_as_tensor": lambda input: wb.tensor(input.shape, dtype=wb.int64, device="cpu"),
    "_reshape_from_tensor": lambda input, shape: input.reshape(shape.tolist()),
    "_dim_arange": lambda like, dim: wb.arange(like.size(dim), device=like.device),
    "_list_to_tensor": lambda items: wb.tensor(items, dtype=wb.int32),
    "_tensor_to_list": Tensor.tolist,
    "nonzero_numpy": lambda input: input.nonzero(as_tuple=True),
    "_unique": lambda input, *wanted: _unique(input)[:2],
    "_unique2": lambda input, *wanted: _unique(input),
    "unique_dim": lambda input, dim, *wanted: _unique(input, dim),
    "einsum": lambda equation, tensors, path=None: wb.einsum(equation, *tensors),
    "tensordot": lambda a, b, left, right, **out: wb.tensordot(a, b, (left, right), **out),
    "cdist": lambda x1, x2, p, compute_mode: wb.cdist(x1, x2, p),
    "broadcast_tensors": lambda tensors: wb.broadcast_tensors(*tensors),
    "block_diag": lambda tensors: wb.block_diag(*tensors),
    "cartesian_prod": lambda tensors: wb.cartesian_prod(*tensors),
    "chain_matmul": lambda matrices, **out: wb.chain_matmul(*matrices, **out),
    "expand_copy": lambda input, size, implicit=False, **out: wb.expand_copy(input, size, **out),
    "frobenius_norm": lambda input, dim, keepdim: wb.norm(input, 2, dim, keepdim),
    "nuclear_norm": lambda input, *args: wb.norm(input, "nuc", (None, *args)[-2], args[-1]),
    "is_pinned": lambda input, device: input.is_pinned(),
    "pin_memory": lambda input, device: input.pin_memory(),
    "_no_grad_fill_": _without_grad(Tensor.fill_),
    "_no_grad_zero_": _without_grad(Tensor.zero_),
    "_no_grad_normal_": _without_grad(lambda x, a, b, source: x.normal_(a, b, generator=source)),
    "_no_grad_uniform_": _without_grad(lambda x, a, b, source: x.uniform_(a, b, generator=source)),
    "_cast_Byte": _cast(wb.uint8),
    "_cast_Char": _cast(wb.int8),
    "_cast_Short": _cast(wb.int16),
    "_cast_Int": _cast(wb.int32),
    "_cast_Long": _cast(wb.int64),
    "_cast_Half": _cast(wb.float16),
    "_cast_Float": _cast(wb.float32),
    "_cast_Double": _cast(wb.float64),
}


def _with_alpha(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """With a number as `other`, aten takes `alpha` by position."""

    def run(input: Tensor, other: Any, alpha: Any = 1, **out: Any) -> Tensor:
        if alpha == 1 and not out:
            return function(input, other)
        return function(input, other, alpha=alpha, **out)

    return run


for _name in ("add", "sub", "subtract", "rsub"):
    ADAPTERS[_name] = _with_alpha(getattr(wb, _name))
for _name in ("add_", "sub_", "subtract_"):
    ADAPTERS[_name] = _with_alpha(getattr(Tensor, _name))
ADAPTERS["_add_relu"] = _with_alpha(lambda *args, **alpha: wb.add(*args, **alpha).relu())
ADAPTERS["_add_relu_"] = _with_alpha(lambda *args, **alpha: Tensor.add_(*args, **alpha).relu_())
