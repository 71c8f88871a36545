"""`check=True`: tell whether two traces of a function are the same program."""

from __future__ import annotations

import hashlib
import itertools
from typing import Any

from workbench.core.base import Tensor
from workbench.jit.compiler.replay import Replay
from workbench.jit.compiler.results import parts
from workbench.jit.compiler.spots import is_plain
from workbench.jit.compiler.tape import Region, describe_location
from workbench.jit.compiler.tracing import Trace
from workbench.jit.graph import Location
from workbench.kernels.backend import backend_for
from workbench.kernels.work import LoopWork

# For each step and then for the result: something to compare, and where it came from.
Fingerprint = list[tuple[Any, Location | None]]


def fingerprint(trace: Trace, replay: Replay, result: Any) -> Fingerprint:
    made_here = {id(storage) for storage in trace.foreign}

    def operand(value: Any) -> Any:
        if isinstance(value, Tensor):
            value = trace.region_of(value)
        if not isinstance(value, Region):
            inner = parts(value)
            if inner is not None:
                return [(operand(key), operand(part)) for key, part in inner.items()]
            return repr(value) if is_plain(value) or isinstance(value, tuple) else None
        buffer, layout = trace.buffers[value.buffer], (str(value.spec), value.spec.strides)
        if buffer.number in replay.guards.anchors:
            return buffer.number, value.offset - replay.guards.anchors[buffer.number][1], layout
        if buffer.kept is None:
            return buffer.number, value.offset, layout
        if id(buffer.kept) not in made_here:
            return buffer.address + value.offset, layout
        content = backend_for(buffer.device).read(buffer.kept, buffer.address, buffer.nbytes)
        return hashlib.sha256(content.tobytes()).digest(), value.offset, layout

    def work(step: Any) -> Any:
        described = step.launch.work
        return described[2:] if isinstance(described, LoopWork) else described

    steps = [((x.name, work(x), *map(operand, x.operands)), x.location) for x in trace.steps]
    return [*steps, (operand(result), None)]


def compare_traces(name: str, old: Any, new: Any) -> None:
    for before, after in itertools.zip_longest(old, new, fillvalue=(None, None)):
        if before[0] != after[0]:
            location = after[1] or before[1]
            where = f"at {describe_location(location)}" if location else "in what it returns"
            raise RuntimeError(
                f"wb.compile({name}, check=True): this call traces to another graph {where}, "
                "although nothing that wb.compile watches has changed. Without check=True it would "
                "have repeated the first call. Pass whatever changes as an argument."
            )
