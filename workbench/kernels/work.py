"""What a launch does, in a form that a compiler can take apart."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from workbench.kernels.geometry import Contraction
from workbench.kernels.program import Program
from workbench.spec.devices import device
from workbench.spec.shapes import Shape
from workbench.spec.strides import Strides


class LoopWork(NamedTuple):
    """The arguments of `prepare_loop`."""

    device: device
    program: Program
    shape: Shape
    strides: tuple[Strides | None, ...]
    reduced: tuple[int, ...]


class ProductWork(NamedTuple):
    """The arguments of `prepare_contraction`."""

    device: device
    contraction: Contraction
    name: str


class OpaqueWork(NamedTuple):
    """A sort, a host routine or a transfer. It may read all its operands, and writes some."""

    name: str
    written: tuple[int, ...]
    can_fail: bool = False


Work: TypeAlias = LoopWork | ProductWork | OpaqueWork
