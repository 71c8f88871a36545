"""Pending work in terms of tensors: which memory is one tensor, and which are its views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from workbench.compiler.access_patterns import access_pattern
from workbench.compiler.tape import Buffer, Region, Step, Variable, written_operands
from workbench.core.base import Tensor, make_tensor
from workbench.core.host import copy_array
from workbench.kernels import recording
from workbench.kernels.backend import backend_for
from workbench.kernels.work import ProductWork
from workbench.lazy.history import Entry, Origin
from workbench.lazy.pending import Pending
from workbench.spec import dtypes, strides
from workbench.spec.spec import Spec, contiguous_spec


class Block(NamedTuple):
    """A tensor, `offset` bytes into a buffer. If it `has_values`, it had them before the trace."""

    buffer: Buffer
    offset: int
    spec: Spec
    has_values: bool

    def tensor(self) -> Tensor:
        """With the values that it has now, before any pending write."""
        storage, spec = self.buffer.kept, self.spec
        assert storage is not None
        address = storage.address + self.offset
        if not self.buffer.is_written:
            return make_tensor(storage, address, spec)
        with recording.recording_with(None):
            memory = backend_for(spec.device).read(storage, address, spec.nbytes)
            return view_of(copy_array(memory, spec.device), 0, spec)


class Trace(NamedTuple):
    """Here a region's `buffer` is the number of a block, and numbers stand for themselves."""

    blocks: list[Block]
    entries: list[Entry]
    results: list[Region]


def view_of(tensor: Tensor, offset: int, spec: Spec) -> Tensor:
    view = make_tensor(tensor._storage, tensor._address + offset, spec)
    recording.viewed(tensor, view)
    return view


def pointers(step: Step) -> set[int]:
    """The operands whose specs do not tell which elements the kernel reaches."""
    if step.name in ("take", "put"):  # They stay within the very tensor that they are handed.
        return set()
    found = set(access_pattern(step.launch).gathered | access_pattern(step.launch).scattered)
    if isinstance(step.launch.work, ProductWork):
        found |= {i for i, x in enumerate(step.operands) if type(x) is Region and not x.spec.ndim}
    return found


def trace_of(pending: Pending, results: Sequence[Tensor]) -> Trace:
    """All pending work, which is left as it is."""
    history, buffers = pending.history, list(pending.buffers)
    uses: list[tuple[Region, Region]] = []  # Each operand, and the tensor that it is a view of.
    written: set[int] = set()

    def use(region: Region, origin: Origin | None, is_pointer: bool) -> None:
        buffer = buffers[region.buffer]
        if origin is not None and origin.spec is not None:
            base = Region(region.buffer, origin.offset, origin.spec)
        else:
            is_all = region.spec.is_dense and region.spec.nbytes == buffer.nbytes
            base = _whole(buffer, region.spec) if origin or (is_pointer and not is_all) else region
        uses.append((region, _without_repeats(base)))

    for step, origins, _ in history.entries:
        reaching = pointers(step)
        for index, operand in enumerate(step.operands):
            if type(operand) is Region:
                use(operand, origins[index] if origins else None, index in reaching)
        written.update(step.operands[index].buffer for index in written_operands(step.launch))
    strangers: dict[object, Buffer] = {}
    for tensor in results:
        root = tensor._storage.root()
        if (buffer := pending.find(root) or strangers.get(root)) is None:
            buffer = strangers[root] = Buffer(root, tensor._spec.device, len(buffers), False)
            buffers.append(buffer)
        region = Region(buffer.number, tensor._address - buffer.address, tensor._spec)
        use(region, history.origin_of(tensor), False)

    # A write may change any part of a buffer, so all of one that is written is a single tensor.
    shared: dict[int, list[Region]] = {number: [] for number in written}
    for _, base in uses:
        shared.get(base.buffer, []).append(base)
    single = {number: _covering(buffers[number], bases) for number, bases in shared.items()}
    blocks: list[Block] = []
    numbers: dict[object, int] = {}

    def place(region: Region, base: Region) -> Region:
        base = single.get(base.buffer, base)
        number = numbers.setdefault(identity(base), len(blocks))
        if number == len(blocks):
            buffer = buffers[base.buffer]
            has_values = not buffer.is_fresh and base.buffer not in history.filled_early
            blocks.append(Block(buffer, base.offset, base.spec, has_values))
        return Region(number, region.offset - base.offset, region.spec)

    placed = iter([place(*each) for each in uses])

    def operand_for(operand: Any) -> Any:
        if type(operand) is Variable:
            return pending.numbers[operand.index]
        return next(placed) if type(operand) is Region else operand

    entries = [
        entry._replace(step=entry.step._replace(operands=tuple(map(operand_for, entry[0][1]))))
        for entry in history.entries
    ]
    return Trace(blocks, entries, list(placed))


def identity(region: Region) -> object:
    spec = region.spec
    return region.buffer, region.offset, spec.shape, spec.strides, spec.dtype


def _whole(buffer: Buffer, like: Spec) -> Region:
    type = dtypes.uint8 if buffer.nbytes % like.dtype.itemsize else like.dtype
    spec = contiguous_spec((buffer.nbytes // type.itemsize,), type, buffer.device)
    return Region(buffer.number, 0, spec)


def _without_repeats(base: Region) -> Region:
    """A tensor whose elements share memory could not be given other values."""
    spec = base.spec
    if spec.is_dense or not spec.numel:
        return base
    shape = tuple(n if stride else 1 for n, stride in zip(spec.shape, spec.strides, strict=True))
    if strides.may_overlap(shape, spec.strides):
        return base._replace(spec=spec.with_shape((spec.nbytes // spec.dtype.itemsize,)))
    return base._replace(spec=spec.with_layout(shape, spec.strides, spec.names))


def _covering(buffer: Buffer, bases: list[Region]) -> Region:
    largest = max(bases, key=lambda base: base.spec.nbytes)
    for base in bases:
        is_inside = 0 <= base.offset - largest.offset <= largest.spec.nbytes - base.spec.nbytes
        if identity(base) != identity(largest) and not (is_inside and largest.spec.is_dense):
            return _whole(buffer, largest.spec)
    return largest
