"""`profile`: where a program's time and memory go, by op and by layer."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from time import perf_counter
from typing import Any, Self

from workbench import cuda, optim
from workbench.core.graph import Edges, Gradients, Node
from workbench.core.pytree import dense_tensors
from workbench.debug.profile_table import Cost, ProfileTable, framed, headline
from workbench.debug.watching import Call, Watcher
from workbench.kernels.storage import Storage
from workbench.modes import Args, Keywords, Proceed
from workbench.spec import devices
from workbench.spec.caching import planning

# The row for what the backward pass does between ops, such as adding gradients up.
ENGINE = "(autograd)"


class profile(Watcher):
    """Measure the time and memory of each op and layer that this thread runs in a block.

        with wb.debug.profile() as p:
            loss_function(model(x), y).backward()
            optimizer.step()
        p

    `ops` and `layers` map names to a `Cost`. An op's backward time is added to the op and the
    layers that recorded it, and a layer includes the layers inside it. Time spent planning,
    compiling and loading kernels is in `compile_seconds` alone. `peak_bytes` is the most memory
    that tensors made in the block held at once.
    """

    tag = "profile_call"

    def __init__(self) -> None:
        super().__init__()
        self.ops: dict[str, Cost] = {}
        self.layers: dict[str, Cost] = {}
        self.seconds = self.compile_seconds = 0.0
        self.allocated_bytes = self.peak_bytes = 0
        self._live: dict[weakref.ref[Storage], int] = {}
        self._live_bytes = 0
        self._starts: list[tuple[float, float]] = []  # Both clocks, for each open block.
        # Seconds, compile seconds and bytes that are in some row already.
        self._counted = (0.0, 0.0, 0)
        self._gpus: set[devices.device] = set()

    def table(self, by: str = "op", *, sort: str = "time", times: bool = True) -> ProfileTable:
        """The rows `by` "op" or "layer", as text or HTML.

        `sort` is "time", "memory", "calls" or "order", which is that of first use. Without
        `times` and sorted otherwise, the table is the same on every run.
        """
        if by not in ("op", "layer"):
            raise ValueError(f"by must be 'op' or 'layer', got {by!r}")
        return ProfileTable(by, self.ops if by == "op" else self.layers, sort, times)

    def _headline(self) -> str:
        in_ops = sum(cost.seconds for cost in self.ops.values())
        return headline(self.seconds, in_ops, self.compile_seconds, self.peak_bytes)

    def _tables(self) -> list[ProfileTable]:
        return [self.table("op"), *([self.table("layer")] if self.layers else [])]

    def __repr__(self) -> str:
        return "\n\n".join([self._headline(), *map(repr, self._tables())])

    def _repr_html_(self) -> str:
        return framed(self._headline(), self._tables())

    def __enter__(self) -> Self:
        self._starts.append((perf_counter(), planning.seconds))
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        started, compiled = self._starts.pop()
        if not self._starts:
            compiling = planning.seconds - compiled
            self.compile_seconds += compiling
            self.seconds += max(0.0, perf_counter() - started - compiling)
            self._live.clear()
            self._live_bytes = 0

    def allocated(self, storage: Storage) -> None:
        self._live[weakref.ref(storage, self._freed)] = storage.nbytes
        self._live_bytes += storage.nbytes
        self.allocated_bytes += storage.nbytes
        self.peak_bytes = max(self.peak_bytes, self._live_bytes)

    def _freed(self, storage: weakref.ref[Storage]) -> None:
        self._live_bytes -= self._live.pop(storage, 0)

    def _measured(self, call: Call, run: Callable[[], Any], calls: int) -> Any:
        """Add what `run` costs to the rows of `call`, less what is counted inside it."""
        counted, allocated, compiled = self._counted, self.allocated_bytes, planning.seconds
        started = perf_counter()
        try:
            result = run()
            self._wait_for(result)
            return result
        finally:
            elapsed = perf_counter() - started
            compiling, made = planning.seconds - compiled, self.allocated_bytes - allocated
            inner = [now - then for now, then in zip(self._counted, counted, strict=True)]
            own_compiling = compiling - inner[1]
            seconds = max(0.0, elapsed - inner[0] - own_compiling)
            rows = [self.ops.setdefault(call.op, Cost()) if call.op else Cost()]
            rows[0].calls += calls
            rows += [self.layers.setdefault(label, Cost()) for label in dict.fromkeys(call.layers)]
            for row in rows:
                row.add(self._phase, seconds, own_compiling, made - int(inner[2]))
            # This bookkeeping is no part of an enclosing backward pass or step either.
            elapsed = perf_counter() - started
            self._counted = (counted[0] + elapsed, counted[1] + compiling, counted[2] + made)

    def _wait_for(self, result: object) -> None:
        """A GPU works behind the program's back, and would charge the time to a later op."""
        self._gpus.update(x._spec.device for x in dense_tensors(result) if x.is_cuda)
        for gpu in self._gpus:
            cuda.synchronize(gpu)

    def _on_op(self, name: str, function: Any, proceed: Proceed, args: Args, kw: Keywords) -> Any:
        if self._phase != "forward":  # It is part of the backward pass or the step.
            return proceed(*args, **kw)
        call = Call(name, self._labels)

        def timed(*args: Any, **kwargs: Any) -> Any:
            return self._measured(call, lambda: proceed(*args, **kwargs), 1)

        return self._recorded(call, timed, args, kw)

    def _on_node(self, node: Node, proceed: Proceed, grad: Any, wanted: Edges) -> Gradients:
        known = self._call_of(node)
        call = known or Call(node.name)

        def timed() -> Any:
            return self._measured(call, lambda: proceed(node, grad, wanted), 0 if known else 1)

        grads: Gradients = self._recorded(call, timed, (), {})
        return grads

    def _on_backward(self, run: Callable[[], Any]) -> Any:
        return self._measured(Call(ENGINE), run, 1)

    def _on_step(self, optimizer: optim.Optimizer, run: Callable[[], Any]) -> Any:
        return self._measured(Call(f"{type(optimizer).__name__}.step"), run, 1)

    def _on_layer(self, label: str, run: Callable[[], Any]) -> Any:
        self.layers.setdefault(label, Cost()).calls += 1
        # What is left after its ops, such as NumPy or waiting for a file, is the layer's too.
        return self._measured(Call("", self._labels), run, 0)
