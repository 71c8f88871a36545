"""What the nodes do that build and take apart values, and that no table of operators lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from workbench.ir.graph import Node
from workbench.jit.definitions import Instance
from workbench.jit.errors import Error, error_class
from workbench.jit.types import Type, has_type
from workbench.nn.modules.registration import dict_holding


@dataclass(frozen=True)
class Unsupported:
    """Stands for an op that the library lacks, so that only running it is an error."""

    name: str
    detail: str = ""

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"the op {self.name} is not supported{self.detail}")


def _attributes(owner: Any, name: str) -> dict[str, Any]:
    # A cast can lie about a type, so this test is what keeps a script off Python's attributes.
    if not isinstance(owner, Instance) or name not in owner._script_class.attributes:
        raise AttributeError(f"a {type(owner).__name__} has no attribute {name!r} in a script")
    return dict_holding(owner, name)


def _get(name: str, owner: Any) -> Any:
    return _attributes(owner, name)[name]


def _set(name: str, owner: Any, value: Any) -> None:
    attributes = _attributes(owner, name)
    wanted = owner._script_class.attributes[name]
    if wanted.kind in ("Class", "bool", "Tensor") and not has_type(value, wanted):
        raise TypeError(f"the attribute {name} holds a {wanted}, not a {type(value).__name__}")
    attributes[name] = value


def checked(wanted: Type, value: Any) -> Any:
    if not has_type(value, wanted):
        raise TypeError(f"a {type(value).__name__} cannot be cast to {wanted}")
    return value


def _unpack(count: int, items: Sequence[Any]) -> Any:
    if len(items) != count:
        raise ValueError(f"Expected {count} elements in a list but found {len(items)}")
    return items[0] if count == 1 else items


def _raise(message: object = "", qualified_name: object = None) -> NoReturn:
    name = str(qualified_name or "").rpartition(".")[2]
    if not name and str(message).startswith("AssertionError: "):  # As PyTorch writes `assert`.
        name, _, message = str(message).partition(": ")
    kind = error_class(name)
    is_told = kind is not Error or name in ("", "Exception", "RuntimeError")
    raise kind(str(message) if is_told else f"{name}: {message}")


def _list(*items: Any) -> list[Any]:
    return list(items)


def _tuple(*items: Any) -> tuple[Any, ...]:
    return items


def _dict(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


_PLAIN: dict[str, Callable[..., Any]] = {
    "prim::ListConstruct": _list,
    "prim::TupleConstruct": _tuple,
    "prim::DictConstruct": _dict,
    "prim::TupleIndex": lambda items, index: tuple.__getitem__(items, index),
    "prim::EnumName": lambda member: member.name,
    "prim::EnumValue": lambda member: member.value,
    "prim::RaiseException": _raise,
    "prim::Print": print,
}


def function_of(node: Node) -> Callable[..., Any]:
    """What to call with a node's inputs. It returns a sequence if there are several outputs."""
    if node.function is not None:
        return node.function
    match node.kind:
        case "prim::GetAttr":
            return partial(_get, node.attributes["name"])
        case "prim::SetAttr":
            return partial(_set, node.attributes["name"])
        case "prim::TupleUnpack" | "prim::ListUnpack":
            return partial(_unpack, len(node.outputs))
        case "prim::isinstance":
            return partial(has_type, wanted=node.attributes["type"])
        case "prim::CreateObject":
            return partial(Instance, node.outputs[0].type.definition)
    return _PLAIN.get(node.kind) or Unsupported(node.kind)
