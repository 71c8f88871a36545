"""The types of script values, spelled as TorchScript spells them."""

from __future__ import annotations

import ast
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.core.generator import Generator
from workbench.spec import devices
from workbench.spec.shapes import Size
from workbench.tensor import Tensor


@dataclass(frozen=True, slots=True, repr=False)
class Type:
    """`kind` is a plain type's name, or "List", "Tuple", "Dict" or "Union" of `parts`.

    For the kinds "Class", "Function" and "Enum", `name` is the qualified name, and `definition`
    is whatever the compiler knows of it. A named tuple is a "Tuple" with a name and `fields`.
    """

    kind: str
    parts: tuple[Type, ...] = ()
    name: str = ""
    fields: tuple[str, ...] = ()
    definition: Any = field(default=None, compare=False)

    def __repr__(self) -> str:
        if self.name:
            return self.name
        if self.kind == "Union" and len(self.parts) == 2 and NONE in self.parts:
            return f"Optional[{without(self, NONE)}]"
        if self.parts or self.kind == "Tuple":
            return f"{self.kind}[{', '.join(map(repr, self.parts)) or '()'}]"
        return self.kind

    def walk(self) -> Iterator[Type]:
        """This type, and every type within it."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def holds_tensor(self) -> bool:
        return any(each.kind == "Tensor" for each in self.walk())


TENSOR, INT, FLOAT, BOOL = Type("Tensor"), Type("int"), Type("float"), Type("bool")
COMPLEX, STR, NONE, ANY = Type("complex"), Type("str"), Type("NoneType"), Type("Any")
DEVICE, GENERATOR = Type("Device"), Type("Generator")
# An int, a float or a complex number, such as the result of `x.item()`.
NUMBER = Type("number")
# The result of an op that the library lacks. It passes every check, so that an archive still loads.
UNKNOWN = Type("Unknown")


def list_of(element: Type) -> Type:
    return Type("List", (element,))


def dict_of(key: Type, value: Type) -> Type:
    return Type("Dict", (key, value))


def tuple_of(parts: Iterable[Type], name: str = "", fields: Iterable[str] = ()) -> Type:
    return Type("Tuple", tuple(parts), name, tuple(fields))


def optional(inner: Type) -> Type:
    return union([inner, NONE])


def union(choices: Iterable[Type]) -> Type:
    """A flat union in one fixed order, so that equal unions compare equal."""
    flat = {member for choice in choices for member in members(choice)}
    for absorbing in (UNKNOWN, ANY):
        if absorbing in flat:
            return absorbing
    ordered = sorted(flat, key=lambda member: (member == NONE, repr(member)))
    return ordered[0] if len(ordered) == 1 else Type("Union", tuple(ordered))


def members(of: Type) -> tuple[Type, ...]:
    """The choices of a union, or else the type alone."""
    return of.parts if of.kind == "Union" else (of,)


def without(whole: Type, removed: Type) -> Type:
    """What is left of a union when a test has ruled `removed` out: all of it, if nothing is."""
    left = [member for member in members(whole) if not is_subtype(member, removed)]
    return union(left) if left else whole


def is_subtype(given: Type, wanted: Type) -> bool:
    """Whether every `given` is a `wanted`. Lists and dicts can be written to, so must agree."""
    if given == wanted or wanted == ANY or UNKNOWN in (given, wanted):
        return True
    if given.kind == "Union":
        return all(is_subtype(member, wanted) for member in given.parts)
    if wanted.kind == "Union":
        return any(is_subtype(given, member) for member in wanted.parts)
    if wanted == NUMBER:
        return given in (INT, FLOAT, COMPLEX)
    if given.kind != wanted.kind or len(given.parts) != len(wanted.parts):
        return False
    pairs = zip(given.parts, wanted.parts, strict=True)
    if given.kind == "Tuple":
        return wanted.fields in ((), given.fields) and all(is_subtype(a, b) for a, b in pairs)
    return bool(given.parts) and all(is_subtype(a, b) and is_subtype(b, a) for a, b in pairs)


def unify(first: Type, second: Type) -> Type | None:
    """The type of a variable that two branches assign, or None if they conflict."""
    if UNKNOWN in (first, second):
        return UNKNOWN
    if is_subtype(first, second):
        return second
    if is_subtype(second, first):
        return first
    if NONE in (first, second):
        return union([first, second])
    if NONE in members(first) or NONE in members(second):
        inner = unify(without(first, NONE), without(second, NONE))
        return inner and optional(inner)
    if first.kind == second.kind == "Tuple" and len(first.parts) == len(second.parts):
        parts = [unify(a, b) for a, b in zip(first.parts, second.parts, strict=True)]
        return tuple_of(filter(None, parts)) if all(parts) else None
    return None


_NAMED = {
    **{each.kind: each for each in (TENSOR, INT, FLOAT, BOOL, COMPLEX, STR, NONE, ANY, NUMBER)},
    **dict.fromkeys(["dtype", "layout", "memory_format", "qscheme"], INT),
    **dict.fromkeys(["Parameter", "FloatTensor", "DoubleTensor", "HalfTensor"], TENSOR),
    **dict.fromkeys(["LongTensor", "IntTensor", "BoolTensor", "ByteTensor"], TENSOR),
    "Device": DEVICE,
    "device": DEVICE,
    "Generator": GENERATOR,
    "Size": list_of(INT),
}


def _generic(name: str, parts: list[Type]) -> Type:
    match name.capitalize(), parts:
        case (("List" | "Sequence"), [element]):
            return list_of(element)
        case "Dict", [key, value]:
            return dict_of(key, value)
        case "Tuple", _:
            return tuple_of(parts)
        case "Optional", [inner]:
            return optional(inner)
        case (("Union" | "Uniontype"), [_, *_]):
            return union(parts)
        case "Final", [inner]:
            return inner
    raise TypeError(f"{name}[{', '.join(map(repr, parts))}] is not a type that a script can use")


def from_ast(node: ast.expr, lookup: Callable[[str], Type | None] = lambda name: None) -> Type:
    """Read an annotation. `lookup` is asked first about each dotted name. Raises TypeError."""
    match node:
        case ast.Constant(value=None):
            return NONE
        case ast.Constant(value=str(text)):
            try:
                return from_ast(ast.parse(text.strip(), mode="eval").body, lookup)
            except (SyntaxError, ValueError):
                raise TypeError(f"{text!r} is not a type") from None
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return union([from_ast(left, lookup), from_ast(right, lookup)])
        case ast.Subscript(value=generic, slice=inside):
            items = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            name = ast.unparse(generic).rpartition(".")[2]
            return _generic(name, [from_ast(item, lookup) for item in items])
        case ast.Name() | ast.Attribute():
            dotted = ast.unparse(node)
            if found := lookup(dotted) or _NAMED.get(dotted.rpartition(".")[2]):
                return found
    raise TypeError(f"{ast.unparse(node)} is not a type that a script can use")


def from_annotation(hint: object, lookup: Callable[[Any], Type | None] = lambda hint: None) -> Type:
    """Read a Python object such as `tuple[Tensor, int]`. `lookup` is asked first about classes."""
    if isinstance(hint, Type):
        return hint
    if isinstance(hint, typing.ForwardRef):
        hint = hint.__forward_arg__
    if hint is None or isinstance(hint, str):
        return from_ast(ast.Constant(hint))
    if origin := typing.get_origin(hint):
        name = "Union" if origin is types.UnionType else origin.__name__
        return _generic(name, [from_annotation(each, lookup) for each in typing.get_args(hint)])
    if found := lookup(hint) or _NAMED.get(getattr(hint, "__name__", "")):
        return found
    if isinstance(hint, type) and issubclass(hint, tuple) and hasattr(hint, "_fields"):
        declared = getattr(hint, "__annotations__", {})
        parts = [from_annotation(declared.get(each, TENSOR), lookup) for each in hint._fields]
        return tuple_of(parts, f"__torch__.{hint.__name__}", hint._fields)
    raise TypeError(f"{hint!r} is not a type that a script can use")


_CLASSES: dict[str, type] = {
    "Tensor": Tensor,
    "bool": bool,
    "int": int,
    "float": float,
    "complex": complex,
    "str": str,
    "NoneType": types.NoneType,
    "Device": devices.device,
    "Generator": Generator,
}


def type_of(value: object) -> Type:
    """The type of a run-time value. An empty list holds tensors, as in TorchScript.

    An object of a script's own class tells its type in `_script_type`. Raises TypeError.
    """
    for kind, python_class in _CLASSES.items():
        if isinstance(value, python_class):
            return Type(kind)
    if isinstance(value, list | Size):
        return list_of(_common(value, INT if isinstance(value, Size) else TENSOR))
    if isinstance(value, dict):
        return dict_of(_common(value, STR), _common(value.values(), TENSOR))
    if isinstance(value, tuple):
        fields = getattr(value, "_fields", ())
        name = f"__torch__.{type(value).__name__}" if fields else ""
        return tuple_of(map(type_of, value), name, fields)
    if isinstance(found := getattr(value, "_script_type", None), Type):
        return found
    raise TypeError(f"a script cannot hold a value of type {type(value).__name__}")


def _common(values: Iterable[object], if_empty: Type) -> Type:
    found = list(dict.fromkeys(map(type_of, values))) or [if_empty]
    result = found[0]
    for each in found[1:]:
        result = unify(result, each) or union([result, each])
    return result


def has_type(value: Any, wanted: Type) -> bool:
    """A script's `isinstance`: a bool is no int, and an int is no float."""
    kind, parts = wanted.kind, wanted.parts
    if kind in _CLASSES:
        return isinstance(value, _CLASSES[kind]) and (kind != "int" or type(value) is not bool)
    match kind:
        case "Any" | "Unknown":
            return True
        case "number":
            return isinstance(value, int | float | complex)
        case "Union":
            return any(has_type(value, part) for part in parts)
        case "List":
            return isinstance(value, list) and all(has_type(each, parts[0]) for each in value)
        case "Dict":
            return isinstance(value, dict) and all(
                has_type(key, parts[0]) and has_type(each, parts[1]) for key, each in value.items()
            )
        case "Tuple":
            sized = isinstance(value, tuple) and len(value) == len(parts)
            return sized and all(map(has_type, value, parts))
    return getattr(value, "_script_type", None) == wanted


