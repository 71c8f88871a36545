"""Nested containers of tensors, as a tree in which each tensor's line opens to its card."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape

from workbench.display.card import picture_card
from workbench.display.facts import gist
from workbench.display.markup import faint, folded, framed, letters, note, shortened
from workbench.display.snapshot import Snapshot

MOST_BYTES = 170_000
MOST_OPEN_ROWS = 24
MOST_SPARKLINES = 60
LONGEST_KEY = 60
BRIEF_CARD = 2_500  # bytes, about
NO_ROOM = note("no room for its card: show it on its own")


@dataclass(eq=False)
class Entry:
    """A container with `children`, a tensor with a `card`, or else any value as its `text`."""

    key: str
    text: str
    children: list[Entry] = field(default_factory=list)
    card: Callable[[], str] | None = None
    snapshot: Snapshot | None = None

    def walk(self) -> Iterator[Entry]:
        yield self
        for child in self.children:
            yield from child.walk()


def tree_text(entry: Entry, depth: int = 0) -> str:
    """Keys and shapes, without values."""
    line = "  " * depth + f"{shortened(entry.key, LONGEST_KEY)}  {entry.text}".strip()
    return "\n".join([line, *(tree_text(child, depth + 1) for child in entry.children)])


def tree_html(root: Entry) -> str:
    entries = list(root.walk())
    tensors = [entry for entry in entries if entry.card]
    gists = {
        entry: gist(entry.snapshot, with_histogram=len(tensors) <= MOST_SPARKLINES)
        for entry in tensors
        if entry.snapshot
    }
    bodies = dict.fromkeys(tensors, NO_ROOM)
    is_small = len(entries) <= MOST_OPEN_ROWS

    def rows(parent: Entry) -> str:
        keys = [shortened(child.key, LONGEST_KEY) for child in parent.children]
        key_width = max(map(letters, keys))
        text_width = max((letters(each.text) for each in parent.children if each.card), default=0)
        lines = []
        for key, entry in zip(keys, parent.children, strict=True):
            line = f"<b>{escape(key)}</b>{' ' * (key_width - letters(key) + 2)}"
            if entry.children:
                inner = f'<div style="margin-left:16px">{rows(entry)}</div>'
                lines.append(folded(line + faint(entry.text), inner, is_small))
            elif entry.card:
                line += escape(entry.text) + " " * (text_width - letters(entry.text) + 2)
                body = f'<div style="white-space:normal">{bodies[entry]}</div>'
                lines.append(folded(line + gists.get(entry, ""), body))
            else:
                lines.append(f'<div style="margin-left:1.06em">{line}{escape(entry.text)}</div>')
        return "".join(lines)

    def html() -> str:
        kind, _, census = root.text.partition(" ")
        return framed(kind, census, f'<div style="white-space:pre">{rows(root)}</div>')

    while (room := MOST_BYTES - len(html().encode())) < 0:  # Only long keys come to this.
        parent = root
        while len(parent.children) < 3:
            parent = max(parent.children, key=lambda each: sum(1 for _ in each.walk()))
        parent.children[len(parent.children) // 2 :] = [Entry("…", "more")]

    # The first get their whole cards, as long as that leaves a brief one for each of the rest.
    for done, entry in enumerate(tensors, start=1):
        assert entry.card is not None
        spare = room - BRIEF_CARD * (len(tensors) - done)
        is_tiny = entry.snapshot is None or entry.snapshot.count <= 16
        body = entry.card() if spare > BRIEF_CARD or (is_tiny and room > 0) else None
        fits = is_tiny or (body is not None and len(body.encode()) <= spare)
        if entry.snapshot and room > BRIEF_CARD and not fits:
            body = picture_card(entry.snapshot, "histogram", with_rows=False)
        if body is not None and (cost := len(body.encode()) - len(NO_ROOM)) <= room:
            bodies[entry], room = body, room - cost
    return html()
