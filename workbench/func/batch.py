"""The mode under which a function runs once, on one example, and computes all of them.

A batched tensor is an ordinary tensor with the shape of one example. Its storage is only a
placeholder: a table says where the first example's memory really is, and how far it is to the next.
So views, names, dtypes, error checks and autograd need to know nothing of batches. Only a launch
does, and it gets one more loop.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, NoReturn

from workbench.autograd.function import Function
from workbench.autograd.tangents import Tangents, ThreadGuard
from workbench.core.base import allocate, make_tensor
from workbench.core.engine import BackwardPass
from workbench.core.execution import copy_values, launch
from workbench.core.graph import Node, next_order
from workbench.func import rules
from workbench.kernels.backend import Launch
from workbench.kernels.faults import fault_error
from workbench.kernels.storage import Storage, TwinStorage
from workbench.modes import Args, Keywords, Mode, Proceed, hiding, listening
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec
from workbench.tensor import Tensor


class Examples(NamedTuple):
    """Where a placeholder's examples are, and how many bytes lie from each to the next."""

    storage: Storage
    stride: int


@plan_cache
def _with_batch(spec: Spec, size: int, stride: int) -> Spec:
    step, rest = divmod(stride, spec.dtype.itemsize)
    if rest:
        raise RuntimeError(f"vmap: examples {stride} bytes apart cannot be viewed as {spec}")
    return spec.with_layout((size, *spec.shape), (step, *spec.strides))