def convert(value: Any, wanted: Type) -> Any:
    """Take a value from Python as an argument of type `wanted`, or raise TypeError.

    An int may stand for a float, a tuple for a list, a string for a device and a dtype for its
    code. Lists and dicts are copied, so a script never changes its caller's.
    """
    parts = wanted.parts
    match wanted.kind, value:
        case "List", list() | tuple():
            return [convert(each, parts[0]) for each in value]
        case "Tuple", list() | tuple() if len(value) == len(parts):
            return tuple(map(convert, value, parts))
        case "Dict", dict():
            return {convert(key, parts[0]): convert(each, parts[1]) for key, each in value.items()}
        case "Union", _:
            # An exact choice comes first, so that an int stays one in `Union[float, int]`.
            for part in sorted(parts, key=lambda part: not has_type(value, part)):
                try:
                    return convert(value, part)
                except TypeError:
                    continue
        case _ if has_type(value, wanted):
            return value
        case (("float" | "complex"), int() | float()):
            return _CLASSES[wanted.kind](value)
        case "Device", str():
            return devices.device(value)
        case (("int" | "float" | "bool"), _) if has_type(plain := _encoded(value), wanted):
            return plain
        case "int", bool():
            return int(value)
    raise TypeError(f"expected a value of type {wanted}, but got {type(value).__name__}")


def _encoded(value: Any) -> Any:
    from workbench.jit.operators.codes import encode  # The operators import this module.

    return encode(value)
