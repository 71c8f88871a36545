"""The source files of an archive, written from graphs."""

from __future__ import annotations

from collections import Counter

from workbench.formats.torchscript import NEWEST_VERSION
from workbench.ir.graph import Node
from workbench.jit import operators
from workbench.jit.definitions import Class, Function
from workbench.jit.language.code_printer import Printer, is_plain_name, quoted
from workbench.jit.language.parser import MAX_NESTING
from workbench.jit.types import Type, type_of

# Deeper blocks could not be loaded again: the expressions within them count as nesting too.
MAX_INDENTS = MAX_NESTING - 25


class CodeWriter(Printer):
    """Whatever is named is also written, under a name that nothing else has."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[object, str] = {}
        self._counts: Counter[str] = Counter()
        self._waiting: list[tuple[str, Type | Function]] = []
        self._ops: set[tuple[str, int]] = set()

    def name_of(self, thing: Type | Function) -> str:
        is_class = isinstance(thing, Type) and thing.kind == "Class"
        key = thing.definition if isinstance(thing, Type) and is_class else thing
        if key not in self._names:
            short = thing.name.rpartition(".")[2]
            short = short if is_plain_name(short) else "Unnamed"
            count = self._counts[short]
            self._counts[short] += 1
            mangle = f"___torch_mangle_{count - 1}." if count else ""
            self._names[key] = f"__torch__.{mangle}{short}"
            self._waiting.append((self._names[key], thing))
        return self._names[key]

    def note(self, function: Function, node: Node) -> None:
        if node.kind == "prim::PythonOp":
            raise RuntimeError(
                f"cannot save {function.name}, which calls the Python function "
                f"{node.attributes['name']}. Mark that `unused` and not `ignore`, or script it"
            )
        self._ops.add((node.kind, function.version))

    def files(self) -> dict[str, bytes]:
        """The text of all that has been named, and of all that it names in turn."""
        files: dict[str, str] = {}
        for name, thing in self._waiting:  # The list grows as it is read.
            prefix, _, short = name.rpartition(".")
            files[prefix] = files.get(prefix, "") + self._definition(short, thing)
        if any(f"\n{'  ' * MAX_INDENTS}" in text for text in files.values()):
            raise RuntimeError(
                f"cannot save code whose blocks nest over {MAX_INDENTS} deep. The statements after "
                "an early `return` count as one level more"
            )
        return {prefix: text.encode() for prefix, text in files.items()}

    def version(self) -> int:
        """The newest version in which every op means what it does in its own function."""
        for version in range(NEWEST_VERSION, 0, -1):
            if all(
                operators.changes_meaning(op, version) == operators.changes_meaning(op, own)
                for op, own in self._ops
            ):
                return version
        changed = sorted({op for op, own in self._ops if operators.changes_meaning(op, own)})
        raise RuntimeError(
            f"cannot save code from an old archive together with newer code: {', '.join(changed)} "
            "means something else in each. Trace the whole model instead"
        )

    def _definition(self, name: str, thing: Type | Function) -> str:
        if isinstance(thing, Function):
            return self.function(thing, name)
        if thing.kind == "Tuple":
            fields = zip(thing.fields, thing.parts, strict=True)
            base, lines = "(NamedTuple)", [f"{key} : {self.type(type)}" for key, type in fields]
        elif thing.kind == "Enum":
            members = thing.definition.items()
            base, lines = "(Enum)", [f"{key} = {self.literal(each.value)}" for key, each in members]
        else:
            base, lines = "(Module)" * thing.definition.is_module, self._class(thing.definition)
        return "".join([f"class {name}{base}:\n", *(f"  {line}\n" for line in lines or ["pass"])])

    def _class(self, definition: Class) -> list[str]:
        lists = {"parameters": definition.parameters, "buffers": definition.buffers}
        lists = lists if definition.is_module else {}
        hooks = {"forward_pre_hooks": definition.pre_hooks, "forward_hooks": definition.hooks}
        lists |= {key: names for key, names in hooks.items() if names}
        lines = [f"__{key}__ = {self.literal(names)}" for key, names in lists.items()]
        for name, type in definition.attributes.items():
            declaration = (
                f"{name} :" if is_plain_name(name) else f"__annotations__[{quoted(name)}] ="
            )
            lines.append(f"{declaration} {self.type(type)}")
        for name, item in definition.constants.items():
            # The code has them folded in, so these are only for the reader.
            if is_plain_name(name) and _is_simple(item):
                lines.append(f"{name} : Final[{self.type(type_of(item))}] = {self.literal(item)}")
        for method in definition.all_methods():
            lines += self.function(method).splitlines()
        return lines


def _is_simple(item: object) -> bool:
    if isinstance(item, tuple):
        return bool(item) and all(map(_is_simple, item))
    return isinstance(item, int | str | None) or (isinstance(item, float) and item - item == 0)