class Batch(Mode):
    is_transform = True

    def __init__(self, size: int, randomness: str) -> None:
        self.batch_size, self.randomness = size, randomness
        self.started = next_order()
        self.doing = "a backward pass"  # For messages.
        # While this is set, a product adds its examples up, and `has_summed` tells that one did.
        self.is_summing = self.has_summed = False
        self._examples: weakref.WeakKeyDictionary[Storage, Examples] = weakref.WeakKeyDictionary()
        # Memory that the function made, which may yet become batched, and whether it has values.
        self._own: weakref.WeakKeyDictionary[Storage, bool] = weakref.WeakKeyDictionary()
        self.entrances: weakref.WeakSet[Node] = weakref.WeakSet()  # The mapped inputs' nodes.
        self._passing: Launch | None = None
        self._handed_out: list[weakref.ref[Tensor]] = []
        self._sealed: list[tuple[weakref.ref[Tensor], type[Tensor]]] = []

    # One example, and all of them. Autograd knows of neither step.

    def has(self, value: object) -> bool:
        is_dense = isinstance(value, Tensor) and not value._is_compound
        return is_dense and value._storage.root() in self._examples  # type: ignore[attr-defined]

    def owns(self, tensor: Tensor) -> bool:
        """Whether the function made this tensor's memory."""
        return tensor._storage.root() in self._own

    def one(self, examples: Tensor, dim: int = 0) -> Tensor:
        """The batched tensor that stands for each slice along `dim`."""
        spec = rules.without_dim(examples._spec, dim)
        stride = examples._spec.strides[dim] * spec.dtype.itemsize
        memory = examples._storage
        # What the first example may reach, so that the last one stays inside.
        room = memory.nbytes - max(self.batch_size - 1, 0) * stride
        placeholder = TwinStorage(memory.address, max(room, spec.nbytes), None, memory)
        if self.owns(examples):
            self._own[placeholder] = True
        self._examples[placeholder] = Examples(memory, stride)
        return self.hand_out(make_tensor(placeholder, examples._address, spec))

    def all(self, tensor: Tensor) -> Tensor:
        """Every example, along a new first dimension. One that is not batched is repeated."""
        root = tensor._storage.root()
        storage, stride = self._examples.get(root) or (tensor._storage, 0)
        spec = _with_batch(tensor._spec, self.batch_size, stride)
        return make_tensor(storage, storage.address + tensor._address - root.address, spec)

    def _widen(self, target: Tensor, is_replaced: bool) -> None:
        """Give every example its own copy of the memory of `target`, which they have shared."""
        root, spec = target._storage.root(), target._spec
        if root not in self._own:
            raise RuntimeError(
                f"vmap: {self.doing} writes a value for each example into {spec}, which all the "
                "examples share. Use the out-of-place op, or make the tensor inside the function, "
                "or map over it too."
            )
        length = -(-root.nbytes // spec.dtype.itemsize)
        copies = allocate(spec.with_shape((self.batch_size, length)))
        if self._own[root] and not (is_replaced and spec.is_dense and spec.numel == length):
            copy_values(copies, make_tensor(root, root.address, spec.with_shape((length,))))
        stride = length * spec.dtype.itemsize
        self._examples[root] = Examples(copies._storage, stride)

    # The hooks

    def allocated(self, storage: Storage) -> None:
        self._own[storage] = False

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        if kernel is self._passing:
            return False
        batched = list(map(self.has, operands))
        written = rules.written_operands(kernel)
        is_batched = any(batched)
        sums = is_batched and self.is_summing and rules.as_product(kernel) is not None
        for index, is_replaced in written:
            if is_batched and not batched[index] and not sums:
                self._widen(operands[index], is_replaced)
                batched[index] = True
            elif (root := operands[index]._storage.root()) in self._own:
                self._own[root] = True
        if not is_batched:
            return False
        self.has_summed |= sums
        whole = [self.all(x) if is_in else x for x, is_in in zip(operands, batched, strict=True)]
        strides = tuple(
            [x._spec.strides[0] if is_in else 0 for x, is_in in zip(whole, batched, strict=True)]
        )
        collides = any(not strides[index] and operands[index]._spec.numel for index, _ in written)
        if collides and self.batch_size > 1 and not sums:
            raise RuntimeError(
                f"vmap: {self.doing} writes into an input that is expanded along the mapped "
                "dimension; clone() it first"
            )
        # This comes back here, and goes on to an outer `vmap` or a recorder.
        self._passing = rules.batched_launch(kernel, self.batch_size, strides, sums)
        try:
            status = launch(self._passing, *whole)
        finally:
            self._passing = None
        if status:
            raise fault_error(status, f"{self.doing} under vmap")
        return True

    def op(self, op: Any, args: Args) -> Any:
        rule = rules.rule_for(op)
        return rule(self, op, args) if rule else op(*args)

    def call(self, function: Any, args: Args, kwargs: Keywords) -> Any:
        name = function.__name__
        if name in ("__repr__", "_repr_html_", "show") and self.has(args[0]):
            shown = function(self.all(args[0]), *args[1:], **kwargs)
            return f"each of {shown}" if name == "__repr__" else shown
        outer, self.doing = self.doing, name
        try:
            result = function(*args, **kwargs)
        finally:
            self.doing = outer
        for each in result if isinstance(result, tuple | list) else (result,):
            if isinstance(each, Tensor):
                self.hand_out(each)
        return result

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is BackwardPass.run and kwargs.get("into_grad", args[-1]):
            raise RuntimeError(
                "vmap: backward() would leave a gradient for each example in one .grad; "
                "use wb.func.grad or wb.autograd.grad"
            )
        if function is vars(Function)["apply"].__func__ and args[0].vmap is not Function.vmap:
            return rules.run_own_rule(self, proceed, args, kwargs)
        if function is vars(Tensor)["data"].fset:
            self.hand_out(args[0])
        return proceed(*args, **kwargs)

    @contextmanager
    def running(self) -> Iterator[None]:
        # Tangents belong to single examples, so forward mode goes on top whichever began first.
        levels = [mode for mode in listening("op") if isinstance(mode, Tangents)]
        with ExitStack() as stack:
            stack.enter_context(hiding(Tangents))
            for mode in (self, *reversed(levels)):
                stack.enter_context(mode)
            stack.enter_context(_ReadGuard(self))
            yield

    # Outside `running` a placeholder would pass for memory that holds values.

    def hand_out(self, tensor: Tensor) -> Tensor:
        self._handed_out.append(weakref.ref(tensor))
        return tensor

    def seal(self) -> None:
        """Make the batched tensors that are still alive refuse to be used."""
        for reference in self._handed_out:
            tensor = reference()
            if tensor is not None and self.has(tensor) and type(tensor) is not Escaped:
                self._sealed.append((reference, type(tensor)))
                tensor.__class__ = Escaped
        self._handed_out = []

    def unseal(self) -> None:
        """For a backward pass, which may use the tensors that the graph has kept."""
        for reference, kind in self._sealed:
            if (tensor := reference()) is not None:
                tensor.__class__ = kind
                self.hand_out(tensor)
        self._sealed = []


class _ReadGuard(ThreadGuard):
    """It also hears of whatever touches memory without a kernel."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.has, "vmap")
        self.batch = batch

    def before_access(self, storage: Storage | None, is_write: bool) -> None:
        if storage is None:
            return
        if storage.root() in self.batch._examples:
            raise RuntimeError(
                f"vmap: {self.batch.doing} needs a tensor's values in Python, but they differ "
                "from one example to the next. Neither control flow nor a shape can depend on "
                "them: use wb.where or a mask, or return the tensor."
            )
        if is_write:  # Someone else has its address now.
            self.batch._own.pop(storage.root(), None)


class Escaped(Tensor):
    """A batched tensor that has outlived its `vmap`."""

    __slots__ = ()

    @classmethod
    def __torch_function__(cls, func: Any, *message: Any) -> NoReturn:
        raise RuntimeError(
            f"{func.__name__}: this tensor has escaped from a function under vmap, where it stood "
            "for every example. Return it from that function to get its values."
        )

    def __repr__(self) -> str:
        return f"<{self._spec} that has escaped from vmap>"
