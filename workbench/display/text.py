"""`repr(tensor)`: PyTorch's text, plus the shape when elements are left out, plus names."""

from collections.abc import Sequence

from workbench.display.notation import choose_notation
from workbench.display.options import PrintOptions, current_options
from workbench.display.snapshot import Array, Snapshot, both_ends

OPENING = "tensor("


def tensor_repr(snapshot: Snapshot, name: str = "tensor") -> str:
    options, indent = current_options(), len(name) + 1
    text = f"{name}({nested_lists(snapshot, indent, options)}"
    return close_with_keywords(text, _keywords(snapshot, options), options, indent)


def nested_lists(snapshot: Snapshot, indent: int, options: PrintOptions) -> str:
    """The values in brackets, laid out to start at column `indent`."""
    if snapshot.read is None:
        return "..."
    if snapshot.count == 0:
        return "[]"
    cut = _cut_dimensions(snapshot, options)
    keep = options.edgeitems
    if any(cut) and keep == 0:
        return "[...]"
    values = snapshot.gather(
        [
            both_ends(size, keep) if is_cut else [slice(0, size)]
            for size, is_cut in zip(snapshot.shape, cut, strict=True)
        ]
    )
    notation = choose_notation(values, options)

    def bracket(part: Array, axis: int) -> str:
        margin = " " * (indent + axis + 1)
        if part.ndim > 1:
            items = [bracket(child, axis + 1) for child in part]
            if cut[axis]:
                items.insert(keep, "...")
            return "[" + ("," + "\n" * (part.ndim - 1) + margin).join(items) + "]"
        items = [notation.write(value) for value in part.tolist()]
        if cut[axis]:
            items.insert(keep, " ...")
        per_line = max(1, int(options.linewidth - indent - axis) // (notation.width + 2))
        lines = [", ".join(items[at : at + per_line]) for at in range(0, len(items), per_line)]
        return "[" + (",\n" + margin).join(lines) + "]"

    return bracket(values, 0) if snapshot.ndim else notation.write(values.item())


def close_with_keywords(
    text: str, keywords: Sequence[str], options: PrintOptions, indent: int = len(OPENING)
) -> str:
    """Append `, dtype=...` and the like, wrapping where PyTorch does, and the last parenthesis."""
    # PyTorch wraps two columns early on the line that holds the values.
    column = len(text.rpartition("\n")[2]) + 2
    for keyword in keywords:
        column += len(keyword) + 2
        if column > options.linewidth:
            text += ",\n" + " " * indent + keyword
            column = indent + len(keyword)
        else:
            text += ", " + keyword
    return text + ")"


def _cut_dimensions(snapshot: Snapshot, options: PrintOptions) -> list[bool]:
    too_many = snapshot.count > options.threshold
    return [too_many and size > 2 * options.edgeitems for size in snapshot.shape]


def _keywords(snapshot: Snapshot, options: PrintOptions) -> list[str]:
    """Whatever the values alone do not tell."""
    keywords = []
    shape = tuple(snapshot.shape)
    if snapshot.device != "cpu":
        keywords.append(f"device='{snapshot.device}'")

    implied_dtypes = [snapshot.default_dtype]
    if snapshot.has_values:
        default_complex = "complex128" if snapshot.default_dtype == "float64" else "complex64"
        implied_dtypes += ["int64", "bool", default_complex]
        if options.edgeitems == 0:
            keywords.append(f"size={shape}")
        elif any(_cut_dimensions(snapshot, options)):
            keywords.append(f"shape={shape}")
    elif snapshot.read is None or snapshot.ndim != 1:
        keywords.append(f"size={shape}")

    if snapshot.dtype not in implied_dtypes:
        keywords.append(f"dtype=torch.{snapshot.dtype}")
    if snapshot.autograd_note:
        keywords.append(snapshot.autograd_note)
    if any(name is not None for name in snapshot.dimension_names):
        keywords.append(f"names={tuple(snapshot.dimension_names)}")
    return keywords
