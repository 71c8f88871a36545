"""Read a pickle without running it.

A pickle is a program for a stack machine, and Python's own machine lets it import and call
anything, or rewrite the fields of any object it can reach. This one can call only what it is
handed, and can change only the objects that it made. Any other call gives an `Inert` record.
"""

from __future__ import annotations

import pickletools
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING  # Python 2's names, used by protocol 2.
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import IO, Any

from workbench.formats.errors import FormatError
from workbench.formats.objects import Global, Inert, StaysInert, Unfinished, as_keys, expect

# A pickle can hand one long list to many calls. They may copy this much for each of its bytes.
COPIES_PER_BYTE, FREE_COPIES = 16, 1 << 20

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
    **dict.fromkeys(("TUPLE", "LIST", "DICT", "FROZENSET", "OBJ", "POP_MARK")),
    **dict.fromkeys(("APPENDS", "SETITEMS", "ADDITEMS")),
    **dict.fromkeys(("TUPLE1", "APPEND", "BINPERSID", "BUILD", "POP", "STOP"), 1),
    **dict.fromkeys(("TUPLE2", "SETITEM", "REDUCE", "NEWOBJ", "STACK_GLOBAL"), 2),
    **dict.fromkeys(("TUPLE3", "NEWOBJ_EX"), 3),
}
_MALFORMED = (
    *(ArithmeticError, AttributeError, LookupError, MemoryError, RecursionError),
    *(TypeError, ValueError),
)
_NO_CALLS = "loading calls nothing that a file names"


