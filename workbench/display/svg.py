"""Drawing in SVG. Notebooks strip inline SVG, so a finished drawing goes inside an `<img>`."""

import base64
import io
from html import escape
from urllib.parse import quote

import numpy as np

from workbench.display.colors import ALARM, Palette, hex_color
from workbench.display.snapshot import Array

# An image cannot inherit the theme's text colour. This grey is legible on white and on black.
INK = "#80868e"
LETTER_WIDTH = 6.1

# Each kind of trouble has a shape of its own, so that none is told by colour alone.
SYMBOLS = {"NaN": "✕", "inf": "▲", "-inf": "▼", "outlier": "◯"}
_OUTLINES = {
    "NaN": "m-4-4 8 8m0-8-8 8",
    "inf": "m0-4 4 7h-8z",
    "-inf": "m0 4 4-7h-8z",
    "outlier": "m-6 0a6 6 0 1 0 12 0a6 6 0 1 0-12 0",
}


def picture(width: float, height: float, shapes: list[str], description: str) -> str:
    """An `<img>` of the shapes, with a description for those who cannot see it."""
    size = f"width='{width:.0f}' height='{height:.0f}'"
    document = (
        f"<svg xmlns='http://www.w3.org/2000/svg' {size} viewBox='0 0 {width:.0f} {height:.0f}' "
        f"font-family='monospace' font-size='10' fill='{INK}'>{''.join(shapes)}</svg>"
    )
    # Percent-encoding, because base64 would grow the embedded PNGs by a third once more.
    source = "data:image/svg+xml," + quote(document, safe=" '=:/,;()+")
    return f'<img width="{width:.0f}" alt="{escape(description)}" src="{source}">'


def text(x: float, y: float, content: str, anchor: str = "start", upright: bool = False) -> str:
    if not content:
        return ""
    place = f"x='{x:.0f}' y='{y:.0f}'"
    if upright:
        place = f"transform='translate({x:.0f} {y:.0f})rotate(-90)'"
    if anchor != "start":
        place += f" text-anchor='{anchor}'"
    return f"<text {place}>{escape(content)}</text>"


def markers(kind: str, points: list[tuple[float, float]]) -> str:
    """Symbols with a white rim, which stand out on any cell."""
    if not points:
        return ""
    outline = "".join(f"M{x:.0f} {y:.0f}{_OUTLINES[kind]}" for x, y in points)
    color = hex_color(ALARM)
    fill = "none" if kind == "outlier" else color
    return (
        f"<g stroke-linecap='round' stroke-linejoin='round' fill='{fill}'>"
        f"<path d='{outline}' stroke='#fff' stroke-width='4'/>"
        f"<path d='{outline}' stroke='{color}' stroke-width='2'/></g>"
    )


def bitmap(pixels: Array, palette: Palette | None, attributes: str, zoom: int = 1) -> str:
    """An `<image>` of [row, column] palette entries or, without a palette, of RGB triples."""
    from PIL import Image

    pixels = pixels.astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)
    image = Image.fromarray(pixels)
    if palette is None:
        image = image.quantize(256)  # a byte per pixel instead of three
    else:
        image.putpalette([channel for color in palette for channel in color], "RGBA")
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=9)
    return (
        f"<image {attributes} preserveAspectRatio='none' style='image-rendering:pixelated' "
        f"href='data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}'/>"
    )
