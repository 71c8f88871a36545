"""The attributes that PyTorch's tensors have and these lack, so that the error can say so.

A `__getattr__` would do the same in three lines, but its mere presence stops Python from
specialising attribute access, which every op depends on.
"""

from __future__ import annotations

from typing import NoReturn

NAMES = """
addbmm addbmm_ addmv addmv_ addr addr_ adjoint aminmax apply_ argwhere as_strided_
as_strided_scatter as_subclass bincount cauchy_ ccol_indices chalf cholesky cholesky_inverse
cholesky_solve coalesce col_indices const_data_ptr corrcoef cov cross crow_indices cummax cummin det
diag diag_embed diagflat diagonal_scatter diff dim_order dist dsplit eig exponential_ fill_diagonal_
fliplr flipud geometric_ geqrf ger get_device grad_dtype hardshrink hash_tensor histc histogram
hsplit index index_add index_add_ index_copy index_copy_ index_fill index_fill_ index_reduce
index_reduce_ indices inner int_repr inverse ipu is_coalesced is_distributed is_inference is_ipu
is_maia is_mkldnn is_mps is_mtia is_nested is_nonzero is_pinned is_same_size is_set_to is_shared
is_signed is_sparse_csr is_vulkan is_xla is_xpu istft kron kthvalue log_normal_ logcumsumexp logdet
lstsq lu lu_solve map2_ map_ masked_scatter masked_scatter_ masked_select matrix_exp matrix_power
mode module_load msort mtia multinomial name nanmean nanmedian nanquantile nansum new
new_empty_strided nonzero_static orgqr ormqr output_nr pin_memory pinverse prelu put put_
q_per_channel_axis q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qr qscheme
quantile record_stream reinforce renorm renorm_ repeat_interleave resize resize_ resize_as
resize_as_ resize_as_sparse_ roll rot90 row_indices scatter_reduce scatter_reduce_ select_scatter
set_ share_memory_ slice_inverse slice_scatter slogdet smm solve sparse_mask sparse_resize_
sparse_resize_and_clear_ sspaddmm stft storage storage_type svd swapaxes_ swapdims_ symeig take
take_along_dim tensor_split to_mkldnn to_padded_tensor to_sparse_bsc to_sparse_bsr to_sparse_csc
to_sparse_csr trace triangular_solve type unique unique_consecutive unsafe_chunk unsafe_split
unsafe_split_with_sizes untyped_storage values vdot volatile vsplit xpu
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
