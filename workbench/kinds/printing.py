"""The text and the card of sparse and quantized tensors, built from those of their parts."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.display.card import card_html
from workbench.display.markup import card, note
from workbench.display.notation import choose_notation
from workbench.display.options import current_options
from workbench.display.snapshot import Snapshot
from workbench.display.text import OPENING, close_with_keywords, nested_lists
from workbench.inspection.device_scan import reader
from workbench.inspection.snapshots import snapshot_of
from workbench.spec.kinds import layout, sparse_coo

if TYPE_CHECKING:
    from workbench.kinds.compressed import CompressedTensor
    from workbench.kinds.per_channel import PerChannelTensor
    from workbench.kinds.quantized import QuantizedTensor
    from workbench.kinds.sparse_tensor import SparseTensor
    from workbench.tensor import Tensor

ENTRIES_ON_CARD = 10


def _part_text(label: str, part: Snapshot) -> str:
    opening = f"{label}={OPENING}"
    text = nested_lists(part, len(OPENING + opening), current_options())
    return opening + text + (")" if part.has_values else f", size={part.shape})")


def _device_keyword(snapshot: Snapshot) -> list[str]:
    return [] if snapshot.device == "cpu" else [f"device='{snapshot.device}'"]


def sparse_repr(
    tensor: SparseTensor | CompressedTensor, indices: dict[str, Tensor], values: Snapshot
) -> str:
    keywords = [*_device_keyword(values), f"size={tuple(tensor.shape)}"]
    if not tensor.is_meta:
        keywords.append(f"nnz={tensor._nnz()}")
    default_complex = "complex128" if values.default_dtype == "float64" else "complex64"
    if values.dtype not in (values.default_dtype, default_complex, "int64", "bool"):
        keywords.append(f"dtype={tensor.dtype}")
    keywords += filter(None, [f"layout={tensor.layout}", values.autograd_note])
    if tensor.has_names():
        keywords.append(f"names={tensor.names}")
    parts = [_part_text(label, snapshot_of(each)) for label, each in indices.items()]
    parts.append(_part_text("values", values))
    if tensor.layout is not sparse_coo:
        return close_with_keywords(OPENING + ",\n       ".join(parts), keywords, current_options())
    # PyTorch starts the keywords on a line of their own, and wraps that line two columns later.
    options, margin = current_options(), " " * len(OPENING)
    last = close_with_keywords(margin[2:] + keywords[0], keywords[1:], options)
    return OPENING + f",\n{margin}".join([*parts, last.lstrip()])


def sparse_card(tensor: SparseTensor, kind: layout = sparse_coo) -> str:
    """How much is stored, the first entries, and the card of all the stored values."""
    values = snapshot_of(tensor._entries)
    whole = replace(values, shape=tensor._spec.shape, names=tensor._spec.names, read=None)
    count, room = tensor._nnz(), tensor.shape[: tensor.sparse_dim()].numel()
    facts = f"{kind.name} · {count:,} stored for {room:,} positions"
    order = "coalesced" if tensor.is_coalesced() else "not coalesced"
    parts = [note(f"{facts} · {order}" if kind is sparse_coo else facts)]
    if values.has_values and values.ndim == 1:
        shown = values.values((slice(0, ENTRIES_ON_CARD),))
        notation = choose_notation(shown, current_options())
        places = tensor._positions[:, :ENTRIES_ON_CARD].t().tolist()
        rows = [
            f"<tr><td>{place}</td><td>{notation.write(value)}</td></tr>"
            for place, value in zip(places, shown.tolist(), strict=True)
        ]
        parts.append(f"<table>{''.join(rows)}</table>")
    if values.has_values and (values.ndim > 1 or count > ENTRIES_ON_CARD):
        summary = '<summary style="opacity:.65">all stored values</summary>'
        parts.append(f"<details>{summary}{card_html(values)}</details>")
    return card(whole, *parts)


def quantized_snapshot(tensor: QuantizedTensor) -> Snapshot:
    """Only the blocks that the display asks for are turned into floats."""
    read = None if tensor.is_meta else reader(tensor)
    return replace(snapshot_of(tensor._integers), dtype="float32", read=read)


def quantized_repr(tensor: QuantizedTensor | PerChannelTensor, **grid: object) -> str:
    snapshot, options = snapshot_of(tensor), current_options()
    keywords = [
        *_device_keyword(snapshot),
        f"size={snapshot.shape}",
        f"dtype={tensor.dtype}",
        f"quantization_scheme={tensor.qscheme()}",
        *(f"{name}={value}" for name, value in grid.items()),
        *([f"names={tensor.names}"] if tensor.has_names() else []),
    ]
    text = OPENING + nested_lists(snapshot, len(OPENING), options)
    return close_with_keywords(text, keywords, options)


def quantized_card(tensor: QuantizedTensor | PerChannelTensor, grid: str) -> str:
    """The grid, around the card of the values."""
    snapshot, heading = snapshot_of(tensor), note(f"{grid} · it stands for:")
    return card(replace(snapshot, dtype=tensor.dtype.name), heading, card_html(snapshot))
