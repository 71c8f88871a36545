"""Ops that sort or count."""
