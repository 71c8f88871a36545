"""Kernels' source, for people to read."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

from workbench.kernels.lowering import Source, lower
from workbench.kernels.program import Program

_noted: ContextVar[list[str] | None] = ContextVar("noted", default=None)


def note(source: str) -> None:
    """A back end calls this for each generated kernel that it binds."""
    if (noted := _noted.get()) is not None:
        noted.append(source)


def sources_used_by(bind: Callable[[], object]) -> list[str]:
    token = _noted.set(noted := list[str]())
    try:
        bind()
    finally:
        _noted.reset(token)
    return list(dict.fromkeys(noted))


def pointwise_source(program: Program, by_value: tuple[bool, ...], device: str) -> str:
    """What a back end prints for contiguous operands. `by_value` marks the Python numbers."""
    body = lower(program, by_value)
    strides = tuple(0 if slot.source is Source.VALUE else 1 for slot in body.slots)
    if device == "cpu":
        from workbench.kernels.cpu import templates

        return templates.kernel_source(body, templates.Variant(False, strides, ()))
    if device.partition(":")[0] == "cuda":
        from workbench.kernels.cuda import elements, rewrites

        variant = elements.Variant(1, 0, strides, (), is_wide=False, unroll=1)
        return elements.pointwise_kernel(rewrites.for_gpu(body, capability=(9, 0)), variant).source
    raise ValueError(f"only cpu and cuda have kernels, not {device}")
