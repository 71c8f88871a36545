"""Indexing, conversion and the other general operators, as aten spells them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench import linalg
from workbench.core.grad_mode import no_grad
from workbench.jit.operators.operator_registry import ADAPTERS, PUBLIC_API, adapts
from workbench.ops.linear.contractions import einsum
from workbench.ops.linear.tensor_products import cdist, tensordot
from workbench.ops.shapes.slices import SLICE
from workbench.ops.shapes.view_copies import expand_copy
from workbench.ops.tensors.factories import arange
from workbench.ops.tensors.from_data import tensor
from workbench.spec import devices, dtypes, strides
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
    return index is not None and not index.ndim and index.dtype not in (dtypes.bool, dtypes.uint8)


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
        positions = arange(input.numel(), device=input.device).view(input.shape)
        chosen = index(positions, indices)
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
        elif isinstance(each, dtypes.dtype | devices.device | strides.memory_format):
            options["dtype" if isinstance(each, dtypes.dtype) else type(each).__name__] = each
    if options.pop("layout", input.layout) is not input.layout:
        raise RuntimeError(f"to() cannot change the layout of {input._spec}")
    options["copy"] = copy
    return input.to(**options)


@adapts("unique_consecutive")
def unique_consecutive(input: Tensor, inverse: bool, counts: bool, dim: int | None) -> Any:
    return input.unique_consecutive(True, True, dim)


@adapts("stft")
def stft(input: Tensor, *args: Any) -> Tensor:
    """The overload without `center` and `pad_mode` is for input that is padded already."""
    if len(args) == 8:
        args = (*args[:4], False, "reflect", *args[4:])
    return input.stft(*args)


@adapts("gather")
def gather(input: Tensor, dim: int, index: Tensor, sparse_grad: bool = False, **out: Any) -> Tensor:
    if sparse_grad:
        raise NotImplementedError("gather: sparse gradients are not implemented")
    return Tensor.gather(input, dim, index, **out)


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


def _split_apart(*args: Any) -> list[Tensor]:
    """A write to one of these pieces must not count against the gradient of another."""
    return [each.clone() for each in Tensor.split(*args)]


def _unique(input: Tensor, dim: int | None = None) -> Any:
    return input.unique(True, True, True, dim)


ADAPTERS |= {
    "alias": lambda input: input[...],
    "lift_fresh": lambda input: input,
    "numpy_T": lambda input: input.T,
    "matrix_H": lambda input: input.H,
    "_unsafe_view": Tensor.view,
    "unsafe_chunk": lambda *args: [each.clone() for each in Tensor.chunk(*args)],
    "unsafe_split": _split_apart,
    "unsafe_split_with_sizes": _split_apart,
    "_lu_with_info": lambda input, pivot, check: linalg.lu_factor_ex(input, pivot=pivot),
    "_to_copy": lambda input, **options: to(input, **options, copy=True),
    "_shape_as_tensor": lambda input: tensor(input.shape, dtype=dtypes.int64, device="cpu"),
    "_reshape_from_tensor": lambda input, shape: input.reshape(shape.tolist()),
    "_dim_arange": lambda like, dim: arange(like.size(dim), device=like.device),
    "_list_to_tensor": lambda items: tensor(items, dtype=dtypes.int32),
    "_tensor_to_list": Tensor.tolist,
    "nonzero_numpy": lambda input: input.nonzero(as_tuple=True),
    "_unique": lambda input, *wanted: _unique(input)[:2],
    "_unique2": lambda input, *wanted: _unique(input),
    "unique_dim": lambda input, dim, *wanted: _unique(input, dim),
    "einsum": lambda equation, tensors, path=None: einsum(equation, *tensors),
    "tensordot": lambda a, b, left, right, **out: tensordot(a, b, (left, right), **out),
    "cdist": lambda x1, x2, p, compute_mode: cdist(x1, x2, p),
    "expand_copy": lambda input, size, implicit=False, **out: expand_copy(input, size, **out),
    "frobenius_norm": lambda input, dim, keepdim: input.norm(2, dim, keepdim),
    "nuclear_norm": lambda input, *args: input.norm("nuc", (None, *args)[-2], args[-1]),
    "is_pinned": lambda input, device: input.is_pinned(),
    "pin_memory": lambda input, device: input.pin_memory(),
    "_no_grad_fill_": no_grad()(Tensor.fill_),
    "_no_grad_zero_": no_grad()(Tensor.zero_),
    "_no_grad_normal_": no_grad()(lambda x, a, b, source: x.normal_(a, b, generator=source)),
    "_no_grad_uniform_": no_grad()(lambda x, a, b, source: x.uniform_(a, b, generator=source)),
}


def _with_alpha(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """With a number as `other`, aten takes `alpha` by position."""

    def run(input: Tensor, other: Any, alpha: Any = 1, **out: Any) -> Tensor:
        if alpha == 1 and not out:
            return function(input, other)
        return function(input, other, alpha=alpha, **out)

    return run


def _spreading(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tensors, **out: function(*tensors, **out)


for _name in ("block_diag", "broadcast_tensors", "cartesian_prod", "chain_matmul"):
    ADAPTERS[_name] = _spreading(getattr(PUBLIC_API, _name))
for _name in ("add", "sub", "subtract", "rsub"):
    ADAPTERS[_name] = _with_alpha(getattr(PUBLIC_API, _name))
for _name in ("add_", "sub_", "subtract_"):
    ADAPTERS[_name] = _with_alpha(getattr(Tensor, _name))
for _name in ("byte", "char", "short", "int", "long", "half", "float", "double"):
    ADAPTERS[f"_cast_{_name.title()}"] = lambda input, _, name=_name: getattr(input, name)()
ADAPTERS["_add_relu"] = _with_alpha(lambda *args, **alpha: Tensor.add(*args, **alpha).relu())
ADAPTERS["_add_relu_"] = _with_alpha(lambda *args, **alpha: Tensor.add_(*args, **alpha).relu_())
