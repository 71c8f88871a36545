"""Errors that say which layer failed, on what, and what would probably fix it."""
