"""Batches of sequences that differ in length: padded to one length, or packed without padding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from workbench.core.base import expect_tensor
from workbench.core.dispatch import admitted, public
from workbench.nn.arguments import check_choice, with_names
from workbench.ops.composites import paired, unnamed
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.tensors.factories import arange
from workbench.ops.tensors.from_data import tensor
from workbench.tensor import Tensor

__all__ = [
    "PackedSequence",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]

Lengths = Tensor | Sequence[int]


class PackedSequence(NamedTuple):
    """Sequences, longest first, step by step: `batch_sizes[t]` rows of `data` are step `t`.

    Make one with `pack_padded_sequence` or `pack_sequence`. A recurrent layer stops at the true
    end of each sequence in it.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The same sequences with another dtype or device. `batch_sizes` stays on the CPU."""
        data = self.data.to(*args, **kwargs)
        orders = self.sorted_indices, self.unsorted_indices
        return PackedSequence(
            data,
            self.batch_sizes,
            *(None if each is None else each.to(data.device) for each in orders),
        )

    def cpu(self) -> PackedSequence:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> PackedSequence:
        """The same sequences on a GPU."""
        return self.to(self.data.new_empty(0).cuda(device).device, non_blocking=non_blocking)

    def float(self) -> PackedSequence:
        """The same sequences as float32."""
        return self._replace(data=self.data.float())

    def double(self) -> PackedSequence:
        """The same sequences as float64."""
        return self._replace(data=self.data.double())

    def half(self) -> PackedSequence:
        """The same sequences as float16."""
        return self._replace(data=self.data.half())

    def long(self) -> PackedSequence:
        """The same sequences as int64."""
        return self._replace(data=self.data.long())


def _as_list(lengths: Lengths) -> list[int]:
    return [int(each) for each in (lengths.tolist() if isinstance(lengths, Tensor) else lengths)]


def _is_step(batch_sizes: Tensor) -> Tensor:
    """`[time, batch]`: whether a sequence reaches a step, with the longest sequence first."""
    return arange(int(batch_sizes[0]), device="cpu") < batch_sizes.unsqueeze(1)


@public
def pack_padded_sequence(
    input: Tensor, lengths: Lengths, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack `[time, batch, ...]`, of which only the first `lengths[n]` steps of each are real."""
    expect_tensor(input, "pack_padded_sequence")
    sizes = _as_list(lengths)
    if input.ndim > 1:
        paired(lengths, input._spec, "lengths", [0 if batch_first else 1])
    padded = unnamed(input.transpose(0, 1) if batch_first else input)
    if (
        padded.ndim < 2
        or len(sizes) != padded.shape[1]
        or not sizes
        or not all(0 < size <= len(padded) for size in sizes)
    ):
        raise RuntimeError(
            f"lengths must be one number for each sequence, greater than 0 and "
            f"within {input._spec}; got {sizes}"
        )
    order = inverse = None
    if not enforce_sorted:
        order = tensor(sizes).argsort(descending=True, stable=True).to(input.device)
        padded, inverse = padded.index_select(1, order), order.argsort()
    elif sizes != sorted(sizes, reverse=True):
        raise RuntimeError(
            f"lengths must be in decreasing order unless enforce_sorted=False, got {sizes}"
        )
    steps = arange(max(sizes), device="cpu").unsqueeze(1)
    batch_sizes = (steps < tensor(sizes, device="cpu")).sum(1)
    rows = _is_step(batch_sizes).flatten().nonzero()[:, 0].to(input.device)
    return PackedSequence(padded.flatten(0, 1).index_select(0, rows), batch_sizes, order, inverse)


@public
def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The reverse of `pack_padded_sequence`: a padded batch in its first order, and its lengths."""
    data, is_step = unnamed(sequence.data), _is_step(sequence.batch_sizes)
    longest, batch = is_step.shape
    steps = longest if total_length is None else total_length
    if steps < longest:
        raise ValueError(f"{total_length=} is less than the longest sequence, of {longest} steps")
    padded = data.new_full((steps * batch, *data.shape[1:]), padding_value)
    padded[is_step.flatten().nonzero()[:, 0].to(data.device)] = data
    padded, lengths = padded.unflatten(0, (steps, batch)), is_step.sum(0)
    order = sequence.unsorted_indices
    if order is None and sequence.sorted_indices is not None:
        order = sequence.sorted_indices.argsort()
    padded = padded.transpose(0, 1) if batch_first else padded
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


@public
def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences `[time, ...]` as `[longest, batch, ...]`, padding the shorter ones."""
    check_choice(padding_side, ("left", "right"), "padding_side", RuntimeError)
    listed = admitted(list(sequences), "pad_sequence")
    listed = [paired(each, listed[0]._spec, "pad_sequence") for each in listed]
    if not listed or any(
        each.ndim == 0 or each.shape[1:] != listed[0].shape[1:] for each in listed
    ):
        specs = [each._spec for each in listed]
        raise RuntimeError(f"pad_sequence needs sequences that differ only in length, got {specs}")
    first, longest = listed[0], max(map(len, listed))
    padded = []
    for each in listed:
        filler = first.new_full((longest - len(each), *first.shape[1:]), padding_value)
        parts = [with_names(each.to(first.dtype), first.names), filler]
        padded.append(cat(parts if padding_side == "right" else parts[::-1]))
    return stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Lengths, batch_first: bool = False
) -> list[Tensor]:
    """The reverse of `pad_sequence`."""
    sequences = padded_sequences.unbind(0 if batch_first else 1)
    return [each[:size].clone() for each, size in zip(sequences, _as_list(lengths), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences `[time, ...]`."""
    lengths = [len(each) for each in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The reverse of `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
