"""Views, and ops that put tensors together."""
