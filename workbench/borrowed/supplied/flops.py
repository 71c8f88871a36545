"""`FlopCounterMode`, with which Lightning fills a column of its model summary."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import Any, Self

from workbench.modes import Args, Keywords, Mode, Proceed
from workbench.nn.functional import attention
from workbench.nn.modules import recurrence
from workbench.nn.modules.module import Module
from workbench.ops.linear import convolutions


def _products(op: Any, args: Args, result: Any) -> int:
    """How many multiplications the matrix products or the convolution in an op take."""
    if (fused := getattr(op, "declaration", None)) in (attention.TILED, recurrence.FUSED):
        return 2 * _products(fused, args, result)  # A gradient for both factors of each product.
    if op is attention.TILED:
        query, key, value = (each.shape for each in args[:3])
        return int(query[:-1].numel() * key[-2] * (key[-1] + value[-1]))
    if op is recurrence.FUSED:
        return int(args[0].numel() * args[1].shape[-1])
    if op.name in ("linear", "mm", "bmm"):
        return int(result.numel() * args[0].shape[-1])
    if op is convolutions.OUTPUT:
        output, weight = result, args[1]
    elif op is convolutions.INPUT:
        output, weight = args[:2]
    elif op is convolutions.WEIGHT:
        output, weight = args[1], result
    else:
        return 0
    return int(output.numel() * math.prod(weight.shape[1:]))


class FlopCounterMode(Mode):
    """Counts under "Global", and under each module that is running. A backward pass is in none."""

    def __init__(self, mods: Any = None, depth: int = 2, display: bool = True) -> None:
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._paths: dict[Module, str] = {}
        self._running = ["Global"]

    def op(self, op: Any, args: Args) -> Any:
        result = op(*args)
        if products := _products(op, args, result):
            for path in set(self._running):
                self.flop_counts[path][op.name] += 2 * products
        return result

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is not Module.__call__:
            return proceed(*args, **kwargs)
        if args[0] not in self._paths:
            for path, module in args[0].named_modules(prefix=type(args[0]).__name__):
                self._paths.setdefault(module, path)
        self._running.append(self._paths[args[0]])
        try:
            return proceed(*args, **kwargs)
        finally:
            self._running.pop()

    def get_total_flops(self) -> int:
        return sum(self.flop_counts.get("Global", {}).values())

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        return {path: dict(counts) for path, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        shown = (path for path in self.flop_counts if path.count(".") < (depth or self.depth))
        paths = sorted(shown, key=lambda path: (path != "Global", path))
        return "\n".join(f"{self.flop_counts[path].total():>18,} FLOP  {path}" for path in paths)

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        if self.display:
            print(self.get_table())
