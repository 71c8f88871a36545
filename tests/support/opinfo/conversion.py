"""PyTorch's samples and functions, restated for either library."""

import functools
import types

import numpy as np
import torch

import workbench as wb


def to_numpy(tensor):
    """The values of either library's tensor. Half types widen, which loses nothing."""
    if isinstance(tensor, wb.Tensor):
        dense = tensor.to_dense() if getattr(tensor, "is_sparse", False) else tensor
        array = dense.detach().numpy()
        return array.astype(np.float32) if tensor.dtype in (wb.float16, wb.bfloat16) else array
    wider = {torch.float16: torch.float32, torch.bfloat16: torch.float32}
    wider[torch.complex32] = torch.complex64
    dense = tensor.detach().to_dense()
    return dense.to(wider.get(dense.dtype, dense.dtype)).numpy(force=True)


def short_name(constant):
    return str(constant).removeprefix("torch.")


def lookup(library, path):
    return functools.reduce(getattr, path.split("."), library)


def _call_without_seeding(function, *args, **kwargs):
    return function(*args, **kwargs)


def rebind(function, library):
    """A function written against `torch`, with `library` standing in for that name."""
    names = {"torch": library, "wrapper_set_seed": _call_without_seeding}
    return types.FunctionType(
        function.__code__,
        {**function.__globals__, **names},
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )


class Converter:
    """Copies one sample into a library, keeping its strides, its offsets and what it shares."""

    def __init__(self, library, *, device="cpu", widen=False, named=False):
        self.library, self.device, self.widen, self.named = library, device, widen, named
        self._storages, self._tensors = {}, {}

    @property
    def tensors(self):
        return list(self._tensors.values())

    def __call__(self, value):
        if isinstance(value, torch.Tensor):
            if id(value) not in self._tensors:
                self._tensors[id(value)] = self._tensor(value)
            return self._tensors[id(value)]
        if isinstance(value, torch.Size):
            return self.library.Size(value)
        if isinstance(value, list | tuple):
            return (list if isinstance(value, list) else tuple)(map(self, value))
        if isinstance(value, dict):
            return {key: self._keyword(key, item) for key, item in value.items()}
        if isinstance(value, slice):
            return slice(self(value.start), self(value.stop), self(value.step))
        if isinstance(value, torch.dtype):
            return self._dtype(value)
        if self.library is torch:
            return value
        if isinstance(value, torch.memory_format | torch.layout):
            return getattr(wb, short_name(value))
        if isinstance(value, torch.device):
            return wb.device(str(value))
        if isinstance(value, torch.nn.Module):
            return getattr(wb.nn, type(value).__name__)()
        return rebind(value, wb) if isinstance(value, types.FunctionType) else value

    def _keyword(self, key, value):
        if key == "options" and self.library is wb:  # They only say how to split the work.
            return None
        return self.device if key == "device" and self.device == "meta" else self(value)

    def _dtype(self, dtype):
        if self.widen and (dtype.is_floating_point or dtype.is_complex):
            dtype = torch.complex128 if dtype.is_complex else torch.float64
        return getattr(self.library, short_name(dtype))

    def _tensor(self, original):
        source = original.detach().resolve_conj().resolve_neg()
        if source.layout is torch.strided:
            result = self._storage(source).as_strided(
                tuple(source.shape), source.stride(), source.storage_offset()
            )
        elif self.library is torch:
            result = source.to(self._dtype(source.dtype), copy=True)
        elif source.is_sparse:
            parts = self._tensor(source._indices()), self._tensor(source._values())
            result = wb.sparse_coo_tensor(*parts, tuple(source.shape))
        else:
            raise NotImplementedError(f"no layout {source.layout}")
        if self.named and not self._tensors:
            result = result.rename(*(f"d{dim}" for dim in range(result.ndim)))
        return result.detach().requires_grad_(original.requires_grad)

    def _storage(self, source):
        storage = source.untyped_storage()
        key = (storage._cdata, source.dtype)
        if key not in self._storages:
            flat = torch.empty(0, dtype=source.dtype).set_(storage)
            dtype = self._dtype(source.dtype)
            if self.device == "meta":
                copy = self.library.empty(len(flat), dtype=dtype, device="meta")
            elif self.library is torch:
                copy = flat.to(dtype, copy=True)
            else:
                copy = wb.tensor(to_numpy(flat), dtype=dtype)
            # Holding the original keeps its address from being used again.
            self._storages[key] = copy, storage
        return self._storages[key][0]
