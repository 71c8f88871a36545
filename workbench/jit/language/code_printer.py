"""Write a graph as source, in the dialect of TorchScript archives."""

from __future__ import annotations

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.ir.graph import Block, Node, Value
from workbench.jit.definitions import ENDLESS, REQUIRED, Function, Member
from workbench.jit.runtime.simplifying import constant_of
from workbench.jit.types import NONE, TENSOR, UNKNOWN, Type, type_of, without
from workbench.spec.devices import device

# An expression that is used once is written where it is used, if it is no longer than this.
INLINE_WIDTH = 60

_RESERVED = {
    *keyword.kwlist,
    *("torch", "ops", "CONSTANTS", "__torch__", "annotate", "uninitialized", "unchecked_cast"),
    *("getattr", "isinstance", "print", "range", "int", "float", "bool", "str", "complex", "fork"),
    *("inf", "nan", "Tensor", "List", "Dict", "Tuple", "Optional", "Union", "Any", "NoneType"),
    *("Device", "number", "Ellipsis", "_"),
}
_SPELLINGS = {
    "aten::Int": "int",
    "aten::Float": "float",
    "aten::Bool": "bool",
    "aten::str": "str",
    "prim::Print": "print",
}


def is_plain_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def quoted(text: str) -> str:
    """Anything unusual is escaped, byte by byte, so text can never become code."""
    usual = re.compile(rb"[ !#-\[\]-~]")
    data = text.encode(errors="replace")
    pieces = (chr(byte) if usual.match(bytes([byte])) else f"\\{byte:03o}" for byte in data)
    return f'"{"".join(pieces)}"'


class Printer:
    """Names things as they are. An archive's writer overrides `name_of` to keep them apart."""

    def __init__(self) -> None:
        # The tensors that the code refers to as CONSTANTS.c0 and so on.
        self.tensors: list[Any] = []

    def name_of(self, thing: Type | Function) -> str:
        return thing.name if isinstance(thing, Type) else f"__torch__.{thing.name}"

    def note(self, function: Function, node: Node) -> None:
        """Called for each node that is written."""

    def type(self, type: Type) -> str:
        if type.name:
            return self.name_of(type)
        if type.kind == "Union" and len(type.parts) == 2 and NONE in type.parts:
            return f"Optional[{self.type(without(type, NONE))}]"
        if type.parts or type.kind == "Tuple":
            return f"{type.kind}[{', '.join(map(self.type, type.parts)) or '()'}]"
        return "Any" if type == UNKNOWN else type.kind

    def literal(self, item: Any) -> str:
        match item:
            case str():
                return quoted(item)
            case float() if not math.isfinite(item):
                return f'float("{item}")'
            case None | int() | float():
                return repr(item)
            case complex():
                return f"complex({self.literal(item.real)}, {self.literal(item.imag)})"
            case device():
                return f"torch.device({quoted(str(item))})"
            case Member():
                return f"{self.type(item._script_type)}.{item.name}"
            case tuple():
                return _tuple([self.literal(each) for each in item])
            case list():
                return f"[{', '.join(map(self.literal, item))}]"
            case dict():
                return _dict([self.literal(each) for pair in item.items() for each in pair])
        if type_of(item) != TENSOR:
            raise RuntimeError(f"a constant of type {type_of(item)} cannot be written as code")
        if all(item is not each for each in self.tensors):
            self.tensors.append(item)
        return f"CONSTANTS.c{next(n for n, each in enumerate(self.tensors) if each is item)}"

    def function(self, function: Function, name: str = "") -> str:
        return _Writer(self, function).text(name or function.name)


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _dict(items: Sequence[str]) -> str:
    pairs = zip(items[::2], items[1::2], strict=True)
    return "{" + ", ".join(f"{key}: {item}" for key, item in pairs) + "}"


