"""Values as the protocol buffers that TensorBoard reads."""

from __future__ import annotations

import io
import wave
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.display.snapshot import Array
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.debug.model_run import Step

IMAGES_IN_A_ROW = 8


def array_of(value: Any) -> Array:
    if isinstance(value, Tensor):
        value = value.detach().cpu().to_dense()
        is_narrow = value.is_floating_point() and value.dtype.itemsize < 4
        value = (value.float() if is_narrow else value).numpy()
    return np.asarray(value)


def number(tag: str, value: Any) -> float:
    array = array_of(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise ValueError(f"{tag!r} must be one real number, not {array.dtype}{list(array.shape)}")
    return float(array.item())


def summary(tag: str, **content: Any) -> Any:
    from tensorboard.compat.proto.summary_pb2 import Summary

    return Summary(value=[Summary.Value(tag=tag, **content)])


def plugin_summary(tag: str, values: Array, metadata: Any) -> Any:
    from tensorboard.util.tensor_util import make_tensor_proto

    return summary(tag, tensor=make_tensor_proto(values), metadata=metadata)


def histogram(tag: str, values: Any, bins: Any, max_bins: int | None) -> Any:
    values = array_of(values).astype(np.float64).ravel()
    values = values[np.isfinite(values)]
    if not values.size:
        raise ValueError(f"the histogram {tag!r} has no finite values")
    if isinstance(bins, str) and bins == "tensorflow":
        # Each bin is a tenth wider than the last, from 1e-12 to past the largest float32.
        positive = 1e-12 * 1.1 ** np.arange(1225)
        bins = np.concatenate([-positive[::-1], [0], positive])
    counts, edges = np.histogram(values, bins if isinstance(bins, str) else array_of(bins))
    used = np.flatnonzero(counts)
    first, stop = (used[0], used[-1] + 1) if used.size else (0, len(counts))
    starts = np.arange(first, stop, -(-(stop - first) // (max_bins or stop)))
    fields = {
        "min": values.min(),
        "max": values.max(),
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": values @ values,
        # Only right edges are stored, so an empty bin gives the first its left one.
        "bucket_limit": edges[[*starts, stop]].tolist(),
        "bucket": [0, *np.add.reduceat(counts[:stop], starts).tolist()],
    }
    return summary(tag, histo=fields)


def pixels(images: Any, dataformats: str, per_row: int = IMAGES_IN_A_ROW) -> Array:
    """Images as one [height, width, channel] grid of bytes. Floats run from 0 to 1."""
    array, order = array_of(images), dataformats.upper()
    if len(order) != array.ndim or not set("HW") <= set(order) <= set("NHWC"):
        raise ValueError(f"dataformats={dataformats!r} does not fit the shape {list(array.shape)}")
    for letter in "NC":
        if letter not in order:
            array, order = array[None], letter + order
    array = array.transpose([order.index(letter) for letter in "NHWC"])
    count, height, width, channels = array.shape
    if channels not in (1, 3, 4):
        raise ValueError(f"an image has 1, 3 or 4 channels, but {dataformats!r} gives {channels}")
    if array.dtype != np.uint8:
        array = (np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    per_row = min(count, per_row)
    array = np.pad(array, [(0, -count % per_row), (0, 0), (0, 0), (0, 0)])
    grid = array.reshape(-1, per_row, height, width, channels).swapaxes(1, 2)
    return grid.reshape(-1, per_row * width, channels).repeat(3 if channels == 1 else 1, axis=2)


def png(grid: Array) -> bytes:
    from PIL import Image

    encoded = io.BytesIO()
    Image.fromarray(grid).save(encoded, "PNG")
    return encoded.getvalue()


def image(tag: str, grid: Array) -> Any:
    fields = dict(zip(("height", "width", "colorspace"), grid.shape, strict=True))
    return summary(tag, image={**fields, "encoded_image_string": png(grid)})


def audio(tag: str, sound: Any, sample_rate: int) -> Any:
    samples = np.atleast_1d(array_of(sound).squeeze())
    if samples.ndim != 1:
        raise ValueError(f"the sound {tag!r} must have one channel, not {list(samples.shape)}")
    encoded = io.BytesIO()
    with wave.open(encoded, "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    fields = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples)}
    content = {"encoded_audio_string": encoded.getvalue(), "content_type": "audio/wav"}
    return summary(tag, audio=fields | content)


def pr_curve(tag: str, labels: Any, predictions: Any, count: int, weights: Any) -> Any:
    from tensorboard.plugins.pr_curve.metadata import create_summary_metadata

    truth = array_of(labels).astype(np.float64).ravel()
    levels = (array_of(predictions).ravel().clip(0, 1) * (count - 1)).astype(np.intp)
    weights = 1 if weights is None else array_of(weights).ravel()
    # True and false positives at each threshold, and then the negatives.
    tp, fp = (
        np.bincount(levels, share * weights, count)[::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    tn, fn = fp[0] - fp, tp[0] - tp
    rows = [tp, fp, tn, fn, tp / np.maximum(tp + fp, 1e-7), tp / np.maximum(tp + fn, 1e-7)]
    metadata = create_summary_metadata(tag, "", count)
    return plugin_summary(tag, np.array(rows, np.float32), metadata)


def graph_nodes(top: Step) -> list[dict[str, Any]]:
    """A node for each input and op. Slashes in a name nest it in its layers."""
    names: dict[Step | None, str] = {top: ""}
    nodes = []
    for step in list(top.walk())[1:]:
        own = step.name.rpartition(":")[2].removeprefix(f"{step.parent and step.parent.name}.")
        own = f"{step.kind}[{own}]" if own and step.module is not None else own or step.kind
        names[step] = f"{names[step.parent]}/{own.replace('/', '_')}".lstrip("/")
        if not step.children:
            shapes = [{"dim": [{"size": size} for size in each.shape]} for each in step.outputs]
            sources = [names[value.source] for value in step.reads if value.source]
            attributes = {"_output_shapes": {"list": {"shape": shapes}}}
            nodes.append(
                {"name": names[step], "op": step.kind, "input": sources, "attr": attributes}
            )
    return nodes
