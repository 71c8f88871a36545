"""Many launches as one native call.

The table holds the number of links and whether to release the GIL, and then for each link: its
position, the address of its launch, and for each argument a word's index and a constant.
"""

from __future__ import annotations

import array
import ctypes
import struct
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType
from typing import Any

from workbench.kernels.backend import FAULT_BITS, Call, Launch
from workbench.kernels.cpu import abi, pool
from workbench.spec.devices import device

# Even tiny kernels add up to a wait for other threads, if there are this many.
_LINKS_WORTH_THE_GIL = 64


def can_chain(launch: Launch) -> bool:
    return isinstance(launch.run, BuiltinFunctionType)


def chain(place: device, calls: Sequence[Call]) -> Callable[..., int]:
    table = [len(calls), len(calls) >= _LINKS_WORTH_THE_GIL]
    # The words that native code needs, with their `struct` codes. It gets them after a zero.
    packed: dict[tuple[int, str], int] = {}
    layouts: dict[bytes, Any] = {}  # Like layers share one, which then stays in the cache.
    for position, _, launch, arguments in calls:
        own: bytes = launch.run.__self__  # type: ignore[attr-defined]
        layout: Any = layouts.setdefault(own, own)
        words = memoryview(layout).cast("q")
        table[1] |= words[abi.CHUNKS] > 0
        table += [position << FAULT_BITS, ctypes.cast(layout, ctypes.c_void_p).value or 0]
        for index, (word, constant) in enumerate(arguments):
            code = "d" if words[abi.FLOAT_ARGUMENTS] >> index & 1 else "q"
            source = 0 if word is None else packed.setdefault((word, code), len(packed) + 1)
            table += [source, *array.array("q", array.array(code, [constant]).tobytes())]
    native = pool.builtin("make_chain_entry", table)
    pack = struct.Struct("8x" + "".join(code for _, code in packed)).pack
    # Written out, because gathering the words in a loop costs more than a small kernel does.
    chosen = ", ".join(f"words[{word}]" for word, _ in packed)
    scope: dict[str, Any] = {"native": native, "pack": pack, "kept_alive": layouts}
    run: Callable[..., int] = eval(f"lambda *words: native(pack({chosen}))", scope)
    return run
