"""What a workload is built from: a library, a device, a scale and seeded data."""

import importlib
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The library is chosen at run time, so its classes have no static type.
Tensor: TypeAlias = Any
Module: TypeAlias = Any


class Context:
    """Makes the same inputs and weights for every library, by drawing them from NumPy."""

    def __init__(self, library: str, device: str, scale: float = 1.0) -> None:
        """`library` is a module's name, followed by ".compile" to use its compiler."""
        self.library: Any = importlib.import_module(library.removesuffix(".compile"))
        self.device = device
        self.scale = scale
        self.compiles = library.endswith(".compile")
        self.compiled: Any = None
        self._random = np.random.default_rng(0)

    def compile(self, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        """`function` as it is to be timed: itself, or through the library's compiler."""
        if not self.compiles:
            return function
        is_graphed = self.library.__name__ == "torch" and self.device == "cuda"
        options = {"mode": "reduce-overhead"} if is_graphed else {}
        self.compiled = self.library.compile(function, **options)
        return self.compiled

    def size(self, usual: int, *, cuda: int | None = None) -> int:
        """A scaled size. It is at least 2, so that no dimension degenerates."""
        base = cuda if cuda is not None and self.device == "cuda" else usual
        return max(2, round(base * self.scale))

    def normal(self, *shape: int, std: float = 1.0, mean: float = 0.0) -> Tensor:
        """Normally distributed float32 values."""
        return self._tensor(self._random.standard_normal(shape, dtype=np.float32) * std + mean)

    def labels(self, *shape: int, classes: int) -> Tensor:
        """Uniformly distributed int64 class indices."""
        return self._tensor(self._random.integers(classes, size=shape, dtype=np.int64))

    def initialize(self, model: Module) -> Module:
        """Move a model to the device and replace its initial weights."""
        model = model.to(self.device)
        with self.library.no_grad():
            for name, parameter in sorted(model.named_parameters(), key=lambda item: item[0]):
                shape = tuple(parameter.shape)
                if len(shape) > 1:
                    values = self.normal(*shape, std=math.prod(shape[1:]) ** -0.5)
                else:
                    # A one-dimensional weight is the gain of a norm layer.
                    values = self.normal(*shape, std=0.1, mean=float(name.endswith("weight")))
                parameter.copy_(values)
        return model

    def synchronize(self) -> None:
        """Wait until the device has finished the work queued on it."""
        if self.device == "cuda":
            self.library.cuda.synchronize()

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        # The copy puts the data in memory that the library allocated and aligned itself.
        return self.library.from_numpy(array).to(self.device).clone()
