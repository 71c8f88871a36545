"""Ops that fold dimensions."""
