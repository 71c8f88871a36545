"""Layers that look vectors up in a table."""

from __future__ import annotations

from typing import Self

from workbench.nn import functional as F, init
from workbench.nn.arguments import expect_rank
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import shortcut
from workbench.nn.modules.weights import new_parameter
from workbench.nn.parameter import Parameter
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor


class _Table(Module):
    """A learned vector for each of `num_embeddings` indices."""

    weight: Parameter = shortcut()

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None,
        weight: Tensor | None,
        device: DeviceLike | None,
        dtype: DTypeLike | None,
    ) -> None:
        super().__init__()
        self.num_embeddings, self.embedding_dim = shape = num_embeddings, embedding_dim
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise AssertionError(f"padding_idx {padding_idx} must be within {num_embeddings=}")
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        if weight is None:
            self.weight = new_parameter(shape, device, dtype)
            self.reset_parameters()
        elif weight.shape == shape:
            self.weight = Parameter(weight)
        else:
            raise AssertionError(f"expected a weight of shape {list(shape)}, got {weight._spec}")

    def reset_parameters(self) -> None:
        """Draw new vectors from the standard normal distribution. The padding vector is zero."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            init.zeros_(self.weight.detach()[self.padding_idx])

    def _describe(self, *names: str) -> str:
        usual = {"padding_idx": None, "max_norm": None, "norm_type": 2, "scale_grad_by_freq": False}
        unusual = [name for name in names if getattr(self, name) != usual[name]]
        sizes = f"{self.num_embeddings}, {self.embedding_dim}"
        return f"{sizes}, {self._settings(*unusual)}" if unusual else sizes


def _table_shape(embeddings: Tensor) -> tuple[int, int]:
    rows, columns = expect_rank(embeddings, (2,), "from_pretrained", AssertionError).shape
    return rows, columns


class Embedding(_Table):
    """Look up a learned vector for each index: from `[...]` to `[..., embedding_dim]`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.requires_grad_(not _freeze)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Self:
        """A layer over the rows of `embeddings`, which it learns further unless `freeze`."""
        options = padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse
        rows, columns = _table_shape(embeddings)
        return cls(rows, columns, *options, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return F.embedding(input, self.weight, self.padding_idx, *options)

    def extra_repr(self) -> str:
        text = self._describe("padding_idx", "max_norm", "norm_type", "scale_grad_by_freq")
        return text + (", sparse=True" if self.sparse else "")


class EmbeddingBag(_Table):
    """The sum, mean or maximum of the vectors in each bag of indices; see `F.embedding_bag`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, padding_idx, _weight, device, dtype)
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A layer over the rows of `embeddings`, which it learns further unless `freeze`."""
        options = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        rows, columns = _table_shape(embeddings)
        layer = cls(rows, columns, *options, embeddings, include_last_offset, padding_idx)
        return layer.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            *options,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        text = self._describe("max_norm", "norm_type", "scale_grad_by_freq")
        text += f", mode={self.mode!r}"
        return text + ("" if self.padding_idx is None else f", padding_idx={self.padding_idx}")
