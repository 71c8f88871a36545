"""Symbolic graphs, as in MXNet."""
