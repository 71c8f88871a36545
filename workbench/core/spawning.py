"""Starting processes on functions and classes that a notebook defined.

A forked process inherits them. A spawned one starts afresh and is sent a pickle, which would only
name them, and a notebook cannot be imported. So cloudpickle sends their code, with the globals that
the code uses.
"""

from __future__ import annotations

import contextlib
import functools
import io
import linecache
import marshal
import pickle
import re
import sys
import traceback
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator
from multiprocessing import reduction
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from workbench import system
from workbench.core import shared_memory

_PIECE_BYTES = 16 << 20  # A pipe of Windows takes no message of 4 GiB.
_GUARD = re.compile(r"""(?m)^if\b(?=.*\b__name__\b).*["']__main__["']""")
_CachedFunction = type(functools.cache(len))


def start(
    context: Any,
    function: Callable[..., object],
    calls: Iterable[tuple[Any, ...]],
    daemon: bool,
    shared: object = None,
) -> list[Any]:
    """A running process for each tuple of arguments. If one cannot start, none is left.

    Unless they are forked, the tensors in `shared`, a part of the arguments, move to shared memory.
    """
    processes, parcels = [], list[_Parcel]()
    try:
        for arguments in calls:
            if context.get_start_method() == "fork":
                process = context.Process(target=function, args=arguments, daemon=daemon)
                process.start()
            else:
                ours, theirs = context.Pipe()
                parcels.append(_Parcel((function, arguments), shared, ours))
                process = context.Process(target=_run, args=(theirs, parcels[-1]), daemon=daemon)
                with theirs, _main_hidden_unless_guarded():
                    process.start()
            processes.append(process)
            if parcels and parcels[-1].error:
                raise parcels[-1].error
        # A send waits for its reader, so only now: the processes do their imports side by side.
        for step in (_Parcel.send, _Parcel.check):
            for parcel, process in zip(parcels, processes, strict=False):
                # Whoever waits for a process that has died will report it.
                with contextlib.suppress(ConnectionError, EOFError):
                    if parcel.pipe in system.wait([parcel.pipe, process.sentinel]):
                        step(parcel)
    except BaseException:
        for process in processes:
            process.kill()
            process.join()
        raise
    finally:
        for parcel in parcels:
            parcel.pipe.close()
    return processes


def _guarded_script() -> str:
    """The program's source, if it has `if __name__ == "__main__":` and so may be imported."""
    source = "".join(linecache.getlines(getattr(sys.modules["__main__"], "__file__", None) or ""))
    return source if _GUARD.search(source) else ""


@contextlib.contextmanager
def _main_hidden_unless_guarded() -> Iterator[None]:
    """A spawned process imports the program's file, which without a guard would run all of it."""
    main = stand_in = sys.modules["__main__"]
    if not _guarded_script():
        stand_in = ModuleType("__main__")
        vars(stand_in).update(vars(main), __file__=None, __spec__=None)
    try:
        sys.modules["__main__"] = stand_in
        yield
    finally:
        sys.modules["__main__"] = main


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends the code of those of the program's definitions that an import will not make."""

    def __init__(self, file: io.BytesIO) -> None:
        # The second table has shared tensors, pipes and the like, which travel as handles.
        tables = cloudpickle.Pickler.dispatch_table, reduction.ForkingPickler(file).dispatch_table
        self.dispatch_table = ChainMap(*tables)
        super().__init__(file)
        self.importable = set(re.findall(r"(?m)^(?:class|def) +(\w+)", _guarded_script()))
        self.sent: dict[str, Any] = {}
        self.is_sharing = False

    def reducer_override(self, value: Any) -> Any:
        if self.is_sharing and shared_memory.can_move(value):
            return shared_memory.reduce(value.share_memory_())
        if type(value) is CodeType:  # cloudpickle drops its file's name, which tracebacks need.
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        is_definition = issubclass(type(value), (type, FunctionType, _CachedFunction))
        if is_definition and getattr(value, "__module__", None) == "__main__":
            name = value.__qualname__
            if vars(sys.modules["__main__"]).get(name) is value:
                if name in self.importable:
                    return NotImplemented
                self.sent[name] = value
            if isinstance(value, _CachedFunction):
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _code(content: bytes, lines: list[str]) -> Any:
    code = marshal.loads(content)
    linecache.cache.setdefault(code.co_filename, (0, None, lines, code.co_filename))
    return code


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Parcel:
    """A call on its way to a process."""

    def __init__(self, call: object, shared: object, pipe: Any) -> None:
        self.call, self.shared, self.pipe, self.content = call, shared, pipe, io.BytesIO()
        self.error: Exception | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Locks and shared memory can be pickled only now, while the process is being started."""
        pickler = _Pickler(self.content)
        try:
            pickler.is_sharing = True
            pickler.dump(self.shared)  # The second pickle refers to the objects of this one.
            pickler.is_sharing = False
            pickler.dump((self.call, pickler.sent))
        except Exception as error:
            error.add_note(
                "A new process gets a copy of its data set or function, and of each global that "
                "their code uses. Open files and connections inside that code instead."
            )
            # Windows has made the process by now. If `start` raised, it would be left running, and
            # would take a handle from this one by a number that has come to mean another.
            self.error = error
        return tuple, ()

    def send(self) -> None:
        self.pipe.recv()
        with self.content:
            self.content.seek(0)
            while piece := self.content.read(_PIECE_BYTES):
                self.pipe.send_bytes(piece)
        self.pipe.send_bytes(b"")

    def check(self) -> None:
        if problem := self.pipe.recv():
            raise RuntimeError(f"a new process could not load what it was sent:\n{problem}")


def _run(pipe: Any, _: object) -> None:
    with pipe, io.BytesIO() as content:
        pipe.send("ready")
        while piece := pipe.recv_bytes():
            content.write(piece)
        content.seek(0)
        try:
            unpickler = pickle.Unpickler(content)
            unpickler.load()
            (function, arguments), definitions = unpickler.load()
        except Exception:
            pipe.send(traceback.format_exc())
            return
        pipe.send(None)
    # So that their instances can go back in a plain pickle, as those of a forked process do.
    vars(sys.modules["__main__"]).update(definitions)
    function(*arguments)
