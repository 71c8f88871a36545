"""The rows of a profile, and their text and HTML."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from workbench.display import markup
from workbench.display.colors import NEGATIVE, NEUTRAL, POSITIVE
from workbench.display.notation import byte_size
from workbench.display.outline import Outline, Row, bar

MOST_ROWS = 40
_PHASES = {"forward": POSITIVE, "backward": NEGATIVE, "optimizer": NEUTRAL}
_BAR_WIDTH = 120


@dataclass
class Cost:
    """What one op or layer used, over all its calls.

    `bytes` is all the tensor memory that it asked for, temporaries and gradients included.
    """

    calls: int = 0
    forward_seconds: float = 0.0
    backward_seconds: float = 0.0
    optimizer_seconds: float = 0.0
    compile_seconds: float = 0.0
    bytes: int = 0

    @property
    def seconds(self) -> float:
        """The time of all three phases, without compiling."""
        return self.forward_seconds + self.backward_seconds + self.optimizer_seconds

    def add(self, phase: str, seconds: float, compile_seconds: float, bytes: int) -> None:
        """Count one more piece of work."""
        vars(self)[f"{phase}_seconds"] += seconds
        self.compile_seconds += compile_seconds
        self.bytes += bytes


_ORDERS: dict[str, Callable[[Cost], float]] = {
    "time": lambda cost: -cost.seconds,
    "memory": lambda cost: -cost.bytes,
    "calls": lambda cost: -cost.calls,
    "order": lambda cost: 0,
}


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


class ProfileTable:
    """One table of a profile. Past `MOST_ROWS` rows, the rest are counted and not shown."""

    def __init__(self, by: str, costs: Mapping[str, Cost], sort: str, times: bool) -> None:
        if sort not in _ORDERS:
            raise ValueError(f"sort must be one of {', '.join(_ORDERS)}, got {sort!r}")
        ordered = sorted(costs.items(), key=lambda item: _ORDERS[sort](item[1]))
        # In order of use, it is still the least costly that are left out.
        worth = _ORDERS[sort if sort != "order" else "time" if times else "memory"]
        kept = set(sorted(costs, key=lambda name: worth(costs[name]))[:MOST_ROWS])
        self._rows = [(name, replace(cost)) for name, cost in ordered if name in kept]
        self._left_out = len(ordered) - len(self._rows)
        self._by, self._times = by, times
        self._timed = [
            kind
            for kind in (*_PHASES, "compile")
            if times and any(getattr(cost, f"{kind}_seconds") > 1e-9 for _, cost in self._rows)
        ]

    def _outline(self) -> Outline:
        rows = []
        for name, cost in self._rows:
            times = [getattr(cost, f"{kind}_seconds") for kind in self._timed]
            shown = [duration(each) if each > 1e-9 else "" for each in times]
            cells = [name, str(cost.calls), *shown, byte_size(cost.bytes) if cost.bytes else ""]
            rows.append(Row(cells, picture=self._bar(cost)))
        headings = [self._by, "calls", *self._timed, "memory"]
        return Outline(headings, "<" + ">" * (len(headings) - 1), rows)

    def _notice(self) -> str:
        return f"... {self._left_out} more: see .{self._by}s"

    def __repr__(self) -> str:
        return "\n".join([self._outline().text()] + [self._notice()] * bool(self._left_out))

    def _bar(self, cost: Cost) -> str:
        """Time by phase; in a table without times, memory."""
        parts = [(cost.bytes * 1.0, POSITIVE)]
        longest = max(each.seconds if self._times else each.bytes for _, each in self._rows)
        if self._times:
            parts = [(getattr(cost, f"{phase}_seconds"), color) for phase, color in _PHASES.items()]
        return "".join(
            bar(round(_BAR_WIDTH * amount / longest), color) for amount, color in parts if amount
        )

    def _html(self) -> str:
        key = " ".join(f"{bar(8, _PHASES[kind])} {kind}" for kind in self._timed if kind in _PHASES)
        notice = markup.note(self._notice()) if self._left_out else ""
        return self._outline().html() + (key and f'<div style="opacity:.8">{key}</div>') + notice

    def _repr_html_(self) -> str:
        return framed(f"profile by {self._by}", [self])


def headline(seconds: float, in_ops: float, compiling: float, peak_bytes: int) -> str:
    return (
        f"{duration(seconds)} in all, {duration(in_ops)} in ops; "
        f"{duration(compiling) + ' more' if compiling else 'no time'} compiling; "
        f"peak memory {byte_size(peak_bytes)}"
    )


def framed(heading: str, tables: Iterable[ProfileTable]) -> str:
    return markup.framed(heading, "", markup.side_by_side(table._html() for table in tables))
