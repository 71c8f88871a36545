"""torchvision's image readers and writers, on Pillow."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from workbench.ops.tensors.from_data import from_numpy
from workbench.spec import dtypes
from workbench.tensor import Tensor

__all__ = [
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "write_file",
]

# By the value of an `ImageReadMode`.
_MODES = (None, "L", "LA", "RGB", "RGBA")
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")


def _tensor(data: bytes) -> Tensor:
    return from_numpy(np.frombuffer(bytearray(data), np.uint8))


def _bytes(data: Tensor) -> bytes:
    if data.dtype != dtypes.uint8 or data.ndim != 1:
        raise RuntimeError(
            f"expected a file's bytes as a 1-D uint8 tensor, not {data.ndim}-D {data.dtype}"
        )
    return data.numpy().tobytes()


def read_file(filename: str) -> Tensor:
    try:
        return _tensor(Path(filename).read_bytes())
    except OSError as error:
        raise RuntimeError(str(error)) from None


def write_file(filename: str, data: Tensor) -> None:
    Path(filename).write_bytes(_bytes(data))


def _pixels(image: Image.Image, mode: str | None, file: bytes) -> Any:
    """Height, width and channels."""
    if image.format == "PNG" and file[24] == 16:  # Its bit depth. Pillow keeps only 8 of colour.
        if not image.mode.startswith("I") or mode in ("LA", "RGBA"):
            raise NotImplementedError("workbench reads a 16-bit PNG only if it is plain gray")
        return np.array(image, np.uint16)[..., None].repeat(3 if mode == "RGB" else 1, 2)
    if mode is None and image.mode == "1":
        mode = "L"
    if mode is None and image.mode == "CMYK":
        return 255 - np.array(image)  # As the file has them.
    return np.atleast_3d(np.array(image.convert(mode) if mode else image))


def _decode(data: Tensor, formats: tuple[str, ...], mode: int, is_upright: bool) -> Tensor:
    file = _bytes(data)
    try:
        image: Any = Image.open(io.BytesIO(file), formats=formats)
        if image.format == "GIF":
            frames = [np.array(each.convert("RGB")) for each in ImageSequence.Iterator(image)]
            return from_numpy(np.stack(frames)).permute(0, 3, 1, 2).squeeze(0)
        if mode == 1:  # A JPEG holds its gray as a channel.
            image.draft("L", None)
        if is_upright:
            ImageOps.exif_transpose(image, in_place=True)
        return from_numpy(_pixels(image, _MODES[mode], file)).permute(2, 0, 1)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise RuntimeError(f"this is not a whole {' or '.join(formats)} image: {error}") from None


def decode_image(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    return _decode(data, _FORMATS, mode, apply_exif_orientation)


def decode_jpeg(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    return _decode(data, ("JPEG",), mode, apply_exif_orientation)


def decode_png(data: Tensor, mode: int, apply_exif_orientation: bool = False) -> Tensor:
    return _decode(data, ("PNG",), mode, apply_exif_orientation)


def decode_gif(data: Tensor) -> Tensor:
    return _decode(data, ("GIF",), 0, False)


def decode_webp(data: Tensor, mode: int) -> Tensor:
    return _decode(data, ("WEBP",), mode, False)


def _encode(image: Tensor, format: str, **options: int) -> Tensor:
    if image.dtype != dtypes.uint8 or image.ndim != 3 or image.shape[0] not in (1, 3):
        raise RuntimeError(
            "expected a uint8 image of shape [1 or 3, height, width], not "
            f"{image.dtype} of shape {list(image.shape)}"
        )
    file = io.BytesIO()
    Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy()).save(file, format, **options)
    return _tensor(file.getvalue())


def encode_jpeg(image: Tensor, quality: int) -> Tensor:
    return _encode(image, "JPEG", quality=quality)


def encode_png(image: Tensor, compression_level: int) -> Tensor:
    return _encode(image, "PNG", compress_level=compression_level)
