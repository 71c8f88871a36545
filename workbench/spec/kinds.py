"""The words that describe sparse and quantized tensors: layouts, schemes and dtypes."""

from __future__ import annotations

from enum import Enum
from typing import Any

from workbench.spec import dtypes


class _Word(Enum):
    def __repr__(self) -> str:
        return f"torch.{self.name}"

    __str__ = __repr__


class layout(_Word):
    """How a tensor keeps its elements: all of them (`strided`), or the non-zero ones."""

    strided = 0
    sparse_coo = 1
    sparse_csr = 2
    sparse_csc = 3
    sparse_bsr = 4
    sparse_bsc = 5


class qscheme(_Word):
    """How the integers of a quantized tensor stand for real numbers."""

    per_tensor_affine = 0
    per_channel_affine = 1


strided, sparse_coo = layout.strided, layout.sparse_coo
sparse_csr, sparse_csc = layout.sparse_csr, layout.sparse_csc
sparse_bsr, sparse_bsc = layout.sparse_bsr, layout.sparse_bsc
per_tensor_affine, per_channel_affine = qscheme.per_tensor_affine, qscheme.per_channel_affine


class QuantizedDType(dtypes.dtype):
    """Integers of the dtype `stored` that mean nothing without a scale and a zero point."""

    def __init__(self, name: str, stored: dtypes.dtype) -> None:
        self.name, self.stored, self.itemsize = name, stored, stored.itemsize
        self.is_floating_point = self.is_complex = False
        self.is_signed = stored.is_signed

    @property
    def kind(self) -> Any:  # type: ignore[override]
        """Every kernel asks for this or for `numpy`, so none can take the integers for values."""
        raise NotImplementedError(
            f"this is not implemented for {self.name}; make a quantized tensor with "
            "wb.quantize_per_tensor, and compute with its dequantize()"
        )

    numpy = kind


quint8 = QuantizedDType("quint8", dtypes.uint8)
qint8 = QuantizedDType("qint8", dtypes.int8)
qint32 = QuantizedDType("qint32", dtypes.int32)

QUANTIZED = {each.stored: each for each in (quint8, qint8, qint32)}
