"""A part of a tensor, chosen dimension by dimension, and the Python that gives that part."""

from dataclasses import dataclass

from workbench.core.grad_mode import no_grad
from workbench.display.layout import plan
from workbench.display.recognition import guessed_kind, roles
from workbench.display.snapshot import Axis, Block, Snapshot
from workbench.tensor import Tensor

# From what the menu calls a reduction to the method that does it.
REDUCTIONS = {"mean": "mean", "sum": "sum", "std": "std", "max": "amax", "min": "amin"}
MODES = ("show", "slice", *REDUCTIONS)
# A view of this many elements is drawn well within a tenth of a second.
FIRST_VIEW = 1 << 22

Call = tuple[str, tuple[int | str, ...]]


@dataclass(frozen=True)
class Choice:
    """What becomes of one dimension.

    "slice" takes the position `index`. "show" keeps the positions from `start` up to `stop`, and
    the other modes reduce over them.
    """

    mode: str
    index: int
    start: int
    stop: int

    @property
    def span(self) -> slice:
        if self.mode == "slice":
            return slice(self.index, self.index + 1)
        return slice(self.start, self.stop)


def first_choices(whole: Snapshot) -> list[Choice]:
    """Show the dimensions that make a picture, and the first position of the others."""
    shape, names = whole.shape, roles(whole)
    shown = [axis for axis, size in enumerate(shape) if size > 1][-2:]
    for wanted in (("time",), ("query", "key"), ("height", "width")):
        if set(wanted) <= set(names):
            shown = [names.index(name) for name in wanted]
    if {"channel", "height", "width"} <= set(names) and shape[names.index("channel")] == 3:
        shown.append(names.index("channel"))
    if guessed_kind(whole) == "image":
        layout = plan(whole, "image")
        shown = [*layout.rows, *layout.columns, *layout.colors]

    stops, room = list(shape), FIRST_VIEW
    for done, axis in enumerate(sorted(shown, key=shape.__getitem__)):
        stops[axis] = min(shape[axis], round(room ** (1 / (len(shown) - done))))
        room //= max(stops[axis], 1)
    return [
        Choice("show" if axis in shown or stop == 0 else "slice", 0, 0, stop)
        for axis, stop in enumerate(stops)
    ]


def labels(whole: Snapshot, choices: list[Choice]) -> tuple[Axis, ...]:
    """The view's axes, titled and numbered as their controls are."""
    return tuple(
        Axis(axis.title, choice.start, axis.tokens and axis.tokens[choice.span])
        for axis, choice in zip(whole.axes, choices, strict=True)
        if choice.mode == "show"
    )


def covered(choices: list[Choice]) -> Block:
    """The elements that the view is made from."""
    return tuple(choice.span for choice in choices)


@no_grad()
def select(tensor: Tensor, choices: list[Choice]) -> Tensor:
    """The view itself."""
    view = tensor[tuple(each.index if each.mode == "slice" else each.span for each in choices)]
    for method, dimensions in _calls(tensor, choices):
        view = getattr(view, method)(*([dimensions] if dimensions else []))
    return view


def code(source: str, tensor: Tensor, choices: list[Choice]) -> str:
    """An expression that equals `select(tensor, choices)`, given one that equals `tensor`."""
    calls = "".join(
        f".{method}({'' if not dims else repr(dims[0] if len(dims) == 1 else dims)})"
        for method, dims in _calls(tensor, choices)
    )
    return source + _subscript(tensor, choices) + calls


def _subscript(tensor: Tensor, choices: list[Choice]) -> str:
    cut = {
        axis: choice
        for axis, choice in enumerate(choices)
        if choice.mode == "slice" or (choice.start, choice.stop) != (0, tensor.shape[axis])
    }
    if not cut:
        return ""
    if all(tensor.names[axis] is not None for axis in cut):
        entries = [
            f"{tensor.names[axis]!r}: "
            + (str(each.index) if each.mode == "slice" else f"slice({each.start}, {each.stop})")
            for axis, each in cut.items()
        ]
        return f"[{{{', '.join(entries)}}}]"
    entries = [":"] * (max(cut) + 1)
    for axis, each in cut.items():
        entries[axis] = str(each.index) if each.mode == "slice" else f"{each.start}:{each.stop}"
    return f"[{', '.join(entries)}]"


def _calls(tensor: Tensor, choices: list[Choice]) -> list[Call]:
    """The methods that follow the subscript. Dimensions with the same reduction go together."""
    left = [axis for axis, choice in enumerate(choices) if choice.mode != "slice"]
    modes = dict.fromkeys(each.mode for each in reversed(choices) if each.mode in REDUCTIONS)
    calls: list[Call] = []
    if modes and tensor.is_quantized:
        calls.append(("dequantize", ()))
    elif tensor.is_complex():
        if modes.keys() & {"max", "min"}:
            calls.append(("abs", ()))
    elif modes.keys() & {"mean", "std"} and not tensor.is_floating_point():
        calls.append(("double", ()))
    for mode in modes:
        axes = [axis for axis in left if choices[axis].mode == mode]
        calls.append((REDUCTIONS[mode], tuple(tensor.names[at] or left.index(at) for at in axes)))
        left = [axis for axis in left if axis not in axes]
    return calls
