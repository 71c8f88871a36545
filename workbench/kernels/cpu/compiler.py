"""Numba functions to object code that runs without Numba. Imported only on a cache miss."""

import math
import re
from typing import Any

import llvmlite.binding as llvm
from numba import types

from workbench.kernels.cpu.front_end import routine, translate
from workbench.kernels.cpu.intrinsics import FUNCTIONS
from workbench.kernels.cpu.processor import target_machine

Words = types.CPointer(types.int64)
# kernel(layout, operands, start, stop) -> Fault bits
KERNEL = types.int64(Words, Words, types.int64, types.int64)

__all__ = ["KERNEL", "VOCABULARY", "Words", "object_code", "positive", "routine"]


def _positive(step: int) -> int:
    """A step for `range`, which raises unless the compiler can see that its step is not 0."""
    return max(step, 1)


positive = routine(_positive)

_TYPE_NAMES = "boolean uint8 int8 uint16 int16 uint32 int32 uint64 int64 float32 float64"
VOCABULARY = {
    **FUNCTIONS,
    **{name: getattr(types, name) for name in _TYPE_NAMES.split()},
    "math": math,
    "routine": routine,
}

_IS_X86 = llvm.get_process_triple().startswith("x86")
if _IS_X86:
    # Or LLVM would turn some choices back into branches, which real data mispredicts.
    llvm.set_option("workbench", "-x86-cmov-converter=false")

_HINTS = {
    # No turn touches memory that another writes, so addresses need no comparing at run time.
    "independent": '!"llvm.loop.parallel_accesses", !{group}',
    "unrolled": '!"llvm.loop.unroll.full"',
    "rolled": '!"llvm.loop.unroll.disable"',
    # One vector at a turn and not several, which is less to compile.
    "narrow": '!"llvm.loop.interleave.count", i32 1',
    # Vectors of four lanes, for a loop that would not fill a whole one.
    "short": '!"llvm.loop.vectorize.width", i32 4',
    # Four, side by side. A polynomial's steps each wait for the last, so one leaves units idle.
    "wide": '!"llvm.loop.interleave.count", i32 4',
}


def _with_loop_hints(text: str) -> str:
    """Turn each call of `hint` into a note on the jump that follows it, back to its loop's top."""
    head, *rest = re.split(r'  call void @"hint (.*)"\(\)', text)
    if not rest:
        return text
    group = 1 << 20  # Beyond the numbers of any other notes.
    notes = [f"!{group} = distinct !{{}}"]
    for loop, (names, after) in enumerate(zip(rest[::2], rest[1::2], strict=True), group + 1):
        head += re.sub(r"br label .*", rf"\g<0>, !llvm.loop !{loop}", after, count=1)
        hints = "".join(f", !{{{_HINTS[name].format(group=group)}}}" for name in names.split())
        notes.append(f"!{loop} = distinct !{{!{loop}{hints}}}")
    head = re.sub(r"(?m)^  (store|\S+ = load) .*", rf"\g<0>, !llvm.access.group !{group}", head)
    return "\n".join([head, *notes])


def object_code(function: Any, symbol: str, signature: Any = KERNEL) -> tuple[bytes, list[str]]:
    """Compile `function` under the name `symbol`. Also gives the C functions that it calls."""
    entry, texts = translate(function, signature)
    # Numba keeps the C wrapper apart from the function, for its own error handling.
    module, *others = (
        llvm.parse_assembly(_with_loop_hints(text.replace(" noinline", ""))) for text in texts
    )
    for other in others:
        module.link_in(other)
    for value in (*module.functions, *module.global_variables):
        if value.name == entry:
            value.name = symbol
        elif not value.is_declaration:
            # LLVM can then see that no callee raises, and drop Numba's handlers.
            value.linkage = "internal"
    machine = target_machine()
    tuning = llvm.PipelineTuningOptions(3)
    # Other kernels spell out their vectors, or have only short loops.
    has_hints = any('@"hint ' in text for text in texts)
    tuning.loop_vectorization = tuning.loop_interleaving = tuning.loop_unrolling = has_hints
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    # LLVM fits a loop's widest type to a register: half a vector, beside a float64 total.
    widens = any("fpext float" in text for text in texts)
    llvm.set_option("workbench", f"-vectorizer-maximize-bandwidth={int(widens)}")
    passes.getModulePassManager().run(module, passes)
    llvm.set_option("workbench", "-vectorizer-maximize-bandwidth=0")
    declared = (value.name for value in module.functions if value.is_declaration)
    called = [name for name in declared if not name.startswith("llvm.")]
    # x86's scheduler would load all of a tile's factors first, and so run out of registers.
    llvm.set_option("workbench", f"-enable-misched={int(has_hints or not _IS_X86)}")
    code = bytes(machine.emit_object(module))
    llvm.set_option("workbench", "-enable-misched=1")
    return code, called
