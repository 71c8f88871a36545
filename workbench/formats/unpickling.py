"""Read a pickle without running it.

A pickle is a program for a stack machine, and Python's own machine lets it import and call
anything, or rewrite the fields of any object it can reach. This one can call only what it is
handed, and can change only the containers that it made.
"""

from __future__ import annotations

import pickletools
import reprlib
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Any

from workbench.formats.errors import FormatError

# Hashing a tuple recurses without a check, so one that is nested deeply would crash Python.
MAX_KEY_ITEMS = 1000
# A pickle can hand one long list to many calls. They may copy this much for each of its bytes.
COPIES_PER_BYTE, FREE_COPIES = 16, 1 << 20


@dataclass(frozen=True, eq=False)
class Global:
    """A name in a pickle, and what calling it does here."""

    name: str
    call: Callable[..., Any] | None = None
    # TorchScript hands an enum its value, where a pickle should have a tuple of arguments.
    takes_one_value: bool = False


@dataclass(eq=False)
class Unfinished:
    """An object that is made from the state which a later instruction brings."""

    finish: Callable[[Any], Any]
    result: Any = None


_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "NONE"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_EMPTY: dict[str, Callable[[], Any]] = {
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
    "EMPTY_TUPLE": tuple,
    "NEWTRUE": lambda: True,
    "NEWFALSE": bool,
}
# How many values an instruction takes off the stack. None: all since the last mark.
_TAKES = {
    **dict.fromkeys(("TUPLE", "APPENDS", "SETITEMS", "ADDITEMS", "FROZENSET", "POP_MARK")),
    **dict.fromkeys(("TUPLE1", "APPEND", "BINPERSID", "BUILD", "POP", "STOP"), 1),
    **dict.fromkeys(("TUPLE2", "SETITEM", "REDUCE", "NEWOBJ", "STACK_GLOBAL"), 2),
    "TUPLE3": 3,
}
_MALFORMED = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)


class Unpickler:
    """`find("module.name")` gives what a name stands for; `fetch(id)`, what a reference does."""

    def __init__(
        self, find: Callable[[str], Any], fetch: Callable[[Any], Any], encoding: str = "utf-8"
    ) -> None:
        self.find, self.fetch, self.encoding = find, fetch, encoding

    def load(self, file: IO[bytes]) -> Any:
        """The next object in `file`."""
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}
        self.copied = 0
        start = file.tell()
        try:
            for opcode, argument, position in pickletools.genops(file):
                items = self._take(_TAKES[opcode.name]) if opcode.name in _TAKES else []
                self._execute(opcode.name, argument, items)
                if self.copied > FREE_COPIES + COPIES_PER_BYTE * ((position or start) - start):
                    raise FormatError("the pickle expands to far more data than it holds")
        except _MALFORMED as error:
            raise FormatError(f"the pickle is truncated or damaged: {error}") from error
        return items[0]

    def _take(self, count: int | None) -> list[Any]:
        start = self.marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise ValueError("an instruction lacks its operands")
        items = self.stack[start:]
        del self.stack[start:]
        return items

    def _execute(self, name: str, argument: Any, items: list[Any]) -> None:
        stack = self.stack
        match name:
            case _ if name in _LITERALS:
                stack.append(argument)
            case _ if name in _EMPTY:
                stack.append(_EMPTY[name]())
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self.memo[len(self.memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                value = self.memo[argument]
                is_finished = isinstance(value, Unfinished) and value.result is not None
                stack.append(value.result if is_finished else value)
            case "MARK":
                self.marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "FROZENSET":
                stack.append(frozenset(as_keys(items)))
            case "APPEND" | "APPENDS":
                expect(stack[-1], list).extend(items)
            case "ADDITEMS":
                expect(stack[-1], set).update(as_keys(items))
            case "SETITEM" | "SETITEMS":
                target = expect(stack[-1], dict, OrderedDict, Counter)
                for key, value in zip(as_keys(items[::2]), items[1::2], strict=True):
                    target[key] = value
            case "GLOBAL":
                stack.append(self.find(argument.replace(" ", ".")))
            case "STACK_GLOBAL":
                stack.append(self.find(".".join(items)))
            case "REDUCE" | "NEWOBJ":
                if isinstance(items[0], Global) and items[0].takes_one_value:
                    items[1] = (items[1],)
                self._count_copies(expect(items[1], tuple))
                stack.append(call(*items))
            case "BUILD":
                self._count_copies(items[0] if type(items[0]) is tuple else items)
                stack[-1] = _with_state(stack[-1], items[0])
            case "BINPERSID":
                stack.append(self.fetch(items[0]))
            case "BINSTRING" | "SHORT_BINSTRING":  # Python 2's text.
                stack.append(argument.encode("latin1").decode(self.encoding))
            case "PROTO" | "FRAME" | "POP" | "POP_MARK" | "STOP":
                pass
            case _:
                raise FormatError(f"the pickle instruction {name} is not allowed in a checkpoint")

    def _count_copies(self, arguments: Iterable[Any]) -> None:
        sized = (str, bytes, bytearray, list, tuple, dict)
        self.copied += sum(len(each) if isinstance(each, sized) else 1 for each in arguments)


def call(function: Any, arguments: Any) -> Any:
    if not isinstance(function, Global) or function.call is None:
        raise TypeError(f"{reprlib.repr(function)} cannot be called")
    return function.call(*expect(arguments, tuple))


def _with_state(target: Any, state: Any) -> Any:
    if isinstance(target, Unfinished):
        target.result = target.finish(state)
        return target.result
    # A module's state dict carries its layers' versions as an attribute.
    attributes = vars(expect(target, OrderedDict))
    attributes.update(
        {name: value for name, value in state.items() if not hasattr(OrderedDict, name)}
    )
    return target


def expect(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(f"expected {types[0].__name__}, found {type(value).__name__}")
    return value


def as_keys(items: list[Any]) -> list[Any]:
    """The items, once they are known to be safe to hash."""
    for item in items:
        waiting, seen = [item], 0
        while waiting:
            if isinstance(part := waiting.pop(), tuple | frozenset):
                seen += len(part)
                if seen > MAX_KEY_ITEMS:
                    raise FormatError(f"a key of a dict or set has over {MAX_KEY_ITEMS} items")
                waiting += part
    return items
