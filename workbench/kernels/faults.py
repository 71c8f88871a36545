"""Errors that only a running kernel can notice, reported as bits of the status it returns."""

from enum import IntFlag


class Fault(IntFlag):
    ZERO_DIVISION = 1
    INDEX = 2
    VALUE = 4
    MEMORY = 8


def fault_error(status: int, context: str) -> Exception:
    """The exception for a kernel's non-zero status; `context` says what was running."""
    if status & Fault.INDEX:
        return IndexError(f"index out of range in {context}")
    if status & Fault.ZERO_DIVISION:
        return RuntimeError(f"ZeroDivisionError: integer division by zero in {context}")
    if status & Fault.VALUE:
        return RuntimeError(f"a value is outside the allowed range in {context}")
    return RuntimeError(f"not enough memory for {context}")
