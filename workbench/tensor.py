"""The public `Tensor` class: its attributes, Python's protocols, and every op as a method."""

from __future__ import annotations

import builtins
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray

from workbench.core import copies, differentiation, mutation, subclasses
from workbench.core.base import TensorData, make_tensor
from workbench.core.dispatch import has_override, public, public_reading_data
from workbench.core.grad_function import GradFunction, grad_function
from workbench.core.graph import Leaf, RemovableHandle, add_hook
from workbench.core.missing import MissingAttributes
from workbench.core.subclasses import AnyTensor, leaf_of_class
from workbench.core.views import node_of
from workbench.kernels import recording
from workbench.modes import Args, Keywords, listener, on_calls, scope
from workbench.ops.pointwise import python_operators as _python_operators
from workbench.spec import devices, dtypes, kinds
from workbench.spec.shapes import Size

# isort: off
# >>> imports written by tools/bind_ops.py
from workbench.ops.indexing import gathers as _gathers
from workbench.ops.indexing import masks as _masks
from workbench.ops.indexing import scatters as _scatters
from workbench.ops.indexing import subscripts as _subscripts
from workbench.ops.linear import factorizations as _factorizations
from workbench.ops.linear import matrix_products as _matrix_products
from workbench.ops.linear import tensor_products as _tensor_products
from workbench.ops.ordering import histograms as _histograms
from workbench.ops.ordering import quantiles as _quantiles
from workbench.ops.ordering import sorts as _sorts
from workbench.ops.pointwise import arithmetic as _arithmetic
from workbench.ops.pointwise import comparison as _comparison
from workbench.ops.pointwise import complex_numbers as _complex_numbers
from workbench.ops.pointwise import conditionals as _conditionals
from workbench.ops.pointwise import floating_point as _floating_point
from workbench.ops.pointwise import gamma_functions as _gamma_functions
from workbench.ops.pointwise import rounding as _rounding
from workbench.ops.pointwise import special_functions as _special_functions
from workbench.ops.pointwise import transcendental as _transcendental
from workbench.ops.randomness import random_tensors as _random_tensors
from workbench.ops.randomness import samplers as _samplers
from workbench.ops.reduction import extremes as _extremes
from workbench.ops.reduction import scans as _scans
from workbench.ops.reduction import statistics as _statistics
from workbench.ops.reduction import sums as _sums
from workbench.ops.shapes import concatenation as _concatenation
from workbench.ops.shapes import diagonals as _diagonals
from workbench.ops.shapes import dimension_names as _dimension_names
from workbench.ops.shapes import slices as _slices
from workbench.ops.shapes import view_copies as _view_copies
from workbench.ops.shapes import views as _views
from workbench.ops.spectral import spectrograms as _spectrograms
from workbench.ops.tensors import attributes as _attributes
from workbench.ops.tensors import buffers as _buffers
from workbench.ops.tensors import casts as _casts
from workbench.ops.tensors import copies as _copies
from workbench.ops.tensors import from_data as _from_data
from workbench.ops.tensors import new_methods as _new_methods
# <<<
# isort: on

if TYPE_CHECKING:
    from workbench.display.view import TensorView


