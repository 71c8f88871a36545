"""What a notebook shows for a module: a tree of its layers, parameters and buffers.

It reads no values, so it is as quick for a billion parameters as for ten.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from workbench.display.markup import framed
from workbench.display.notation import byte_size, counted
from workbench.display.outline import Outline, Row, share_bar
from workbench.nn.parameter import UninitializedParameter
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module

HEADINGS = ("name", "what", "parameters")
SHORTEST_RUN = 4


def tree_html(model: Module) -> str:
    rows, _ = _Tree(model).members(model, "")
    table = Outline(HEADINGS, "<<>", rows).html() if rows else ""
    return framed(_signature(model), census(model), table)


def census(model: Module) -> str:
    """Like "1,210 parameters · 4.84 kB · cpu · training mode"."""
    parameters, buffers = list(model.parameters()), list(model.buffers())
    tensors = parameters + buffers
    facts = [counted(sum(each._spec.numel for each in parameters), "parameter")]
    if frozen := sum(each._spec.numel for each in parameters if not each.requires_grad):
        facts[0] += f" ({frozen:,} frozen)"
    if any(isinstance(each, UninitializedParameter) for each in parameters):
        facts[0] += " so far"
    if tensors:
        facts.append(byte_size(sum(each._spec.numel * each.itemsize for each in tensors)))
        facts.append(", ".join(dict.fromkeys(str(each.device) for each in tensors)))
    return " · ".join([*facts, "training mode" if model.training else "eval mode"])


def _signature(module: Module) -> str:
    settings = " ".join(module.extra_repr().split())
    return f"{module._get_name()}({settings})" if settings else module._get_name()


class _Tree:
    def __init__(self, model: Module) -> None:
        self.total = sum(parameter._spec.numel for parameter in model.parameters())
        self.first_names = {id(model): "the model"}  # What is shared is listed and counted once.
        self.has_one_device = len({t.device for t in (*model.parameters(), *model.buffers())}) == 1

    def members(self, module: Module, path: str) -> tuple[list[Row], int]:
        """The rows beneath a module, and how many parameters they hold."""
        entries = [
            self.tensor_row(name, tensor, path, is_buffer=name in module._buffers)
            for name, tensor in [*module._parameters.items(), *module._buffers.items()]
            if tensor is not None
        ]
        entries += self.merged(
            [
                self.module_row(name, child, path, module)
                for name, child in module._modules.items()
                if child is not None
            ]
        )
        return [row for row, _ in entries], sum(count for _, count in entries)

    def tensor_row(self, name: str, tensor: Tensor, path: str, is_buffer: bool) -> tuple[Row, int]:
        what = str(tensor._spec)
        if self.has_one_device:
            what = what.removesuffix(f" on {tensor.device}")
        if isinstance(tensor, UninitializedParameter):
            what = "shape not known until the first call"
        if (first := self.first_names.setdefault(id(tensor), path + name)) != path + name:
            return Row([name, what], is_minor=True, remark=f"same as {first}"), 0
        if is_buffer:
            return Row([name, what], is_minor=True, remark="buffer"), 0
        count, remark = tensor._spec.numel, "" if tensor.requires_grad else "frozen"
        return Row([name, what, f"{count:,}"], is_minor=True, remark=remark), count

    def module_row(self, name: str, module: Module, path: str, parent: Module) -> tuple[Row, int]:
        if (first := self.first_names.setdefault(id(module), path + name)) != path + name:
            return Row([name, _signature(module)], remark=f"same as {first}"), 0
        children, count = self.members(module, f"{path}{name}.")
        remarks = []
        if count and not any(parameter.requires_grad for parameter in module.parameters()):
            remarks.append("frozen")
        if module.training != parent.training:
            remarks.append("training mode" if module.training else "eval mode")
        row = Row([name, _signature(module)], children, remark=", ".join(remarks))
        return self.with_count(row, count), count

    def with_count(self, row: Row, count: int) -> Row:
        if not count:
            return row
        cells = [*row.cells[:2], f"{count:,}"]
        return replace(row, cells=cells, picture=share_bar(count / self.total))

    def merged(self, entries: list[tuple[Row, int]]) -> Iterator[tuple[Row, int]]:
        """A run of like layers as one row."""
        for _, alike in groupby(entries, lambda pair: replace(pair[0], cells=pair[0].cells[1:])):
            run = list(alike)
            if len(run) < SHORTEST_RUN:
                yield from run
                continue
            (first, count), (last, _) = run[0], run[-1]
            cells = [f"{first.cells[0]} … {last.cells[0]}", f"{len(run)} × {first.cells[1]}"]
            remark = first.remark or (f"{count:,} each" if count else "")
            row = replace(first, cells=cells, remark=remark)
            yield self.with_count(row, count * len(run)), count * len(run)
