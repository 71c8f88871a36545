"""The public `Tensor` class: its attributes, Python's protocols, and every op as a method."""

from __future__ import annotations

import builtins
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
from workbench.ops import operators as _operators
from workbench.spec import devices, dtypes, kinds
from workbench.spec.shapes import Size

# isort: off
# >>> imports written by tools/bind_ops.py
from workbench.ops import angles as _angles
from workbench.ops import arithmetic as _arithmetic
from workbench.ops import attributes as _attributes
from workbench.ops import buffers as _buffers
from workbench.ops import calculus as _calculus
from workbench.ops import casts as _casts
from workbench.ops import choosing as _choosing
from workbench.ops import comparison as _comparison
from workbench.ops import complex_numbers as _complex_numbers
from workbench.ops import conversion as _conversion
from workbench.ops import copying as _copying
from workbench.ops import covariance as _covariance
from workbench.ops import diagonals as _diagonals
from workbench.ops import elementary as _elementary
from workbench.ops import extremes as _extremes
from workbench.ops import factorizations as _factorizations
from workbench.ops import floating_point as _floating_point
from workbench.ops import gamma as _gamma
from workbench.ops import gathering as _gathering
from workbench.ops import histograms as _histograms
from workbench.ops import joining as _joining
from workbench.ops import logic as _logic
from workbench.ops import masks as _masks
from workbench.ops import naming as _naming
from workbench.ops import new_tensors as _new_tensors
from workbench.ops import products as _products
from workbench.ops import random as _random
from workbench.ops import ranks as _ranks
from workbench.ops import rearranging as _rearranging
from workbench.ops import reductions as _reductions
from workbench.ops import reshaping as _reshaping
from workbench.ops import resizing as _resizing
from workbench.ops import rounding as _rounding
from workbench.ops import sampling as _sampling
from workbench.ops import scans as _scans
from workbench.ops import scattering as _scattering
from workbench.ops import sets as _sets
from workbench.ops import slicing as _slicing
from workbench.ops import softmax as _softmax
from workbench.ops import sorting as _sorting
from workbench.ops import special_functions as _special_functions
from workbench.ops import spectrograms as _spectrograms
from workbench.ops import splitting as _splitting
from workbench.ops import statistics as _statistics
from workbench.ops import subscripts as _subscripts
from workbench.ops import tensor_products as _tensor_products
from workbench.ops import triangles as _triangles
from workbench.ops import typed_tensors as _typed_tensors
from workbench.ops import vectors as _vectors
from workbench.ops import view_copies as _view_copies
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
        return leaf_of_class(
            cls, _typed_tensors.construct(data, dtypes.get_default_dtype(), device)
        )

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
        return self.mT.conj()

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
        return _choosing.where(condition, self, other)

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
    ) -> Any:
        """A sparse tensor of the non-zero elements, or slices if `sparse_dim` is below `ndim`."""
        from workbench.kinds.sparse_creation import to_sparse

        return to_sparse(self, sparse_dim).to_sparse(layout=layout, blocksize=blocksize)

    @public
    def to_sparse_coo(self) -> Any:
        """The same as `to_sparse()`."""
        return self.to_sparse()

    @public
    def to_sparse_csr(self) -> Any:
        """A sparse matrix, or a batch of them, that is stored row by row."""
        return self.to_sparse(layout=kinds.sparse_csr)

    @public
    def to_sparse_csc(self) -> Any:
        """A sparse matrix, or a batch of them, that is stored column by column."""
        return self.to_sparse(layout=kinds.sparse_csc)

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

    @property
    def _version(self) -> builtins.int:
        return self._storage.version

    @public
    def detach_(self) -> Self:
        """Cut this tensor off from the graph that made it."""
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
        from workbench.kinds.snapshots import snapshot_of

        name = type(self).__name__ if has_override(type(self)) else "tensor"
        return tensor_repr(snapshot_of(self), name)

    @public
    def _repr_html_(self) -> str:
        from workbench.display.card import card_html
        from workbench.kinds.snapshots import snapshot_of

        return card_html(snapshot_of(self))

    @public
    def show(self, n: builtins.int = 30, kind: str | None = None) -> TensorView:
        """A display of at most `n` rows (-1 for all), or of the picture that `kind` names."""
        from workbench.display.view import show
        from workbench.kinds.snapshots import snapshot_of

        return show(snapshot_of(self), n, kind)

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
        return _conversion.as_tensor(array)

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

    __add__ = __radd__ = _operators.forward(_arithmetic.add, _arithmetic.ADD.binary)
    __sub__ = _operators.forward(_arithmetic.sub, _arithmetic.SUB.binary)
    __rsub__ = _operators.forward(_arithmetic.rsub, _arithmetic.RSUB.binary)
    __mul__ = __rmul__ = _operators.forward(_arithmetic.mul, _arithmetic.MUL.binary)
    __truediv__ = _operators.forward(_arithmetic.div, _arithmetic.DIV.binary)
    __rtruediv__ = _operators.reflected("__rtruediv__", _operators.divide_by_tensor)
    __floordiv__ = _operators.forward(_rounding.floor_divide)
    __rfloordiv__ = _operators.reflected("__rfloordiv__", _rounding.floor_divide)
    __mod__ = _operators.forward(_rounding.remainder)
    __rmod__ = _operators.reflected("__rmod__", _rounding.remainder)
    __pow__ = _operators.forward(_arithmetic.pow)
    __rpow__ = _operators.reflected("__rpow__", _arithmetic.pow)
    __matmul__ = _operators.forward(_products.matmul)
    __rmatmul__ = _operators.reflected("__rmatmul__", _products.matmul)
    __and__ = __rand__ = _operators.forward(_logic.bitwise_and)
    __or__ = __ror__ = _operators.forward(_logic.bitwise_or)
    __xor__ = __rxor__ = _operators.forward(_logic.bitwise_xor)
    __lshift__ = _operators.forward(_logic.bitwise_left_shift)
    __rlshift__ = _operators.reflected("__rlshift__", _logic.bitwise_left_shift)
    __rshift__ = _operators.forward(_logic.bitwise_right_shift)
    __rrshift__ = _operators.reflected("__rrshift__", _logic.bitwise_right_shift)
    __eq__ = _operators.forward(_comparison.eq)  # type: ignore[assignment]
    __ne__ = _operators.forward(_comparison.ne)  # type: ignore[assignment]
    __lt__ = _operators.forward(_comparison.lt)
    __le__ = _operators.forward(_comparison.le)
    __gt__ = _operators.forward(_comparison.gt)
    __ge__ = _operators.forward(_comparison.ge)
    __iadd__ = _arithmetic.add_
    __isub__ = _arithmetic.sub_
    __imul__ = _arithmetic.mul_
    __itruediv__ = _arithmetic.div_
    __ifloordiv__ = _rounding.floor_divide_
    __imod__ = _rounding.remainder_
    __ipow__ = _arithmetic.pow_
    __iand__ = _logic.bitwise_and_
    __ior__ = _logic.bitwise_or_
    __ixor__ = _logic.bitwise_xor_
    __ilshift__ = _logic.bitwise_left_shift_
    __irshift__ = _logic.bitwise_right_shift_
    __neg__ = _arithmetic.neg
    __abs__ = _arithmetic.abs
    __invert__ = _logic.bitwise_not

    @public
    def __pos__(self) -> Self:
        return self

    # >>> methods written by tools/bind_ops.py
    deg2rad = _angles.deg2rad
    deg2rad_ = _angles.deg2rad_
    rad2deg = _angles.rad2deg
    rad2deg_ = _angles.rad2deg_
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
    share_memory_ = _buffers.share_memory_
    storage = _buffers.storage
    untyped_storage = _buffers.untyped_storage
    diff = _calculus.diff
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
    clamp = _choosing.clamp
    clamp_ = _choosing.clamp_
    clamp_max = _choosing.clamp_max
    clamp_max_ = _choosing.clamp_max_
    clamp_min = _choosing.clamp_min
    clamp_min_ = _choosing.clamp_min_
    clip = _choosing.clip
    clip_ = _choosing.clip_
    fmax = _choosing.fmax
    fmin = _choosing.fmin
    heaviside = _choosing.heaviside
    heaviside_ = _choosing.heaviside_
    masked_fill = _choosing.masked_fill
    masked_fill_ = _choosing.masked_fill_
    maximum = _choosing.maximum
    minimum = _choosing.minimum
    relu = _choosing.relu
    relu_ = _choosing.relu_
    allclose = _comparison.allclose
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
    item = _conversion.item
    new_tensor = _conversion.new_tensor
    numpy = _conversion.numpy
    tobytes = _conversion.tobytes
    tolist = _conversion.tolist
    clone = _copying.clone
    contiguous = _copying.contiguous
    copy_ = _copying.copy_
    cpu = _copying.cpu
    cuda = _copying.cuda
    detach = _copying.detach
    fill_ = _copying.fill_
    is_contiguous = _copying.is_contiguous
    to = _copying.to
    type_as = _copying.type_as
    zero_ = _copying.zero_
    corrcoef = _covariance.corrcoef
    cov = _covariance.cov
    diag = _diagonals.diag
    diag_embed = _diagonals.diag_embed
    diagflat = _diagonals.diagflat
    fill_diagonal_ = _diagonals.fill_diagonal_
    trace = _diagonals.trace
    acos = _elementary.acos
    acos_ = _elementary.acos_
    acosh = _elementary.acosh
    acosh_ = _elementary.acosh_
    arccos = _elementary.arccos
    arccos_ = _elementary.arccos_
    arccosh = _elementary.arccosh
    arccosh_ = _elementary.arccosh_
    arcsin = _elementary.arcsin
    arcsin_ = _elementary.arcsin_
    arcsinh = _elementary.arcsinh
    arcsinh_ = _elementary.arcsinh_
    arctan = _elementary.arctan
    arctan2 = _elementary.arctan2
    arctan2_ = _elementary.arctan2_
    arctan_ = _elementary.arctan_
    arctanh = _elementary.arctanh
    arctanh_ = _elementary.arctanh_
    asin = _elementary.asin
    asin_ = _elementary.asin_
    asinh = _elementary.asinh
    asinh_ = _elementary.asinh_
    atan = _elementary.atan
    atan2 = _elementary.atan2
    atan2_ = _elementary.atan2_
    atan_ = _elementary.atan_
    atanh = _elementary.atanh
    atanh_ = _elementary.atanh_
    cos = _elementary.cos
    cos_ = _elementary.cos_
    cosh = _elementary.cosh
    cosh_ = _elementary.cosh_
    erf = _elementary.erf
    erf_ = _elementary.erf_
    erfc = _elementary.erfc
    erfc_ = _elementary.erfc_
    exp = _elementary.exp
    exp2 = _elementary.exp2
    exp2_ = _elementary.exp2_
    exp_ = _elementary.exp_
    expm1 = _elementary.expm1
    expm1_ = _elementary.expm1_
    hypot = _elementary.hypot
    hypot_ = _elementary.hypot_
    log = _elementary.log
    log10 = _elementary.log10
    log10_ = _elementary.log10_
    log1p = _elementary.log1p
    log1p_ = _elementary.log1p_
    log2 = _elementary.log2
    log2_ = _elementary.log2_
    log_ = _elementary.log_
    rsqrt = _elementary.rsqrt
    rsqrt_ = _elementary.rsqrt_
    sigmoid = _elementary.sigmoid
    sigmoid_ = _elementary.sigmoid_
    sin = _elementary.sin
    sin_ = _elementary.sin_
    sinh = _elementary.sinh
    sinh_ = _elementary.sinh_
    sqrt = _elementary.sqrt
    sqrt_ = _elementary.sqrt_
    tan = _elementary.tan
    tan_ = _elementary.tan_
    tanh = _elementary.tanh
    tanh_ = _elementary.tanh_
    amax = _extremes.amax
    amin = _extremes.amin
    aminmax = _extremes.aminmax
    argmax = _extremes.argmax
    argmin = _extremes.argmin
    max = _extremes.max
    min = _extremes.min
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
    digamma = _gamma.digamma
    digamma_ = _gamma.digamma_
    igamma = _gamma.igamma
    igamma_ = _gamma.igamma_
    igammac = _gamma.igammac
    igammac_ = _gamma.igammac_
    lgamma = _gamma.lgamma
    lgamma_ = _gamma.lgamma_
    mvlgamma = _gamma.mvlgamma
    mvlgamma_ = _gamma.mvlgamma_
    polygamma = _gamma.polygamma
    polygamma_ = _gamma.polygamma_
    gather = _gathering.gather
    index_select = _gathering.index_select
    repeat_interleave = _gathering.repeat_interleave
    take = _gathering.take
    take_along_dim = _gathering.take_along_dim
    bincount = _histograms.bincount
    histc = _histograms.histc
    histogram = _histograms.histogram
    repeat = _joining.repeat
    tile = _joining.tile
    bitwise_and = _logic.bitwise_and
    bitwise_and_ = _logic.bitwise_and_
    bitwise_left_shift = _logic.bitwise_left_shift
    bitwise_left_shift_ = _logic.bitwise_left_shift_
    bitwise_not = _logic.bitwise_not
    bitwise_not_ = _logic.bitwise_not_
    bitwise_or = _logic.bitwise_or
    bitwise_or_ = _logic.bitwise_or_
    bitwise_right_shift = _logic.bitwise_right_shift
    bitwise_right_shift_ = _logic.bitwise_right_shift_
    bitwise_xor = _logic.bitwise_xor
    bitwise_xor_ = _logic.bitwise_xor_
    logical_and = _logic.logical_and
    logical_and_ = _logic.logical_and_
    logical_not = _logic.logical_not
    logical_not_ = _logic.logical_not_
    logical_or = _logic.logical_or
    logical_or_ = _logic.logical_or_
    logical_xor = _logic.logical_xor
    logical_xor_ = _logic.logical_xor_
    argwhere = _masks.argwhere
    masked_scatter = _masks.masked_scatter
    masked_scatter_ = _masks.masked_scatter_
    masked_select = _masks.masked_select
    nonzero = _masks.nonzero
    nonzero_static = _masks.nonzero_static
    align_as = _naming.align_as
    align_to = _naming.align_to
    has_names = _naming.has_names
    refine_names = _naming.refine_names
    rename = _naming.rename
    rename_ = _naming.rename_
    to_xarray = _naming.to_xarray
    new_empty = _new_tensors.new_empty
    new_empty_strided = _new_tensors.new_empty_strided
    new_full = _new_tensors.new_full
    new_ones = _new_tensors.new_ones
    new_zeros = _new_tensors.new_zeros
    addbmm = _products.addbmm
    addbmm_ = _products.addbmm_
    addmm = _products.addmm
    addmm_ = _products.addmm_
    addmv = _products.addmv
    addmv_ = _products.addmv_
    baddbmm = _products.baddbmm
    baddbmm_ = _products.baddbmm_
    bmm = _products.bmm
    dot = _products.dot
    ger = _products.ger
    matmul = _products.matmul
    mm = _products.mm
    mv = _products.mv
    outer = _products.outer
    vdot = _products.vdot
    bernoulli = _random.bernoulli
    bernoulli_ = _random.bernoulli_
    normal_ = _random.normal_
    random_ = _random.random_
    uniform_ = _random.uniform_
    kthvalue = _ranks.kthvalue
    median = _ranks.median
    mode = _ranks.mode
    nanmedian = _ranks.nanmedian
    nanquantile = _ranks.nanquantile
    quantile = _ranks.quantile
    flip = _rearranging.flip
    fliplr = _rearranging.fliplr
    flipud = _rearranging.flipud
    roll = _rearranging.roll
    rot90 = _rearranging.rot90
    all = _reductions.all
    any = _reductions.any
    count_nonzero = _reductions.count_nonzero
    mean = _reductions.mean
    nanmean = _reductions.nanmean
    nansum = _reductions.nansum
    prod = _reductions.prod
    sum = _reductions.sum
    sum_to_size = _reductions.sum_to_size
    adjoint = _reshaping.adjoint
    broadcast_to = _reshaping.broadcast_to
    expand = _reshaping.expand
    expand_as = _reshaping.expand_as
    flatten = _reshaping.flatten
    moveaxis = _reshaping.moveaxis
    movedim = _reshaping.movedim
    permute = _reshaping.permute
    ravel = _reshaping.ravel
    reshape = _reshaping.reshape
    reshape_as = _reshaping.reshape_as
    squeeze = _reshaping.squeeze
    squeeze_ = _reshaping.squeeze_
    swapaxes = _reshaping.swapaxes
    swapdims = _reshaping.swapdims
    t = _reshaping.t
    t_ = _reshaping.t_
    transpose = _reshaping.transpose
    transpose_ = _reshaping.transpose_
    unflatten = _reshaping.unflatten
    unsqueeze = _reshaping.unsqueeze
    unsqueeze_ = _reshaping.unsqueeze_
    view = _reshaping.view
    view_as = _reshaping.view_as
    resize_ = _resizing.resize_
    resize_as_ = _resizing.resize_as_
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
    cauchy_ = _sampling.cauchy_
    exponential_ = _sampling.exponential_
    geometric_ = _sampling.geometric_
    log_normal_ = _sampling.log_normal_
    multinomial = _sampling.multinomial
    cummax = _scans.cummax
    cummin = _scans.cummin
    cumprod = _scans.cumprod
    cumprod_ = _scans.cumprod_
    cumsum = _scans.cumsum
    cumsum_ = _scans.cumsum_
    logcumsumexp = _scans.logcumsumexp
    index_add = _scattering.index_add
    index_add_ = _scattering.index_add_
    index_copy = _scattering.index_copy
    index_copy_ = _scattering.index_copy_
    index_fill = _scattering.index_fill
    index_fill_ = _scattering.index_fill_
    index_reduce = _scattering.index_reduce
    index_reduce_ = _scattering.index_reduce_
    put = _scattering.put
    put_ = _scattering.put_
    scatter = _scattering.scatter
    scatter_ = _scattering.scatter_
    scatter_add = _scattering.scatter_add
    scatter_add_ = _scattering.scatter_add_
    scatter_reduce = _scattering.scatter_reduce
    scatter_reduce_ = _scattering.scatter_reduce_
    unique = _sets.unique
    unique_consecutive = _sets.unique_consecutive
    as_strided = _slicing.as_strided
    as_strided_ = _slicing.as_strided_
    chunk = _slicing.chunk
    diagonal = _slicing.diagonal
    narrow = _slicing.narrow
    narrow_copy = _slicing.narrow_copy
    select = _slicing.select
    split = _slicing.split
    split_with_sizes = _slicing.split_with_sizes
    unbind = _slicing.unbind
    unfold = _slicing.unfold
    log_softmax = _softmax.log_softmax
    logsumexp = _softmax.logsumexp
    softmax = _softmax.softmax
    argsort = _sorting.argsort
    msort = _sorting.msort
    sort = _sorting.sort
    topk = _sorting.topk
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
    istft = _spectrograms.istft
    stft = _spectrograms.stft
    dsplit = _splitting.dsplit
    hsplit = _splitting.hsplit
    tensor_split = _splitting.tensor_split
    vsplit = _splitting.vsplit
    dist = _statistics.dist
    norm = _statistics.norm
    renorm = _statistics.renorm
    renorm_ = _statistics.renorm_
    std = _statistics.std
    std_mean = _statistics.std_mean
    var = _statistics.var
    var_mean = _statistics.var_mean
    index_put = _subscripts.index_put
    index_put_ = _subscripts.index_put_
    inner = _tensor_products.inner
    kron = _tensor_products.kron
    tril = _triangles.tril
    tril_ = _triangles.tril_
    triu = _triangles.triu
    triu_ = _triangles.triu_
    new = _typed_tensors.new
    type = _typed_tensors.type
    addr = _vectors.addr
    addr_ = _vectors.addr_
    cross = _vectors.cross
    diagonal_scatter = _view_copies.diagonal_scatter
    select_scatter = _view_copies.select_scatter
    slice_scatter = _view_copies.slice_scatter
    # <<<


def _as_number(tensor: Tensor) -> Any:
    if tensor._spec.numel != 1:
        raise ValueError(f"only one element tensors can be Python scalars, got {tensor._spec}")
    return tensor.item()


TensorData.public_class = Tensor
