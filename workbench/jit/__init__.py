"""Graphs of tensor programs: scripts, traces, TorchScript files and the compiler."""
