"""Trading time for memory: forget a function's activations, and compute them again when needed."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any

from workbench.core.base import Tensor
from workbench.core.generator import default_generator
from workbench.core.grad_mode import enable_grad, is_grad_enabled, no_grad
from workbench.core.graph import Node, next_order
from workbench.core.pytree import dense_tensors
from workbench.core.settings import restoring, snapshot
from workbench.core.views import node_of

__all__ = ["checkpoint", "checkpoint_sequential"]


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only its arguments for the backward pass.

    That pass calls it again, with the same random numbers if `preserve_rng_state`. Unless
    `use_reentrant` is False, there are gradients only if some argument requires one.
    """
    for option in ("context_fn", "determinism_check", "debug", "early_stop"):
        if option in kwargs:
            raise NotImplementedError(f"checkpoint: {option} is not supported")
    run = partial(function, *args, **kwargs)
    if use_reentrant is not False:
        if kwargs:
            raise ValueError(f"Unexpected keyword arguments: {','.join(kwargs)}")
        if is_grad_enabled() and not any(isinstance(x, Tensor) and x.requires_grad for x in args):
            warnings.warn(
                "None of the inputs have requires_grad=True, so gradients will be None. "
                "Pass use_reentrant=False to train the function's own parameters.",
                stacklevel=2,
            )
            with no_grad():
                return run()
    if not is_grad_enabled():
        return run()
    region = _Region(run, list(dense_tensors([args, kwargs])), preserve_rng_state)
    result, nodes = _with_saving_nodes(run)
    for node in nodes:
        node.saved = _Forgotten(region)
        region.steps.append((node.name, node.spec and node.spec.shape))
        region.forgotten.append(weakref.ref(node.saved))
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Run `functions` in turn as `segments` equal runs, with a checkpoint on all but the last."""
    listed = list(functions)
    if not 1 <= segments <= len(listed):
        raise ValueError(f"cannot cut {len(listed)} functions into {segments} segments")
    size = len(listed) // segments

    def run(start: int, stop: int | None, value: Any) -> Any:
        return reduce(lambda value, function: function(value), listed[start:stop], value)

    for start in range(0, size * (segments - 1), size):
        input = checkpoint(
            partial(run, start, start + size),
            input,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
        )
    return run(size * (segments - 1), None, input)


def _with_saving_nodes(run: Callable[[], Any]) -> tuple[Any, list[Node]]:
    """The result of `run`, and the nodes behind it that it made and that saved values, in order."""
    start = next_order()
    result = run()
    found: set[Node] = set()
    waiting = [node_of(tensor) for tensor in dense_tensors(result)]
    while waiting:
        node = waiting.pop()
        if node is not None and node.order > start and node not in found:
            found.add(node)
            waiting += node.edges
    return result, sorted((node for node in found if node.saved), key=lambda node: node.order)


class _Region:
    """One checkpointed call, and what it takes to repeat it."""

    def __init__(self, run: Callable[[], Any], inputs: list[Tensor], keeps_noise: bool) -> None:
        self.run, self.settings = run, snapshot()
        self.versions = [(tensor, tensor._storage.version) for tensor in inputs]
        self.noise = default_generator.get_state() if keeps_noise else None
        self.steps: list[tuple[str, object]] = []
        self.forgotten: list[weakref.ref[_Forgotten]] = []

    def recompute(self) -> None:
        for tensor, version in self.versions:
            if tensor._storage.version != version:
                raise RuntimeError(
                    f"checkpoint: the argument {tensor._spec} has been modified by an inplace "
                    "operation, so the function cannot be run again. Write to a clone()."
                )
        current = default_generator.get_state()
        try:
            if self.noise is not None:
                default_generator.set_state(self.noise)
            with enable_grad(), restoring(self.settings):
                nodes = _with_saving_nodes(self.run)[1]
        finally:
            if self.noise is not None:
                default_generator.set_state(current)
        if [(node.name, node.spec and node.spec.shape) for node in nodes] != self.steps:
            raise RuntimeError("checkpoint: the function ran other ops when it was called again")
        for reference, node in zip(self.forgotten, nodes, strict=True):
            if (forgotten := reference()) is not None:
                forgotten.saved = node.saved


class _Forgotten:
    """Stands for what a node saved. The first to be read has the whole region recomputed."""

    def __init__(self, region: _Region) -> None:
        self.region = region
        self.saved: Any = None

    def recalled(self) -> Any:
        if self.saved is None:
            self.region.recompute()
        return self.saved

    def __getitem__(self, key: object) -> Any:
        return self.recalled()[key]

    def __iter__(self) -> Iterator[Any]:
        yield from self.recalled()

    def values(self) -> Any:
        """Read only to decide whether a node is worth releasing, which is no cause to recompute."""
        return [()] if self.saved is None else self.saved.values()
