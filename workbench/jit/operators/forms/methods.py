"""Forms of the tensor methods that are not an operator of the same name."""

from typing import Any

from workbench.jit.operators.forms import functions
from workbench.jit.operators.forms.collecting import forms_in
from workbench.jit.operators.namespace import aten
from workbench.tensor import Tensor


def where(self: Tensor, condition: Tensor, other: Any) -> Any:
    return aten.where(condition, self, other)


def polygamma(self: Tensor, n: Any) -> Any:
    return aten.polygamma(n, self)


def new_tensor(self: Tensor, data: Any) -> Any:
    return aten.tensor(data, dtype=self.dtype, device=self.device)


def _to_uint8(self: Tensor) -> Any:
    return aten.to(self, 0)


def _to_int8(self: Tensor) -> Any:
    return aten.to(self, 1)


def _to_int16(self: Tensor) -> Any:
    return aten.to(self, 2)


def _to_int32(self: Tensor) -> Any:
    return aten.to(self, 3)


def _to_int64(self: Tensor) -> Any:
    return aten.to(self, 4)


def _to_float16(self: Tensor) -> Any:
    return aten.to(self, 5)


def _to_float32(self: Tensor) -> Any:
    return aten.to(self, 6)


def _to_float64(self: Tensor) -> Any:
    return aten.to(self, 7)


def _to_complex64(self: Tensor) -> Any:
    return aten.to(self, 9)


def _to_complex128(self: Tensor) -> Any:
    return aten.to(self, 10)


def _to_bool(self: Tensor) -> Any:
    return aten.to(self, 11)


def _to_bfloat16(self: Tensor) -> Any:
    return aten.to(self, 15)


def _to_dtype(self: Tensor, dtype: Any) -> Any:
    return aten.to(self, dtype)


FORMS = {
    **forms_in(globals()),
    **{
        name: functions.FORMS[name]
        for name in ("split", "nonzero", "norm", "unique", "unique_consecutive", "stft")
    },
    "byte": _to_uint8,
    "char": _to_int8,
    "short": _to_int16,
    "int": _to_int32,
    "long": _to_int64,
    "half": _to_float16,
    "float": _to_float32,
    "double": _to_float64,
    "cfloat": _to_complex64,
    "cdouble": _to_complex128,
    "bool": _to_bool,
    "bfloat16": _to_bfloat16,
    "type": _to_dtype,
    "nelement": "aten::numel",
    "ndimension": "aten::dim",
}