class _Writer:
    def __init__(self, printer: Printer, function: Function) -> None:
        self.printer, self.function, self.graph = printer, function, function.graph
        self.lines: list[str] = []
        self.indent = "  "
        self.names: dict[Value, str] = {}
        self.taken, self.counts = set(_RESERVED), Counter[str]()
        # Expressions that are not written yet, in the order that they must run.
        self.pending: list[tuple[Value, str]] = []
        nodes = list(self.graph.walk())
        blocks = [self.graph, *(block for node in nodes for block in node.blocks)]
        self.ends = Counter(each for block in blocks for each in block.outputs)
        self.uses = self.ends + Counter(each for node in nodes for each in node.inputs)

    def text(self, name: str) -> str:
        arguments = self.function.arguments
        required = [n for n, each in enumerate(arguments) if each.default is REQUIRED]
        listed = []
        for index, (each, value) in enumerate(zip(arguments, self.graph.inputs, strict=True)):
            listed.append(f"{self.declare(value, each.name)}: {self.printer.type(each.type)}")
            if index > max(required, default=-1):
                listed[-1] += f"={self.printer.literal(each.default)}"
        self.block(self.graph)
        self.write(f"return {self.take(self.graph.outputs)[0]}")
        result = self.printer.type(self.function.result)
        heading = f"def {name}(" + ",\n    ".join(listed) + f") -> {result}:"
        return "\n".join([heading, *self.lines, ""])

    def declare(self, value: Value, hint: str = "") -> str:
        hint = hint or value.name
        name = hint = hint if hint.isascii() and hint.isidentifier() else "_"
        while name in self.taken:
            name = f"{hint}{self.counts[hint]}"
            self.counts[hint] += 1
        self.taken.add(name)
        self.names[value] = name
        return name

    def flush(self) -> None:
        pending, self.pending = self.pending, []
        self.lines += [f"{self.indent}{self.declare(value)} = {text}" for value, text in pending]

    def write(self, line: str) -> None:
        self.flush()
        self.lines.append(self.indent + line)

    def take(self, values: Sequence[Value]) -> list[str]:
        """The text of each value. Waiting expressions are used up if that keeps their order."""
        inlined: dict[Value, str] = {}
        wanted = [each for each in values if each not in self.names]
        if wanted and [value for value, _ in self.pending[-len(wanted) :]] == wanted:
            inlined = dict(self.pending[-len(wanted) :])
            del self.pending[-len(wanted) :]
        elif wanted:
            self.flush()
        return [inlined.get(each) or self.names[each] for each in values]

    def assign(self, targets: Iterable[str], sources: Sequence[str]) -> None:
        if pairs := [pair for pair in zip(targets, sources, strict=True) if pair[0] != pair[1]]:
            self.write(" = ".join(", ".join(side) for side in zip(*pairs, strict=True)))

    def block(self, block: Block) -> None:
        for node in block.nodes:
            self.printer.note(self.function, node)
            if node.kind == "prim::Constant":
                self.names[node.outputs[0]] = self.constant(node.outputs[0])
            elif node.kind == "prim::If":
                self.branch(node)
            elif node.kind == "prim::Loop":
                self.loop(node)
            else:
                self.statement(node)

    def constant(self, value: Value) -> str:
        item = constant_of(value)
        text = self.printer.literal(item)
        is_vague = isinstance(item, list | dict) and (not item or None in item)
        return f"annotate({self.printer.type(value.type)}, {text})" if is_vague else text

    def nested(self, heading: str, block: Block, targets: Sequence[str], *extra: str) -> None:
        """Write a block, which ends by assigning its last outputs, and `extra`, to `targets`."""
        self.write(heading)
        start, self.indent = len(self.lines), self.indent + "  "
        self.block(block)
        outputs = block.outputs[len(block.outputs) - len(targets) + len(extra) :]
        self.assign(targets, [*self.take(outputs), *extra])
        self.flush()
        if len(self.lines) == start:
            self.write("pass")
        self.indent = self.indent[:-2]

    def branch(self, node: Node) -> None:
        (test,) = self.take(node.inputs)
        targets = [self.declare(each) for each in node.outputs]
        self.nested(f"if {test}:", node.blocks[0], targets)
        if node.blocks[1].nodes or targets:
            self.nested("else:", node.blocks[1], targets)

    def loop(self, node: Node) -> None:
        (body,) = node.blocks
        self.flush()
        trips, starts, *first = self.take(node.inputs)
        counter, *carried = (self.declare(each) for each in body.inputs)
        self.names.update(zip(node.outputs, carried, strict=True))
        self.assign(carried, first)
        if constant_of(node.inputs[1]) is True and constant_of(body.outputs[0]) is True:
            self.nested(f"for {counter} in range({trips}):", body, carried)
            return
        goes_on = self.declare(Value())
        self.assign([goes_on], [starts])
        if constant_of(node.inputs[0]) == ENDLESS and not self.uses[body.inputs[0]]:
            self.nested(f"while {goes_on}:", body, [goes_on, *carried])
            return
        self.assign([counter], ["0"])
        heading = f"while torch.__and__({goes_on}, torch.lt({counter}, {trips})):"
        self.nested(heading, body, [goes_on, *carried, counter], f"torch.add({counter}, 1)")

    def statement(self, node: Node) -> None:
        items = self.take(node.inputs)
        if node.kind == "prim::SetAttr":
            self.write(f"{items[0]}.{node.attributes['name']} = {items[1]}")
        elif node.kind in ("prim::TupleUnpack", "prim::ListUnpack"):
            self.write(f"{', '.join(map(self.declare, node.outputs))}, = {items[0]}")
        elif not any(self.uses[each] for each in node.outputs):
            self.write(self.expression(node, items))
        else:
            (result,), text = node.outputs, self.expression(node, items)
            is_passing = not result.name or node.kind == "prim::GetAttr" or result in self.ends
            self.pending.append((result, text))
            if not is_passing or self.uses[result] > 1 or len(text) > INLINE_WIDTH:
                self.flush()

    def expression(self, node: Node, items: list[str]) -> str:
        printer, name = self.printer, node.attributes.get("name", "")
        type = node.outputs[0].type if node.outputs else NONE
        match node.kind:
            case "prim::GetAttr":
                is_plain = is_plain_name(name)
                return f"{items[0]}.{name}" if is_plain else f"getattr({items[0]}, {quoted(name)})"
            case "prim::CallMethod":
                owner = node.inputs[0].type
                if owner.kind == "Class" and name in owner.definition.all_hooks:
                    return f"{printer.type(owner)}.{name}({', '.join(items)})"
                return f"{items[0]}.{name}({', '.join(items[1:])})"
            case "prim::CallFunction" if isinstance(node.function, Function):
                return f"{printer.name_of(node.function)}({', '.join(items)})"
            case "prim::TupleConstruct":
                return f"{printer.type(type)}({', '.join(items)})" if type.name else _tuple(items)
            case "prim::TupleIndex" | "aten::__getitem__" if len(items) == 2:
                return f"{items[0]}[{items[1]}]"
            case "prim::ListConstruct" | "prim::DictConstruct":
                text = f"[{', '.join(items)}]" if type.kind == "List" else _dict(items)
                held = [each.type for each in node.inputs]
                is_clear = held and held == [*type.parts] * (len(held) // len(type.parts))
                return text if is_clear else f"annotate({printer.type(type)}, {text})"
            case "prim::unchecked_cast":
                is_none = constant_of(node.inputs[0]) is None
                cast = "annotate" if is_none else "unchecked_cast"
                return f"{cast}({printer.type(type)}, {items[0]})"
            case "prim::Uninitialized":
                return f"uninitialized({printer.type(type)})"
            case "prim::isinstance":
                tested = node.attributes["type"]
                choices = tested.parts if tested.kind == "Union" else [tested]
                return f"isinstance({items[0]}, {_tuple([printer.type(each) for each in choices])})"
            case "prim::CreateObject":
                return f"{printer.type(type)}.__new__({printer.type(type)})"
            case "prim::EnumName" | "prim::EnumValue":
                return f"{items[0]}.{node.kind.removeprefix('prim::Enum').lower()}"
            case "aten::tolist" | "prim::tolist":
                return f"annotate({printer.type(type)}, {items[0]}.tolist())"
        count = len(items) - len(node.keywords)
        named = [f"{key}={item}" for key, item in zip(node.keywords, items[count:], strict=True)]
        space, _, op = node.kind.partition("::")
        callee = _SPELLINGS.get(
            node.kind, f"torch.{op}" if space == "aten" else f"ops.{space}.{op}"
        )
        callee = f"^{name}" if node.kind == "prim::PythonOp" else callee
        return f"{callee}({', '.join(items[:count] + named)})"