class Tensor(TensorData, MissingAttributes):
    """An n-dimensional array of one dtype, on one device, that autograd can follow.

    Make one with `wb.tensor`, or with a factory such as `wb.zeros`. As in PyTorch, `Tensor(data)`
    converts to the default dtype, and `Tensor(2, 3)` is uninitialised.
    """

    __slots__ = ()
    __array_priority__ = 1000  # So that `array * tensor` comes here.
    __hash__ = object.__hash__

    @public_reading_data
    def __new__(cls, *data: Any, device: devices.DeviceLike | None = None) -> Self:
        if len(data) == 1 and isinstance(data[0], Tensor):
            made = leaf_of_class(cls, data[0])
            made._node = node_of(data[0][...])  # As in PyTorch, gradients flow back to it.
            return made
        return leaf_of_class(cls, _new_methods.construct(data, dtypes.get_default_dtype(), device))

    # Subclasses

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        subclasses.check_names(cls)

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Sequence[type], args: Args = (), kwargs: Keywords | None = None
    ) -> Any:
        """Every public function that is given a subclass comes here, and its results keep it."""
        return subclasses.call_keeping_class(cls, func, types, args, kwargs or {})

    def as_subclass(self, cls: builtins.type[AnyTensor]) -> AnyTensor:
        """A view of this tensor whose class is `cls`."""
        return subclasses.view_of_class(cls, self)

    @staticmethod
    def _make_subclass(
        cls: builtins.type[AnyTensor], data: Tensor, require_grad: builtins.bool = False
    ) -> AnyTensor:
        return leaf_of_class(cls, data, require_grad)

    # What it is

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        if on_calls and (entry := listener("call")):
            return entry.send("call", vars(Tensor)["shape"].fget, (self,), {})
        return self._spec.size

    @property
    def ndim(self) -> builtins.int:
        """The number of dimensions."""
        return self._spec.ndim

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._spec.dtype

    @property
    def device(self) -> devices.device:
        """Where the elements are."""
        return self._spec.device

    @property
    def names(self) -> tuple[str | None, ...]:
        """The name of each dimension, or None where it has none."""
        return self._spec.names or (None,) * self._spec.ndim

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the elements are in the host's memory."""
        return self._spec.device is devices.CPU

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the elements are on a GPU."""
        return self._spec.device.type == "cuda"

    @property
    def is_meta(self) -> builtins.bool:
        """Whether the tensor has a shape and a dtype but no elements."""
        return self._spec.device is devices.META

    is_mps = is_xpu = is_nested = is_sparse_csr = False

    @property
    def itemsize(self) -> builtins.int:
        """The bytes in one element."""
        return self._spec.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes that the elements would take if they were contiguous."""
        return self._spec.numel * self._spec.dtype.itemsize

    # Views

    @property
    @public
    def T(self) -> Tensor:
        """A view with the dimensions in reverse order."""
        return self.permute(range(self._spec.ndim - 1, -1, -1))

    @property
    @public
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        if self._spec.ndim == 1:
            raise RuntimeError(f"mT and mH need a matrix or a batch of them, got {self._spec}")
        return self.transpose(-2, -1) if self._spec.ndim else self

    @property
    @public
    def mH(self) -> Tensor:
        """The conjugate of `mT`."""
        return self.mT.conj() if self._spec.dtype.is_complex else self.mT

    @property
    @public
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix."""
        if self._spec.ndim > 2:
            raise RuntimeError(f"H needs a matrix, got {self._spec}; use mH for a batch")
        return self.mH

    @property
    @public
    def real(self) -> Tensor:
        """A view of the real parts."""
        return _complex_numbers.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real.copy_(value)

    @property
    @public
    def imag(self) -> Tensor:
        """A view of the imaginary parts."""
        return _complex_numbers.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        self.imag.copy_(value)

    @public
    def where(self, condition: Tensor, other: Tensor | dtypes.Number) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return _conditionals.where(condition, self, other)

    # Other kinds. The subclasses in `workbench.kinds` have their own answers.

    is_sparse = False
    is_quantized = False
    layout = kinds.strided

    @public
    def to_sparse(
        self,
        sparse_dim: builtins.int | None = None,
        *,
        layout: kinds.layout | None = None,
        blocksize: tuple[builtins.int, builtins.int] | None = None,
        dense_dim: builtins.int | None = None,
    ) -> Any:
        """A sparse tensor of the non-zero elements, or slices if `sparse_dim` is below `ndim`."""
        from workbench.kinds.sparse_creation import to_sparse

        if dense_dim is not None:
            if sparse_dim is not None:
                raise TypeError("to_sparse takes sparse_dim or dense_dim, but not both")
            sparse_dim = self.ndim - dense_dim
        return to_sparse(self, sparse_dim).to_sparse(layout=layout, blocksize=blocksize)

    @public
    def to_sparse_coo(self) -> Any:
        """The same as `to_sparse()`."""
        return self.to_sparse()

    @public
    def to_sparse_csr(self, dense_dim: builtins.int | None = None) -> Any:
        """A sparse matrix, or a batch of them, that is stored row by row."""
        return self.to_sparse(layout=kinds.sparse_csr, dense_dim=dense_dim)

    @public
    def to_sparse_csc(self, dense_dim: builtins.int | None = None) -> Any:
        """A sparse matrix, or a batch of them, that is stored column by column."""
        return self.to_sparse(layout=kinds.sparse_csc, dense_dim=dense_dim)

    @public
    def to_sparse_bsr(
        self, blocksize: tuple[builtins.int, builtins.int], dense_dim: builtins.int | None = None
    ) -> Any:
        """`to_sparse_csr` in blocks."""
        return self.to_sparse(layout=kinds.sparse_bsr, blocksize=blocksize, dense_dim=dense_dim)

    @public
    def to_sparse_bsc(
        self, blocksize: tuple[builtins.int, builtins.int], dense_dim: builtins.int | None = None
    ) -> Any:
        """`to_sparse_csc` in blocks."""
        return self.to_sparse(layout=kinds.sparse_bsc, blocksize=blocksize, dense_dim=dense_dim)

    @public
    def sparse_mask(self, mask: Tensor) -> Any:
        """A sparse tensor of these elements, at the positions that the sparse `mask` stores."""
        # A sparse mask takes the call over, so only a mistake gets here.
        found = mask._spec if isinstance(mask, Tensor) else repr(mask)
        raise RuntimeError(f"sparse_mask: the mask must be a sparse tensor, got {found}")

    @public
    def to_dense(self, dtype: None = None, *, masked_grad: builtins.bool | None = None) -> Tensor:
        """This tensor, which is dense already."""
        return self.to(dtype)

    def sparse_dim(self) -> builtins.int:
        """How many dimensions are stored as indices: none."""
        return 0

    def dense_dim(self) -> builtins.int:
        """How many dimensions are stored in full."""
        return self._spec.ndim - self.sparse_dim()

    @public
    def dequantize(self) -> Tensor:
        """The values as float32."""
        return self.float()

    # Autograd

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether ops on this tensor are recorded, so that it can get a gradient."""
        return node_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        self.requires_grad_(value)

    @public
    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Start or stop recording ops on this tensor."""
        differentiation.set_requires_grad(self, requires_grad)
        return self

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether the tensor is not the result of a recorded op."""
        return isinstance(node_of(self), Leaf | None)

    @property
    def grad_fn(self) -> GradFunction | None:
        """The step of the backward pass that belongs to the op that made this tensor."""
        node = node_of(self)
        return None if node is None or isinstance(node, Leaf) else grad_function(node)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that backward passes have left here."""
        if on_calls and (entry := listener("call")):
            return entry.send("call", vars(Tensor)["grad"].fget, (self,), {})
        if recording.recorders:
            recording.before_gradient(self, is_read=True)
        if self._grad is None:
            differentiation.warn_if_grad_is_never_kept(self)
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            value = differentiation.checked_grad(self, value)
        if recording.recorders:
            recording.before_gradient(self, is_read=False)
        self._grad = value

    @grad.deleter
    def grad(self) -> None:
        self.grad = None

    @property
    @public
    def data(self) -> Tensor:
        """The same memory, hidden from autograd and from its checks. `detach()` is safer."""
        return make_tensor(self._storage.with_own_version(), self._address, self._spec)

    @data.setter
    @scope
    def data(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise TypeError(f"Tensor.data has to be a tensor, but got {type(value).__name__}")
        if self.requires_grad:
            differentiation.check_differentiable(value._spec)
        mutation.set_data(self, value.data)

    def _is_view(self) -> builtins.bool:
        return self._base is not None

    @property
    def _cdata(self) -> builtins.int:
        """Libraries compare this to learn whether two objects are one tensor."""
        return id(self)

    @property
    def _version(self) -> builtins.int:
        return self._storage.version

    @public
    def detach_(self) -> Self:
        """Cut this tensor off from the graph that made it."""
        self._storage = self.detach()._storage  # In forward mode, one with no tangent.
        self._node = self._base = None
        return self

    @public
    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Tensor | Sequence[Tensor] | None = None,
    ) -> None:
        """Add the gradient of this tensor to the `.grad` of every leaf that it depends on.

        A tensor of several elements needs `gradient`, the weight of each.
        """
        differentiation.backward([self], [gradient], retain_graph, create_graph, inputs)

    @public
    def retain_grad(self) -> None:
        """Keep this tensor's gradient in `.grad` although it is no leaf."""
        node = differentiation.recorded_node(self, "retain_grad")
        if not isinstance(node, Leaf):
            node.retained = weakref.ref(self)

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called."""
        node = node_of(self)
        return node is not None and node.retained is not None

    @public
    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(grad)` on this tensor's gradient. If it returns a tensor, that is used."""
        node = differentiation.recorded_node(self, "register a hook")
        if node.hooks is None:
            node.hooks = {}
        return add_hook(node.hooks, hook)

    @public
    def register_post_accumulate_grad_hook(self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Call `hook(tensor)` after a backward pass has updated this leaf's `.grad`."""
        node = differentiation.recorded_node(self, "register a hook")
        if not isinstance(node, Leaf):
            raise RuntimeError(
                "post accumulate grad hooks cannot be registered on non-leaf tensors"
            )
        if node.after_accumulating is None:
            node.after_accumulating = {}
        return add_hook(node.after_accumulating, hook)

    # Display

    @public
    def __repr__(self) -> str:
        from workbench.display.text import tensor_repr
        from workbench.inspection.snapshots import snapshot_of

        name = type(self).__name__ if has_override(type(self)) else "tensor"
        return tensor_repr(snapshot_of(self), name)

    @public
    def _repr_html_(self) -> str:
        from workbench.display.card import card_html
        from workbench.inspection.snapshots import snapshot_of

        return card_html(snapshot_of(self))

    @public
    def show(
        self, n: builtins.int = 30, kind: str | None = None, *, tokens: Any = None
    ) -> TensorView:
        """A display of at most `n` rows (-1 for all), or of the picture that `kind` names.

        `tokens` label an attention map: one list, or a pair for the queries and the keys.
        """
        from workbench.display.view import show
        from workbench.inspection.snapshots import snapshot_of

        return show(snapshot_of(self), n, kind, tokens)

    @public
    def __format__(self, format_spec: str) -> str:
        if self._spec.ndim == 0 and not self.is_meta:
            return format(self.item(), format_spec)
        return object.__format__(self, format_spec)

    # Python's protocols

    def __len__(self) -> builtins.int:
        if on_calls and (entry := listener("call")):
            return entry.send("call", Tensor.__len__, (self,), {})
        if not self._spec.ndim:
            raise TypeError("len() of a 0-d tensor")
        return self._spec.shape[0]

    @public
    def __iter__(self) -> Iterator[Tensor]:
        if not self._spec.ndim:
            raise TypeError("iteration over a 0-d tensor")
        if has_override(type(self)):
            # Unbound later, when `__torch_function__` has returned and sees calls again.
            return itertools.chain.from_iterable(map(Tensor.unbind, [self]))
        if self.requires_grad:
            return iter(self.unbind(0))
        return (self[index] for index in range(len(self)))

    @public
    def __reversed__(self) -> Tensor:
        return self.flip(0)

    @public
    def __contains__(self, element: Tensor | dtypes.Number) -> builtins.bool:
        return builtins.bool(self.eq(element).any())

    @public
    def __bool__(self) -> builtins.bool:
        if self._spec.numel != 1:
            raise RuntimeError(
                f"Boolean value of {self._spec}, which has {self._spec.numel} values, is ambiguous"
            )
        return builtins.bool(self.item())

    @public
    def __int__(self) -> builtins.int:
        return builtins.int(_as_number(self))

    @public
    def __float__(self) -> builtins.float:
        return builtins.float(_as_number(self))

    @public
    def __complex__(self) -> complex:
        return complex(_as_number(self))

    @public
    def __index__(self) -> builtins.int:
        if self._spec.numel != 1 or self._spec.dtype.kind > dtypes.Kind.INTEGER:
            raise TypeError(f"only integer tensors of one element are indices, got {self._spec}")
        return builtins.int(self.item())

    @public
    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
        return self.numpy().__array__(dtype, copy=copy)

    def __array_wrap__(self, array: NDArray[Any], *details: Any) -> Tensor:
        return _from_data.as_tensor(array)

    @public
    def __dlpack__(self, **options: Any) -> Any:
        from workbench.interchange import to_dlpack

        return to_dlpack(self, **options)

    def __dlpack_device__(self) -> tuple[builtins.int, builtins.int]:
        from workbench.interchange import dlpack_device

        return dlpack_device(self)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self.is_cuda:
            raise AttributeError(f"{self._spec} is not on a GPU, so it has no CUDA array interface")
        from workbench.interchange import cuda_array_interface

        return cuda_array_interface(self)

    @public
    def __copy__(self) -> Self:
        return copies.shallow_copy(self)

    @public
    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Self:
        return copies.deep_copy(self, memo)

    @public
    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return copies.reduce(self)

    __getitem__ = public(_subscripts.get_item, "Tensor.__getitem__")
    __setitem__ = public(_subscripts.set_item, "Tensor.__setitem__")

    __add__ = __radd__ = _python_operators.forward(_arithmetic.add, _arithmetic.ADD.binary)
    __sub__ = _python_operators.forward(_arithmetic.sub, _arithmetic.SUB.binary)
    __rsub__ = _python_operators.forward(_arithmetic.rsub, _arithmetic.RSUB.binary)
    __mul__ = __rmul__ = _python_operators.forward(_arithmetic.mul, _arithmetic.MUL.binary)
    __truediv__ = _python_operators.forward(_arithmetic.div, _arithmetic.DIV.binary)
    __rtruediv__ = _python_operators.reflected("__rtruediv__", _python_operators.divide_by_tensor)
    __floordiv__ = _python_operators.forward(_rounding.floor_divide)
    __rfloordiv__ = _python_operators.reflected("__rfloordiv__", _rounding.floor_divide)
    __mod__ = _python_operators.forward(_rounding.remainder)
    __rmod__ = _python_operators.reflected("__rmod__", _rounding.remainder)
    __pow__ = _python_operators.forward(_arithmetic.pow)
    __rpow__ = _python_operators.reflected("__rpow__", _arithmetic.pow)
    __matmul__ = _python_operators.forward(_matrix_products.matmul)
    __rmatmul__ = _python_operators.reflected("__rmatmul__", _matrix_products.matmul)
    __and__ = __rand__ = _python_operators.forward(_comparison.bitwise_and)
    __or__ = __ror__ = _python_operators.forward(_comparison.bitwise_or)
    __xor__ = __rxor__ = _python_operators.forward(_comparison.bitwise_xor)
    __lshift__ = _python_operators.forward(_comparison.bitwise_left_shift)
    __rlshift__ = _python_operators.reflected("__rlshift__", _comparison.bitwise_left_shift)
    __rshift__ = _python_operators.forward(_comparison.bitwise_right_shift)
    __rrshift__ = _python_operators.reflected("__rrshift__", _comparison.bitwise_right_shift)
    __eq__ = _python_operators.forward(_comparison.eq)  # type: ignore[assignment]
    __ne__ = _python_operators.forward(_comparison.ne)  # type: ignore[assignment]
    __lt__ = _python_operators.forward(_comparison.lt)
    __le__ = _python_operators.forward(_comparison.le)
    __gt__ = _python_operators.forward(_comparison.gt)
    __ge__ = _python_operators.forward(_comparison.ge)
    __iadd__ = _arithmetic.add_
    __isub__ = _arithmetic.sub_
    __imul__ = _arithmetic.mul_
    __itruediv__ = _arithmetic.div_
    __ifloordiv__ = _rounding.floor_divide_
    __imod__ = _rounding.remainder_
    __ipow__ = _arithmetic.pow_
    __iand__ = _comparison.bitwise_and_
    __ior__ = _comparison.bitwise_or_
    __ixor__ = _comparison.bitwise_xor_
    __ilshift__ = _comparison.bitwise_left_shift_
    __irshift__ = _comparison.bitwise_right_shift_
    __neg__ = _arithmetic.neg
    __abs__ = _arithmetic.abs
    __invert__ = _comparison.bitwise_not

    @public
    def __pos__(self) -> Self:
        return self

    # >>> methods written by tools/bind_ops.py
    flip = _gathers.flip
    fliplr = _gathers.fliplr
    flipud = _gathers.flipud
    gather = _gathers.gather
    index_select = _gathers.index_select
    repeat_interleave = _gathers.repeat_interleave
    roll = _gathers.roll
    rot90 = _gathers.rot90
    take = _gathers.take
    take_along_dim = _gathers.take_along_dim
    argwhere = _masks.argwhere
    masked_scatter = _masks.masked_scatter
    masked_scatter_ = _masks.masked_scatter_
    masked_select = _masks.masked_select
    nonzero = _masks.nonzero
    nonzero_static = _masks.nonzero_static
    index_add = _scatters.index_add
    index_add_ = _scatters.index_add_
    index_copy = _scatters.index_copy
    index_copy_ = _scatters.index_copy_
    index_fill = _scatters.index_fill
    index_fill_ = _scatters.index_fill_
    index_reduce = _scatters.index_reduce
    index_reduce_ = _scatters.index_reduce_
    put = _scatters.put
    put_ = _scatters.put_
    scatter = _scatters.scatter
    scatter_ = _scatters.scatter_
    scatter_add = _scatters.scatter_add
    scatter_add_ = _scatters.scatter_add_
    scatter_reduce = _scatters.scatter_reduce
    scatter_reduce_ = _scatters.scatter_reduce_
    index_put = _subscripts.index_put
    index_put_ = _subscripts.index_put_
    cholesky = _factorizations.cholesky
    cholesky_inverse = _factorizations.cholesky_inverse
    cholesky_solve = _factorizations.cholesky_solve
    det = _factorizations.det
    geqrf = _factorizations.geqrf
    inverse = _factorizations.inverse
    logdet = _factorizations.logdet
    lu = _factorizations.lu
    lu_solve = _factorizations.lu_solve
    matrix_exp = _factorizations.matrix_exp
    matrix_power = _factorizations.matrix_power
    orgqr = _factorizations.orgqr
    ormqr = _factorizations.ormqr
    pinverse = _factorizations.pinverse
    qr = _factorizations.qr
    slogdet = _factorizations.slogdet
    svd = _factorizations.svd
    triangular_solve = _factorizations.triangular_solve
    addbmm = _matrix_products.addbmm
    addbmm_ = _matrix_products.addbmm_
    addmm = _matrix_products.addmm
    addmm_ = _matrix_products.addmm_
    addmv = _matrix_products.addmv
    addmv_ = _matrix_products.addmv_
    baddbmm = _matrix_products.baddbmm
    baddbmm_ = _matrix_products.baddbmm_
    bmm = _matrix_products.bmm
    dot = _matrix_products.dot
    ger = _matrix_products.ger
    matmul = _matrix_products.matmul
    mm = _matrix_products.mm
    mv = _matrix_products.mv
    outer = _matrix_products.outer
    vdot = _matrix_products.vdot
    addr = _tensor_products.addr
    addr_ = _tensor_products.addr_
    cross = _tensor_products.cross
    inner = _tensor_products.inner
    kron = _tensor_products.kron
    bincount = _histograms.bincount
    histc = _histograms.histc
    histogram = _histograms.histogram
    kthvalue = _quantiles.kthvalue
    median = _quantiles.median
    mode = _quantiles.mode
    nanmedian = _quantiles.nanmedian
    nanquantile = _quantiles.nanquantile
    quantile = _quantiles.quantile
    argsort = _sorts.argsort
    msort = _sorts.msort
    sort = _sorts.sort
    topk = _sorts.topk
    unique = _sorts.unique
    unique_consecutive = _sorts.unique_consecutive
    abs = _arithmetic.abs
    abs_ = _arithmetic.abs_
    absolute = _arithmetic.absolute
    absolute_ = _arithmetic.absolute_
    add = _arithmetic.add
    add_ = _arithmetic.add_
    addcdiv = _arithmetic.addcdiv
    addcdiv_ = _arithmetic.addcdiv_
    addcmul = _arithmetic.addcmul
    addcmul_ = _arithmetic.addcmul_
    copysign = _arithmetic.copysign
    copysign_ = _arithmetic.copysign_
    div = _arithmetic.div
    div_ = _arithmetic.div_
    divide = _arithmetic.divide
    divide_ = _arithmetic.divide_
    float_power = _arithmetic.float_power
    float_power_ = _arithmetic.float_power_
    lerp = _arithmetic.lerp
    lerp_ = _arithmetic.lerp_
    mul = _arithmetic.mul
    mul_ = _arithmetic.mul_
    multiply = _arithmetic.multiply
    multiply_ = _arithmetic.multiply_
    neg = _arithmetic.neg
    neg_ = _arithmetic.neg_
    negative = _arithmetic.negative
    negative_ = _arithmetic.negative_
    positive = _arithmetic.positive
    pow = _arithmetic.pow
    pow_ = _arithmetic.pow_
    reciprocal = _arithmetic.reciprocal
    reciprocal_ = _arithmetic.reciprocal_
    rsub = _arithmetic.rsub
    sgn = _arithmetic.sgn
    sgn_ = _arithmetic.sgn_
    sign = _arithmetic.sign
    sign_ = _arithmetic.sign_
    square = _arithmetic.square
    square_ = _arithmetic.square_
    sub = _arithmetic.sub
    sub_ = _arithmetic.sub_
    subtract = _arithmetic.subtract
    subtract_ = _arithmetic.subtract_
    true_divide = _arithmetic.true_divide
    true_divide_ = _arithmetic.true_divide_
    allclose = _comparison.allclose
    bitwise_and = _comparison.bitwise_and
    bitwise_and_ = _comparison.bitwise_and_
    bitwise_left_shift = _comparison.bitwise_left_shift
    bitwise_left_shift_ = _comparison.bitwise_left_shift_
    bitwise_not = _comparison.bitwise_not
    bitwise_not_ = _comparison.bitwise_not_
    bitwise_or = _comparison.bitwise_or
    bitwise_or_ = _comparison.bitwise_or_
    bitwise_right_shift = _comparison.bitwise_right_shift
    bitwise_right_shift_ = _comparison.bitwise_right_shift_
    bitwise_xor = _comparison.bitwise_xor
    bitwise_xor_ = _comparison.bitwise_xor_
    eq = _comparison.eq
    eq_ = _comparison.eq_
    equal = _comparison.equal
    ge = _comparison.ge
    ge_ = _comparison.ge_
    greater = _comparison.greater
    greater_ = _comparison.greater_
    greater_equal = _comparison.greater_equal
    greater_equal_ = _comparison.greater_equal_
    gt = _comparison.gt
    gt_ = _comparison.gt_
    isclose = _comparison.isclose
    isfinite = _comparison.isfinite
    isinf = _comparison.isinf
    isnan = _comparison.isnan
    le = _comparison.le
    le_ = _comparison.le_
    less = _comparison.less
    less_ = _comparison.less_
    less_equal = _comparison.less_equal
    less_equal_ = _comparison.less_equal_
    logical_and = _comparison.logical_and
    logical_and_ = _comparison.logical_and_
    logical_not = _comparison.logical_not
    logical_not_ = _comparison.logical_not_
    logical_or = _comparison.logical_or
    logical_or_ = _comparison.logical_or_
    logical_xor = _comparison.logical_xor
    logical_xor_ = _comparison.logical_xor_
    lt = _comparison.lt
    lt_ = _comparison.lt_
    ne = _comparison.ne
    ne_ = _comparison.ne_
    not_equal = _comparison.not_equal
    not_equal_ = _comparison.not_equal_
    angle = _complex_numbers.angle
    conj = _complex_numbers.conj
    conj_physical = _complex_numbers.conj_physical
    conj_physical_ = _complex_numbers.conj_physical_
    is_conj = _complex_numbers.is_conj
    is_neg = _complex_numbers.is_neg
    isreal = _complex_numbers.isreal
    resolve_conj = _complex_numbers.resolve_conj
    resolve_neg = _complex_numbers.resolve_neg
    view_as_complex = _complex_numbers.view_as_complex
    view_as_real = _complex_numbers.view_as_real
    clamp = _conditionals.clamp
    clamp_ = _conditionals.clamp_
    clamp_max = _conditionals.clamp_max
    clamp_max_ = _conditionals.clamp_max_
    clamp_min = _conditionals.clamp_min
    clamp_min_ = _conditionals.clamp_min_
    clip = _conditionals.clip
    clip_ = _conditionals.clip_
    fmax = _conditionals.fmax
    fmin = _conditionals.fmin
    heaviside = _conditionals.heaviside
    heaviside_ = _conditionals.heaviside_
    masked_fill = _conditionals.masked_fill
    masked_fill_ = _conditionals.masked_fill_
    maximum = _conditionals.maximum
    minimum = _conditionals.minimum
    relu = _conditionals.relu
    relu_ = _conditionals.relu_
    frexp = _floating_point.frexp
    isneginf = _floating_point.isneginf
    isposinf = _floating_point.isposinf
    ldexp = _floating_point.ldexp
    ldexp_ = _floating_point.ldexp_
    nan_to_num = _floating_point.nan_to_num
    nan_to_num_ = _floating_point.nan_to_num_
    nextafter = _floating_point.nextafter
    nextafter_ = _floating_point.nextafter_
    signbit = _floating_point.signbit
    digamma = _gamma_functions.digamma
    digamma_ = _gamma_functions.digamma_
    igamma = _gamma_functions.igamma
    igamma_ = _gamma_functions.igamma_
    igammac = _gamma_functions.igammac
    igammac_ = _gamma_functions.igammac_
    lgamma = _gamma_functions.lgamma
    lgamma_ = _gamma_functions.lgamma_
    mvlgamma = _gamma_functions.mvlgamma
    mvlgamma_ = _gamma_functions.mvlgamma_
    polygamma = _gamma_functions.polygamma
    polygamma_ = _gamma_functions.polygamma_
    ceil = _rounding.ceil
    ceil_ = _rounding.ceil_
    fix = _rounding.fix
    fix_ = _rounding.fix_
    floor = _rounding.floor
    floor_ = _rounding.floor_
    floor_divide = _rounding.floor_divide
    floor_divide_ = _rounding.floor_divide_
    fmod = _rounding.fmod
    fmod_ = _rounding.fmod_
    frac = _rounding.frac
    frac_ = _rounding.frac_
    gcd = _rounding.gcd
    gcd_ = _rounding.gcd_
    lcm = _rounding.lcm
    lcm_ = _rounding.lcm_
    remainder = _rounding.remainder
    remainder_ = _rounding.remainder_
    round = _rounding.round
    round_ = _rounding.round_
    trunc = _rounding.trunc
    trunc_ = _rounding.trunc_
    erfinv = _special_functions.erfinv
    erfinv_ = _special_functions.erfinv_
    i0 = _special_functions.i0
    i0_ = _special_functions.i0_
    logaddexp = _special_functions.logaddexp
    logaddexp2 = _special_functions.logaddexp2
    logit = _special_functions.logit
    logit_ = _special_functions.logit_
    sinc = _special_functions.sinc
    sinc_ = _special_functions.sinc_
    xlogy = _special_functions.xlogy
    xlogy_ = _special_functions.xlogy_
    acos = _transcendental.acos
    acos_ = _transcendental.acos_
    acosh = _transcendental.acosh
    acosh_ = _transcendental.acosh_
    arccos = _transcendental.arccos
    arccos_ = _transcendental.arccos_
    arccosh = _transcendental.arccosh
    arccosh_ = _transcendental.arccosh_
    arcsin = _transcendental.arcsin
    arcsin_ = _transcendental.arcsin_
    arcsinh = _transcendental.arcsinh
    arcsinh_ = _transcendental.arcsinh_
    arctan = _transcendental.arctan
    arctan2 = _transcendental.arctan2
    arctan2_ = _transcendental.arctan2_
    arctan_ = _transcendental.arctan_
    arctanh = _transcendental.arctanh
    arctanh_ = _transcendental.arctanh_
    asin = _transcendental.asin
    asin_ = _transcendental.asin_
    asinh = _transcendental.asinh
    asinh_ = _transcendental.asinh_
    atan = _transcendental.atan
    atan2 = _transcendental.atan2
    atan2_ = _transcendental.atan2_
    atan_ = _transcendental.atan_
    atanh = _transcendental.atanh
    atanh_ = _transcendental.atanh_
    cos = _transcendental.cos
    cos_ = _transcendental.cos_
    cosh = _transcendental.cosh
    cosh_ = _transcendental.cosh_
    deg2rad = _transcendental.deg2rad
    deg2rad_ = _transcendental.deg2rad_
    erf = _transcendental.erf
    erf_ = _transcendental.erf_
    erfc = _transcendental.erfc
    erfc_ = _transcendental.erfc_
    exp = _transcendental.exp
    exp2 = _transcendental.exp2
    exp2_ = _transcendental.exp2_
    exp_ = _transcendental.exp_
    expm1 = _transcendental.expm1
    expm1_ = _transcendental.expm1_
    hypot = _transcendental.hypot
    hypot_ = _transcendental.hypot_
    log = _transcendental.log
    log10 = _transcendental.log10
    log10_ = _transcendental.log10_
    log1p = _transcendental.log1p
    log1p_ = _transcendental.log1p_
    log2 = _transcendental.log2
    log2_ = _transcendental.log2_
    log_ = _transcendental.log_
    rad2deg = _transcendental.rad2deg
    rad2deg_ = _transcendental.rad2deg_
    rsqrt = _transcendental.rsqrt
    rsqrt_ = _transcendental.rsqrt_
    sigmoid = _transcendental.sigmoid
    sigmoid_ = _transcendental.sigmoid_
    sin = _transcendental.sin
    sin_ = _transcendental.sin_
    sinh = _transcendental.sinh
    sinh_ = _transcendental.sinh_
    sqrt = _transcendental.sqrt
    sqrt_ = _transcendental.sqrt_
    tan = _transcendental.tan
    tan_ = _transcendental.tan_
    tanh = _transcendental.tanh
    tanh_ = _transcendental.tanh_
    bernoulli = _random_tensors.bernoulli
    bernoulli_ = _random_tensors.bernoulli_
    normal_ = _random_tensors.normal_
    random_ = _random_tensors.random_
    uniform_ = _random_tensors.uniform_
    cauchy_ = _samplers.cauchy_
    exponential_ = _samplers.exponential_
    geometric_ = _samplers.geometric_
    log_normal_ = _samplers.log_normal_
    multinomial = _samplers.multinomial
    amax = _extremes.amax
    amin = _extremes.amin
    aminmax = _extremes.aminmax
    argmax = _extremes.argmax
    argmin = _extremes.argmin
    max = _extremes.max
    min = _extremes.min
    cummax = _scans.cummax
    cummin = _scans.cummin
    cumprod = _scans.cumprod
    cumprod_ = _scans.cumprod_
    cumsum = _scans.cumsum
    cumsum_ = _scans.cumsum_
    diff = _scans.diff
    logcumsumexp = _scans.logcumsumexp
    corrcoef = _statistics.corrcoef
    cov = _statistics.cov
    dist = _statistics.dist
    norm = _statistics.norm
    renorm = _statistics.renorm
    renorm_ = _statistics.renorm_
    std = _statistics.std
    std_mean = _statistics.std_mean
    var = _statistics.var
    var_mean = _statistics.var_mean
    all = _sums.all
    any = _sums.any
    count_nonzero = _sums.count_nonzero
    log_softmax = _sums.log_softmax
    logsumexp = _sums.logsumexp
    mean = _sums.mean
    nanmean = _sums.nanmean
    nansum = _sums.nansum
    prod = _sums.prod
    softmax = _sums.softmax
    sum = _sums.sum
    sum_to_size = _sums.sum_to_size
    repeat = _concatenation.repeat
    tile = _concatenation.tile
    diag = _diagonals.diag
    diag_embed = _diagonals.diag_embed
    diagflat = _diagonals.diagflat
    fill_diagonal_ = _diagonals.fill_diagonal_
    trace = _diagonals.trace
    tril = _diagonals.tril
    tril_ = _diagonals.tril_
    triu = _diagonals.triu
    triu_ = _diagonals.triu_
    align_as = _dimension_names.align_as
    align_to = _dimension_names.align_to
    has_names = _dimension_names.has_names
    refine_names = _dimension_names.refine_names
    rename = _dimension_names.rename
    rename_ = _dimension_names.rename_
    to_xarray = _dimension_names.to_xarray
    as_strided = _slices.as_strided
    as_strided_ = _slices.as_strided_
    chunk = _slices.chunk
    diagonal = _slices.diagonal
    dsplit = _slices.dsplit
    hsplit = _slices.hsplit
    narrow = _slices.narrow
    narrow_copy = _slices.narrow_copy
    select = _slices.select
    split = _slices.split
    split_with_sizes = _slices.split_with_sizes
    tensor_split = _slices.tensor_split
    unbind = _slices.unbind
    unfold = _slices.unfold
    vsplit = _slices.vsplit
    diagonal_scatter = _view_copies.diagonal_scatter
    select_scatter = _view_copies.select_scatter
    slice_scatter = _view_copies.slice_scatter
    adjoint = _views.adjoint
    broadcast_to = _views.broadcast_to
    expand = _views.expand
    expand_as = _views.expand_as
    flatten = _views.flatten
    moveaxis = _views.moveaxis
    movedim = _views.movedim
    permute = _views.permute
    ravel = _views.ravel
    reshape = _views.reshape
    reshape_as = _views.reshape_as
    squeeze = _views.squeeze
    squeeze_ = _views.squeeze_
    swapaxes = _views.swapaxes
    swapdims = _views.swapdims
    t = _views.t
    t_ = _views.t_
    transpose = _views.transpose
    transpose_ = _views.transpose_
    unflatten = _views.unflatten
    unsqueeze = _views.unsqueeze
    unsqueeze_ = _views.unsqueeze_
    view = _views.view
    view_as = _views.view_as
    istft = _spectrograms.istft
    stft = _spectrograms.stft
    data_ptr = _attributes.data_ptr
    dim = _attributes.dim
    element_size = _attributes.element_size
    get_device = _attributes.get_device
    is_complex = _attributes.is_complex
    is_floating_point = _attributes.is_floating_point
    is_inference = _attributes.is_inference
    is_nonzero = _attributes.is_nonzero
    is_same_size = _attributes.is_same_size
    is_signed = _attributes.is_signed
    ndimension = _attributes.ndimension
    nelement = _attributes.nelement
    numel = _attributes.numel
    size = _attributes.size
    storage_offset = _attributes.storage_offset
    stride = _attributes.stride
    is_pinned = _buffers.is_pinned
    is_set_to = _buffers.is_set_to
    is_shared = _buffers.is_shared
    pin_memory = _buffers.pin_memory
    record_stream = _buffers.record_stream
    resize_ = _buffers.resize_
    resize_as_ = _buffers.resize_as_
    set_ = _buffers.set_
    share_memory_ = _buffers.share_memory_
    storage = _buffers.storage
    untyped_storage = _buffers.untyped_storage
    bfloat16 = _casts.bfloat16
    bool = _casts.bool
    byte = _casts.byte
    cdouble = _casts.cdouble
    cfloat = _casts.cfloat
    chalf = _casts.chalf
    char = _casts.char
    double = _casts.double
    float = _casts.float
    half = _casts.half
    int = _casts.int
    long = _casts.long
    short = _casts.short
    clone = _copies.clone
    contiguous = _copies.contiguous
    copy_ = _copies.copy_
    cpu = _copies.cpu
    cuda = _copies.cuda
    detach = _copies.detach
    fill_ = _copies.fill_
    is_contiguous = _copies.is_contiguous
    to = _copies.to
    type_as = _copies.type_as
    zero_ = _copies.zero_
    apply_ = _from_data.apply_
    item = _from_data.item
    new_tensor = _from_data.new_tensor
    numpy = _from_data.numpy
    tobytes = _from_data.tobytes
    tolist = _from_data.tolist
    new = _new_methods.new
    new_empty = _new_methods.new_empty
    new_empty_strided = _new_methods.new_empty_strided
    new_full = _new_methods.new_full
    new_ones = _new_methods.new_ones
    new_zeros = _new_methods.new_zeros
    type = _new_methods.type
    # <<<


def _as_number(tensor: Tensor) -> Any:
    if tensor._spec.numel != 1:
        raise ValueError(f"only one element tensors can be Python scalars, got {tensor._spec}")
    return tensor.item()


TensorData.public_class = Tensor