class Unpickler:
    """`find("module.name")` gives what a name stands for; `fetch(id)`, what a reference does.

    `adopt(record)` sees each inert record once it has its state.
    """

    def __init__(
        self,
        find: Callable[[str], Any],
        fetch: Callable[[Any], Any],
        encoding: str = "utf-8",
        adopt: Callable[[Inert], None] = lambda record: None,
    ) -> None:
        self.find, self.fetch, self.encoding, self.adopt = find, fetch, encoding, adopt

    def load(self, file: IO[bytes]) -> Any:
        """The next object in `file`."""
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}
        # These go by the id of a value, and hold it, so that the id cannot pass to another.
        self.names: dict[int, tuple[Global, Inert]] = {}
        self.unfinished: dict[int, tuple[Unfinished, Inert]] = {}
        self.finished: dict[int, tuple[Any, Any]] = {}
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
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self.memo[len(self.memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                value = self.memo[argument]
                stack.append(self.finished.get(id(value), (value,))[0])
            case "MARK":
                self.marks.append(len(stack))
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "LIST":
                stack.append(items)
            case "DICT":
                stack.append(dict(zip(as_keys(items[::2]), items[1::2], strict=True)))
            case "FROZENSET":
                stack.append(frozenset(as_keys(items)))
            case "APPEND" | "APPENDS":
                self._append(stack[-1], items)
            case "ADDITEMS":
                expect(stack[-1], set).update(as_keys(items))
            case "SETITEM" | "SETITEMS":
                self._set_items(stack[-1], zip(as_keys(items[::2]), items[1::2], strict=True))
            case "GLOBAL":
                stack.append(self._look_up(*argument.split(" ")))
            case "STACK_GLOBAL":
                stack.append(self._look_up(*(expect(each, str) for each in items)))
            case "REDUCE" | "NEWOBJ":
                stack.append(self._call(items[0], items[1], is_new=name == "NEWOBJ"))
            case "NEWOBJ_EX":
                stack.append(Inert("copyreg", "__newobj_ex__", _NO_CALLS, tuple(items)))
            case "OBJ":  # Python 2's classes without a base.
                stack.append(self._call(items[0], tuple(items[1:]), is_new=True))
            case "BUILD":
                self._count_copies(items[0] if type(items[0]) is tuple else items)
                stack[-1] = self._with_state(stack[-1], items[0])
            case "PERSID" | "BINPERSID":
                stack.append(self.fetch(items[0] if items else argument))
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":  # Python 2's text.
                text = argument.encode("latin1")
                stack.append(text if self.encoding == "bytes" else self._decoded(text))
            case "PROTO" | "FRAME" | "POP" | "POP_MARK" | "STOP":
                pass
            case _:
                raise FormatError(f"the pickle instruction {name} is not allowed in a checkpoint")

    def _decoded(self, text: bytes) -> str:
        try:
            return text.decode(self.encoding)
        except UnicodeDecodeError:
            hint = 'if it holds NumPy arrays, pass encoding="latin1"'
            raise FormatError(
                f"the file is from Python 2, and not {self.encoding}: {hint}"
            ) from None

    def _look_up(self, module: str, qualname: str) -> Any:
        module, qualname = NAME_MAPPING.get(
            (module, qualname), (IMPORT_MAPPING.get(module, module), qualname)
        )
        self.copied += len(module) + len(qualname)
        found = self.find(f"{module}.{qualname}")
        if not isinstance(found, Global):
            return found
        record = Inert(module, qualname, found.refusal or _NO_CALLS)
        value = record if found.value is None else found.value
        self.names[id(value)] = found, record
        return value

    def _call(self, function: Any, arguments: Any, is_new: bool = False) -> Any:
        if id(function) not in self.names:  # Such as a method of an inert record.
            if type(function) not in (Inert, partial):
                raise TypeError(f"a {type(function).__name__} cannot be called")
            return Inert("operator", "call", _NO_CALLS, (function, *expect(arguments, tuple)))
        found, name = self.names[id(function)]
        arguments = (arguments,) if found.takes_one_value else arguments
        self._count_copies(expect(arguments, tuple))
        if (result := self._unwrapped(found.name, arguments)) is not None:
            return result
        record = name._made_by_calling(arguments, is_new)
        if (make := (found.new if is_new else None) or found.call) is None:
            return record
        try:
            result = make(*arguments)
        except StaysInert as error:
            record.reason = str(error)
            return record
        if type(result) is Unfinished:
            stand_in = record if result.blank is None else result.blank
            self.unfinished[id(stand_in)] = result, record
            return stand_in
        return result

    def _unwrapped(self, name: str, arguments: tuple[Any, ...]) -> Any:
        """Two functions only spell what a newer protocol has an instruction for."""
        match name, arguments:
            case "builtins.getattr", (owner, str(member)) if id(owner) in self.names:
                _, outer = self.names[id(owner)]
                return self._look_up(outer._module, f"{outer._qualname}.{member}")
            case "copyreg._reconstructor", (kind, base, items) if base is tuple:
                if id(kind) in self.names and self.names[id(kind)][0].new:
                    return self._call(kind, items, is_new=True)
            case "copyreg._reconstructor", (kind, base, items) if type(base) is type:
                if base in (object, dict, list):
                    made = self._call(kind, (), is_new=True)
                    if base is dict:
                        self._set_items(made, expect(items, dict).items())
                    elif base is list:
                        self._append(made, expect(items, list))
                    return made
        return None

    def _filled(self, target: Any, empty: Any, *kinds: type) -> tuple[Any, Any]:
        """The container that items go into, and the built-in class whose method puts them there."""
        if type(target) is Inert and target.args is not None:
            target.contents = target = empty if target.contents is None else target.contents
        if id(target) not in self.unfinished:
            expect(target, *kinds)
        return target, next((kind for kind in kinds if isinstance(target, kind)), kinds[-1])

    def _append(self, target: Any, items: list[Any]) -> None:
        target, kind = self._filled(target, [], deque, list)
        kind.extend(target, items)

    def _set_items(self, target: Any, pairs: Iterable[tuple[Any, Any]]) -> None:
        target, kind = self._filled(target, {}, OrderedDict, Counter, defaultdict, dict)
        for key, value in pairs:
            kind.__setitem__(target, key, value)

    def _with_state(self, target: Any, state: Any) -> Any:
        if id(target) in self.unfinished:
            unfinished, record = self.unfinished.pop(id(target))
            try:
                result = unfinished.finish(state)
            except StaysInert as error:
                record.reason = str(error)
                result = self._with_state(record, state)
            self.finished[id(target)] = result, target
            return result
        if type(target) is Inert and target.args is not None:
            target.state = state
            self.adopt(target)
        else:  # A module's state dict carries its layers' versions as an attribute.
            pairs = expect(state, dict).items()
            own = {name: value for name, value in pairs if not hasattr(OrderedDict, name)}
            vars(expect(target, OrderedDict)).update(own)
        return target

    def _count_copies(self, arguments: Iterable[Any]) -> None:
        sized = (str, bytes, bytearray, list, tuple, dict)
        self.copied += sum(len(each) if type(each) in sized else 1 for each in arguments)
