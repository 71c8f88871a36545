"""`torch.ops` and `torch.library`: operators that libraries define, and call by name."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.autograd import Function
from workbench.borrowed.names import absent

# torchvision's compiled libraries. For each, its namespace and the file here that stands in.
_STAND_INS = {"_C": ("torchvision", "detection"), "image": ("image", "images")}


class Operator:
    """What `custom_op` makes of a Python function."""

    def __init__(self, name: str, body: Callable[..., Any] | None = None) -> None:
        self.name, self.body, self.call, self.default = name, body, body, self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.call is None:
            raise NotImplementedError(
                f"workbench has no {self.name}: it is compiled against PyTorch"
            )
        return self.call(*args, **kwargs)

    def register_fake(self, function: Any) -> Any:
        """It gives the shapes to PyTorch's tracer. Here the body is run."""
        return function

    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        def forward(ctx: Any, *inputs: Any) -> Any:
            output = Operator(self.name, self.body)(*inputs)
            if setup_context is not None:
                setup_context(ctx, inputs, output)
            return output

        members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self.call = type(self.name.partition("::")[2], (Function,), members).apply  # type: ignore[attr-defined]


class _StandIn(Operator):
    def register_autograd(self, backward: Any, /, *, setup_context: Any = None) -> None:
        """Ours have their own gradients, and the library's formula calls more compiled code."""


class Namespace:
    def __init__(self, name: str) -> None:
        self._name, self._is_loaded = name, False

    def __getattr__(self, name: str) -> Any:
        if self._name == "aten" and not name.startswith(
            "__"
        ):  # Libraries key their tables by these.
            return absent(f"torch.ops.aten.{name}", "use the public function")
        if name.startswith("__") or not self._is_loaded:
            raise AttributeError(
                f"workbench has no torch.ops.{self._name}.{name}: use the public function"
            )
        return _StandIn(f"{self._name}::{name}")


class Operators:
    """`torch.ops`."""

    def __getattr__(self, name: str) -> Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, Namespace(name))  # type: ignore[no-any-return]

    def load_library(self, path: str) -> None:
        file = Path(path)
        found = _STAND_INS.get(file.name.partition(".")[0])
        if found is None or file.parent.name != "torchvision":
            raise OSError(f"workbench cannot load {path}: it is compiled against PyTorch")
        space, module = (
            getattr(self, found[0]),
            importlib.import_module(f"{__package__}.{found[1]}"),
        )
        space._is_loaded = True
        for name in module.__all__:
            setattr(space, name, _StandIn(f"{found[0]}::{name}", getattr(module, name)))


ops = Operators()


def custom_op(name: str, fn: Any = None, /, **options: Any) -> Any:
    if fn is None:
        return functools.partial(custom_op, name)
    space, _, short = name.partition("::")
    operator = Operator(name, fn)
    setattr(getattr(ops, space), short, operator)
    return operator


def register_autograd(
    op: Any, backward: Any, /, *, setup_context: Any = None, lib: Any = None
) -> None:
    if isinstance(op, str):
        op = functools.reduce(getattr, op.split("::"), ops)
    op.register_autograd(backward, setup_context=setup_context)


def register_fake(op: Any, func: Any = None, /, **options: Any) -> Any:
    return func or (lambda function: function)


class Library:
    """Only for variants that tracing or autocasting an operator would use."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        self._key = dispatch_key

    def impl(self, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        if not (dispatch_key or self._key).startswith(("Meta", "Autocast")):
            self.define(op_name)

    def define(self, schema: Any, *args: Any, **options: Any) -> None:
        raise NotImplementedError("workbench has no dispatch keys: use torch.library.custom_op")


def DispatchKeySet(key: object) -> frozenset[object]:
    return frozenset([key])
