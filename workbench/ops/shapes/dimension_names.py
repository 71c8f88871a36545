"""Giving, changing and aligning dimension names."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any

from workbench.core.base import Tensor
from workbench.core.dispatch import public, public_reading_data
from workbench.core.views import View
from workbench.ops.shapes.views import PERMUTE
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import names as name_rules
from workbench.spec.names import Names

__all__ = ["has_names"]

Name = str | EllipsisType | None

RENAME = View(
    "alias", lambda spec, names: (spec.with_names(names), 0), lambda grad, spec, names: grad
)


def has_names(self: Tensor) -> bool:
    """Whether any dimension has a name."""
    return self._spec.names is not None


def _split_at_ellipsis(names: Sequence[Name]) -> tuple[list[str | None], list[str | None] | None]:
    """The names before `...`, and those after it or None if there is none."""
    parts: list[list[str | None]] = [[]]
    for name in names:
        if isinstance(name, EllipsisType) or name == "...":
            parts.append([])
        else:
            parts[-1].append(name)
    if len(parts) > 2:
        raise RuntimeError(f"only one ... is allowed in {tuple(names)}")
    return parts[0], parts[1] if len(parts) == 2 else None


def _spelled_out(tensor: Tensor, names: Sequence[Name]) -> Names:
    """Names for every dimension, where `...` keeps the current ones."""
    before, after = _split_at_ellipsis(names)
    if after is not None:
        before += [*tensor.names[len(before) : max(tensor.ndim - len(after), 0)], *after]
    return name_rules.parse(before, tensor.ndim)


def _renamed(tensor: Tensor, names: Sequence[Name], changes: dict[str, str | None]) -> Names:
    if names and changes:
        raise RuntimeError("rename takes names by position or by keyword, but not both")
    if tuple(names) == (None,):
        return None
    if names:
        return _spelled_out(tensor, names)
    result = list(tensor.names)
    for old, new in changes.items():
        result[tensor._spec.dim(old)] = new
    return name_rules.parse(result, tensor.ndim)


@public
def rename(self: Tensor, /, *names: Name, **changes: str | None) -> Tensor:
    """A view with other names: `rename("h", "w")`, `rename(h="height")`, or `rename(None)`."""
    return RENAME(self, _renamed(self, names, changes))


@public
def rename_(self: Tensor, /, *names: Name, **changes: str | None) -> Tensor:
    """In-place `rename`."""
    self._spec = self._spec.with_names(_renamed(self, names, changes))
    if self._leaf is not None:
        self._leaf.spec = self._spec
    if self._grad is not None:
        self._grad = self._grad.rename(*self.names)
    return self


@public
def refine_names(self: Tensor, *names: Name) -> Tensor:
    """A view that names unnamed dimensions. A name that is already there must be given again."""
    refined = _spelled_out(self, names)
    for old, new in zip(self.names, refined or (None,) * self.ndim, strict=True):
        if old is not None and old != new:
            raise RuntimeError(f"refine_names cannot change {old!r} to {new!r} in {self._spec}")
    return RENAME(self, refined)


@public
def align_to(self: Tensor, *names: Name) -> Tensor:
    """A view with the dimensions in this order. A new name gets size 1; `...` is all the rest."""
    before, after = _split_at_ellipsis(names)
    listed = before + (after or [])
    others = [dim for dim, name in enumerate(self.names) if name is None or name not in listed]
    if None in listed or (others and after is None):
        raise RuntimeError(
            f"align_to: {tuple(names)} must name every dimension of {self._spec}, or hold ..."
        )

    def sources(part: list[str | None]) -> list[int | None]:
        return [self.names.index(name) if name in self.names else None for name in part]

    order = (*sources(before), *others, *sources(after or []))
    result = [*before, *(self.names[dim] for dim in others), *(after or [])]
    return RENAME(PERMUTE(self, order), name_rules.parse(result, len(order)))


@public
def align_as(self: Tensor, other: Tensor) -> Tensor:
    """`align_to` the names of `other`."""
    return align_to(self, *other.names)


@public
def to_xarray(self: Tensor) -> Any:
    """An `xarray.DataArray` over the same memory. An unnamed dimension 0 is called `dim_0`."""
    import xarray

    dims = [f"dim_{dim}" if name is None else name for dim, name in enumerate(self.names)]
    name_rules.parse(dims, self.ndim)
    return xarray.DataArray(self.numpy(), dims=dims)


@public_reading_data
def from_xarray(array: Any) -> Tensor:
    """A named tensor over a `DataArray`'s memory, where it can be shared, without coordinates."""
    if not hasattr(array, "dims") or not hasattr(array, "to_numpy"):
        raise TypeError(f"from_xarray expected a DataArray, got {type(array).__name__}")
    result = as_tensor(array.to_numpy())
    result._spec = result._spec.with_names(name_rules.parse(array.dims, result.ndim))
    return result
