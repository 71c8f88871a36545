"""What `wb.lazy.function` needs to know about pending work, beyond the tape that runs it."""

from __future__ import annotations

import weakref
from functools import cached_property
from typing import Any, NamedTuple

from workbench.compiler.tape import Region, Step
from workbench.core.base import Tensor
from workbench.spec.spec import Spec


class Origin(NamedTuple):
    """The tensor that a view was taken from. Without a spec, it is the whole storage."""

    offset: int
    spec: Spec | None
    # Held so that no other storage's reference can take its `id`.
    storage: weakref.ref[Any]


class Entry(NamedTuple):
    step: Step
    # For each operand, its origin if it is a view that was taken while recording.
    origins: tuple[Origin | None, ...]
    # The op that launched it.
    caller: str | None


class History:
    """A tape sees only strides, so it cannot tell `x.T` from a tensor that came transposed."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.origins: dict[tuple[int, int, Spec], Origin] = {}
        # The numbers of the buffers that were filled at once, by a check of indices.
        self.filled_early: set[int] = set()

    @cached_property
    def period(self) -> int:
        """After how many steps the trace so far repeats itself, or else 1."""
        keys = [(entry.step.launch, entry.step.location) for entry in self.entries]
        lengths = (n for n in range(1, len(keys) // 2 + 1) if keys[n] == keys[0])
        return next((n for n in lengths if keys[n:] == keys[:-n]), 1)

    def origin_of(self, tensor: Tensor) -> Origin | None:
        storage = weakref.ref(tensor._storage.root())
        return self.origins.get((id(storage), tensor._address, tensor._spec))

    def note_origin(self, view: Tensor, offset: int, spec: Spec | None) -> None:
        storage = weakref.ref(view._storage.root())
        self.origins[id(storage), view._address, view._spec] = Origin(offset, spec, storage)

    def note_view(self, source: Tensor, view: Tensor) -> None:
        start = source._storage.address
        offset, spec = (self.origin_of(source) or (source._address - start, source._spec))[:2]
        if spec is not None:
            is_within = 0 <= view._address - start - offset <= spec.nbytes - view._spec.nbytes
            is_arbitrary = view._base is not None and view._steps[1].name == "as_strided"
            # Such a view may show what lies beside the origin's elements, or between them.
            if not is_within or (is_arbitrary and not spec.is_dense):
                offset, spec = 0, None
        self.note_origin(view, offset, spec)

    def note_step(self, step: Step, operands: list[Any], caller: str | None) -> None:
        origins: tuple[Origin | None, ...] = ()
        if self.origins:
            pairs = zip(step.operands, operands, strict=True)
            origins = tuple([self.origin_of(x) if type(at) is Region else None for at, x in pairs])
        self.entries.append(Entry(step, origins, caller))
