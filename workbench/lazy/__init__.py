"""Tensors whose ops are recorded, and run only when a value is needed."""
