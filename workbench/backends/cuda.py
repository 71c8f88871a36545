"""`matmul.allow_tf32` can be set. It only permits less precision, and float32 is never cut here."""

from types import SimpleNamespace

__all__ = ["matmul"]

matmul = SimpleNamespace(allow_tf32=False)
