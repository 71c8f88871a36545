"""File formats: bytes to plain data and back. Nothing here knows what a Tensor is."""
