"""Noticing that a backward pass has reached a model, and averaging its gradients at the end."""

from __future__ import annotations

import functools
import operator
import weakref
import zlib
from typing import Any

from workbench.core.end_of_backward import at_end_of_backward
from workbench.core.grad_mode import no_grad
from workbench.core.graph import RemovableHandle
from workbench.core.host import to_array
from workbench.core.pytree import tensors_in
from workbench.distributed.buckets import GradientBucket, gradient_buckets, summary
from workbench.distributed.process_group import ProcessGroup, world
from workbench.spec.spec import Spec
from workbench.tensor import Tensor

_reducers: weakref.WeakSet[Reducer] = weakref.WeakSet()


class Reducer:
    """Averages the gradients of one model. `number` is the same on every rank."""

    def __init__(self, number: int, bucket_bytes: int) -> None:
        self.number, self.bucket_bytes = number, bucket_bytes
        # Whether the last forward pass is still owed an average.
        self.is_armed = False
        self._parameters: list[Tensor] = []
        self._used: set[int] = set()  # Ids of those that got a gradient since the last average.
        self._hooks: dict[int, tuple[Tensor, RemovableHandle]] = {}
        self._leaf_output_hooks: list[RemovableHandle] = []
        self._writes_when_equal = 0
        self._layout: object = None
        self._buckets: list[GradientBucket] = []

        # The model may outlive its wrapper, as when a cell is run again.
        owner = weakref.ref(self)

        def on_gradient(parameter: Tensor) -> None:
            if (reducer := owner()) is not None:
                reducer._used.add(id(parameter))
                reducer._schedule_if_armed(parameter)

        self._on_gradient = on_gradient
        weakref.finalize(self, _remove_hooks, self._hooks)
        _reducers.add(self)

    def watch(self, parameters: list[Tensor]) -> None:
        """Follow the model's present parameters, which may have been unfrozen or replaced."""
        is_first, self._parameters = not self._parameters, parameters
        if is_first:
            self._writes_when_equal = self._count_writes()
        for parameter in parameters:
            if id(parameter) not in self._hooks and parameter.requires_grad:
                hook = parameter.register_post_accumulate_grad_hook(self._on_gradient)
                self._hooks[id(parameter)] = parameter, hook

    def expect_backward(self, outputs: Any) -> None:
        """Average after any backward pass through `outputs`, even one that meets no parameter:
        on another rank it may."""
        self.is_armed = True
        while self._leaf_output_hooks:
            self._leaf_output_hooks.pop().remove()
        for output in tensors_in(outputs):
            if not output.is_leaf:
                output.register_hook(lambda grad: self._schedule())
            elif output.requires_grad:  # Such as an input handed back, which other graphs may use.
                self._leaf_output_hooks.append(output.register_hook(self._schedule_if_armed))

    def _schedule_if_armed(self, reached: Tensor) -> None:
        if self.is_armed:
            self._schedule()

    def _schedule(self) -> None:
        # Ranks may reach two models in different orders, but must average them in the same one.
        at_end_of_backward(self._average, self.number)

    def _average(self) -> None:
        ranks, parameters = world(), self._parameters
        specs = tuple(parameter._spec for parameter in parameters)
        mine = sum(1 << index for index, p in enumerate(parameters) if id(p) in self._used)
        self.is_armed = False
        call = f"backward() of DistributedDataParallel number {self.number} ({summary(specs)})"
        writes = self._count_writes()
        with ranks.rendezvous(call, (mine, writes - self._writes_when_equal)) as notes:
            self._used.clear()
            masks, counts = zip(*notes, strict=True)
            if ranks.size() > 1:
                self._average_used(specs, functools.reduce(operator.or_, masks), ranks)
        if len(set(counts)) > 1:
            self._check_equal(call, ranks)
        self._writes_when_equal = writes

    def _count_writes(self) -> int:
        return sum(parameter._storage.version for parameter in self._parameters)

    def _check_equal(self, call: str, ranks: ProcessGroup) -> None:
        """For when some ranks wrote to their parameters more often than others did."""
        trained = (parameter for parameter in self._parameters if parameter.requires_grad)
        with ranks.rendezvous(
            call, hash(tuple(zlib.crc32(to_array(x).tobytes()) for x in trained))
        ) as sums:
            pass
        if len(set(sums)) > 1:
            raise RuntimeError(
                "the ranks' parameters differ, as they do when an error or an interrupt stops a "
                "step on only some ranks. Wrap model.module in DistributedDataParallel again, and "
                "make a new optimizer."
            )

    def _average_used(self, specs: tuple[Spec, ...], used: int, ranks: ProcessGroup) -> None:
        # A parameter that no rank used keeps its gradient, so that an optimizer skips a None.
        if self._layout != (specs, used):
            indices = [index for index in range(len(specs)) if used >> index & 1]
            self._buckets = gradient_buckets(specs, indices, self.bucket_bytes)
        # MPI may still write to the buckets of an interrupted transfer, so those are not reused.
        self._layout = None
        with no_grad():
            for bucket in self._buckets:
                bucket.average(self._parameters, ranks)
        self._layout = specs, used


def disarm_reducers_of(parameters: list[Tensor]) -> None:
    """An earlier wrapper that was interrupted in mid-step, perhaps on one rank only, must not
    take the next wrapper's backward pass for its own."""
    for reducer in list(_reducers):
        if any(id(parameter) in reducer._hooks for parameter in parameters):
            reducer.is_armed = False


def _remove_hooks(hooks: dict[int, tuple[Tensor, RemovableHandle]]) -> None:
    for _, hook in hooks.values():
        hook.remove()
