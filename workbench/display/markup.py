"""Small pieces of HTML.

An untrusted notebook keeps only inline styles, and the theme may be light or dark. So text
inherits its colour, and every background is translucent.
"""

import re
from collections.abc import Iterable
from html import escape
from unicodedata import east_asian_width

from workbench.display.colors import ALARM
from workbench.display.notation import labelled
from workbench.display.snapshot import Snapshot

LONGEST_NAME = 32
MATHEMATICS = re.compile(r"\$|\\\S")


def shortened(name: str, longest: int = LONGEST_NAME) -> str:
    """A name that fits a label and holds nothing that XML forbids."""
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    return name if len(name) <= longest else name[: longest - 1] + "…"


def letters(text: str) -> int:
    """The width of a text in a monospaced font, where Chinese characters and emoji count twice."""
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def shape_text(snapshot: Snapshot) -> str:
    """Like `[batch=32, 16]`."""
    return f"[{labelled(snapshot.dimension_names, snapshot.shape)}]"


def short_names(snapshot: Snapshot) -> list[str]:
    """For each dimension its name, fit for a label, or else nothing."""
    return [shortened(name or "") for name in snapshot.dimension_names]


def faint(text: str) -> str:
    return f'<span style="opacity:.65">{escape(text)}</span>'


def note(text: str) -> str:
    return f'<div style="opacity:.65">{escape(text)}</div>'


def side_by_side(parts: Iterable[str]) -> str:
    """Parts in a row that wraps when the notebook is narrow."""
    cells = "".join(f'<div style="margin:4px 20px 0 0">{part}</div>' for part in parts if part)
    return f'<div style="display:flex;flex-wrap:wrap">{cells}</div>'


def folded(summary: str, body: str, is_open: bool = False, style: str = "") -> str:
    """HTML that a click on its summary shows or hides."""
    styled = f' style="{style}"' if style else ""
    return f"<details{' open' * is_open}><summary{styled}>{summary}</summary>{body}</details>"


def badge(text: str) -> str:
    """A warning that stands out by weight as well as by colour."""
    return (
        f'<span style="background:rgba({",".join(map(str, ALARM))},.18);padding:2px 6px;'
        f'border-radius:4px"><b>{escape(text)}</b></span>'
    )


def framed(title: str, details: str, *parts: str) -> str:
    """The frame and the heading that all displays share."""
    content = f"<div><b>{escape(title)}</b> {faint(details)}</div>{''.join(parts)}"
    # Notebooks would typeset a name such as "$x$".
    plain = ' class="mathjax_ignore tex2jax_ignore"' if MATHEMATICS.search(content) else ""
    return (
        f'<div{plain} style="font-family:monospace;font-size:12px;line-height:1.6;padding:2px 10px;'
        'border-left:3px solid rgba(128,128,128,.35);overflow:auto">'
        f"{content}</div>"
    )


def card(snapshot: Snapshot, *parts: str) -> str:
    """A tensor's display, headed by its dtype, shape and device."""
    sizes = labelled(short_names(snapshot), snapshot.shape)
    details = " · ".join(filter(None, [snapshot.device, snapshot.autograd_note]))
    return framed(f"{snapshot.dtype}[{sizes}]", details, *parts)
