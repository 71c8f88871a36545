"""Analyses of a graph."""
