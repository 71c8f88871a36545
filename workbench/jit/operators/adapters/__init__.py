"""Operators whose arguments or results differ from those of the library's function."""
