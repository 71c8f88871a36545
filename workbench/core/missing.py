"""The attributes that PyTorch's tensors have and these lack, so that the error can say so.

A `__getattr__` would do the same in three lines, but its mere presence stops Python from
specialising attribute access, which every op depends on.
"""

from __future__ import annotations

from typing import NoReturn

NAMES = """
as_strided_scatter ccol_indices coalesce col_indices const_data_ptr
crow_indices dim_order eig grad_dtype hardshrink hash_tensor index indices int_repr ipu is_coalesced
is_distributed is_ipu is_maia is_mkldnn is_mtia is_vulkan is_xla lstsq map2_ map_ module_load mtia
name output_nr prelu q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale
q_zero_point qscheme reinforce resize resize_as resize_as_sparse_ row_indices
slice_inverse smm solve sparse_resize_ sparse_resize_and_clear_ sspaddmm
storage_type swapaxes_ swapdims_ symeig to_mkldnn to_padded_tensor
unsafe_chunk unsafe_split unsafe_split_with_sizes values volatile xpu _make_wrapper_subclass
"""


class _Missing:
    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, tensor: object, owner: type) -> NoReturn:
        raise AttributeError(
            f"{owner.__name__!r} object has no attribute {self.name!r}: PyTorch has it, but it is "
            "not implemented here for this kind of tensor"
        )


class MissingAttributes:
    """A base class, so that whatever `Tensor` defines comes first."""

    __slots__ = ()

    def __dir__(self) -> list[str]:
        return [n for n in super().__dir__() if n in vars(self) or hasattr(type(self), n)]


for _name in NAMES.split():
    setattr(MissingAttributes, _name, _Missing(_name))
