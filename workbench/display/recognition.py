"""What a tensor holds, as its names tell, or as its shape and values suggest."""

import numpy as np

from workbench.display.snapshot import Array, Snapshot

_SPELLINGS = {
    "channel": "channel channels chan ch c color colour rgb",
    "height": "height h",
    "width": "width w",
    "query": "query queries q query_pos query_len q_len",
    "key": "key keys k key_pos key_len k_len kv kv_len",
    "time": "time",
}
_ROLES = {name: role for role, names in _SPELLINGS.items() for name in names.split()}
SAMPLED_ROWS = 16


def roles(snapshot: Snapshot) -> list[str | None]:
    """For each dimension the usual spelling of its name, such as "height" for "H"."""
    return [name and _ROLES.get(name.lower(), name) for name in snapshot.dimension_names]


def kind_from_names(snapshot: Snapshot) -> str | None:
    names = set(roles(snapshot))
    if {"height", "width"} <= names:
        return "image"
    if {"query", "key"} <= names:
        return "attention"
    return "line" if "time" in names else None


def guessed_kind(snapshot: Snapshot) -> str | None:
    """ "attention" or "image" if the tensor looks like one, and its names say nothing."""
    shape = snapshot.shape
    if snapshot.ndim < 3 or snapshot.is_complex or not snapshot.has_values:
        return None
    if kind_from_names(snapshot) or min(shape[-3:-1]) == shape[-1] == 1:
        return None
    if (shape[-1] == shape[-2] or snapshot.ndim == 4) and shape[-1] > 3 and _sums_to_one(snapshot):
        return "attention"
    if snapshot.ndim > 4 or any(snapshot.dimension_names[-2:]):
        return None
    # The filters of a first layer are small images too.
    least = 5 if snapshot.ndim == 4 else 8
    for channels, sides in ((shape[-3], shape[-2:]), (shape[-1], shape[-3:-1])):
        if channels in (1, 3) and least <= min(sides) and max(sides) <= 3 * min(sides):
            # One matrix of signed numbers is more likely a batch of one than a grey image.
            return "image" if snapshot.ndim == 4 or _sample(snapshot).min() >= 0 else None
    if snapshot.ndim == 3 and shape[0] > 8 and shape[1] == shape[2] >= 8:
        return "image" if _sample(snapshot).min() >= 0 else None
    return None


def _sample(snapshot: Snapshot) -> Array:
    """Some whole rows of the first matrix and of the last."""
    *leading, rows, columns = snapshot.shape
    inner = slice(0, rows, -(-rows // SAMPLED_ROWS)), slice(0, min(columns, 1 << 15))
    ends = [slice(0, 1)] * len(leading), [slice(size - 1, size) for size in leading]
    return np.concatenate([snapshot.values((*end, *inner)) for end in ends])


def _sums_to_one(snapshot: Snapshot) -> bool:
    sample = _sample(snapshot)
    if sample.dtype.kind != "f" or not ((sample >= 0) & (sample <= 1.01)).all():
        return False
    return bool(np.allclose(sample.sum(-1, dtype=np.float64), 1, atol=0.02))
